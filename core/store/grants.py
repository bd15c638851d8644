"""Permanent grants. They are read for each decision, so they hold in every editor window at once."""

from collections.abc import Iterable

from msgspec import Struct

from core.policy.verdicts import Grant
from core.store.database import Database


class StoredGrant(Struct, frozen=True):
    grant: Grant
    created_at: float
    # The approval that made it.
    decision_id: str


class Grants:
    def __init__(self, database: Database) -> None:
        self._database = database

    def all(self) -> list[StoredGrant]:
        rows = self._database.read("SELECT key, label, created_at, decision_id FROM grants ORDER BY rowid")
        return [StoredGrant(Grant(key, label), *origin) for key, label, *origin in rows]

    async def add(self, grants: Iterable[Grant], now: float, decision_id: str) -> None:
        rows = [(grant.key, grant.label, now, decision_id) for grant in grants]
        statement = "INSERT OR IGNORE INTO grants VALUES (?, ?, ?, ?)"
        await self._database.write(lambda connection: connection.executemany(statement, rows))

    async def revoke(self, key: str) -> bool:
        return bool(await self._database.execute("DELETE FROM grants WHERE key = ?", (key,)))
