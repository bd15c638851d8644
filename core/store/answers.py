"""Answers on their way from one process to the one that owns the prompt.

The owner claims an offer by deleting it, and its sender withdraws it the same way, so only one of them can.
"""

import sqlite3

import msgspec
from msgspec import Struct

from core.prompts import Answer
from core.store.database import Database


class SubmittedAnswer(Struct, frozen=True):
    id: str
    owner: str
    # The transport that the answer came in on.
    route: str
    answer: Answer
    lapses_at: float


class SubmittedAnswers:
    def __init__(self, database: Database) -> None:
        self._database = database

    async def make(self, offer: SubmittedAnswer) -> None:
        row = (
            offer.id,
            offer.owner,
            offer.route,
            msgspec.json.encode(offer.answer).decode(),
            offer.lapses_at,
        )
        await self._database.execute("INSERT INTO offers VALUES (?, ?, ?, ?, ?)", row)

    async def withdraw(self, offer: SubmittedAnswer) -> bool:
        """False if the owner has claimed it."""
        return bool(await self._database.execute("DELETE FROM offers WHERE id = ?", (offer.id,)))

    async def claim(self, owner: str) -> list[SubmittedAnswer]:
        """Take every offer made to `owner`, oldest first. With none waiting, this costs one small read."""
        query = "SELECT * FROM offers WHERE owner = ? ORDER BY rowid"

        def take(connection: sqlite3.Connection) -> list[sqlite3.Row]:
            rows = connection.execute(query, (owner,)).fetchall()
            connection.execute("DELETE FROM offers WHERE owner = ?", (owner,))
            return rows

        rows = await self._database.write(take) if self._database.read(query, (owner,)) else []
        return [
            SubmittedAnswer(offer_id, owner, route, msgspec.json.decode(answer, type=Answer), lapses_at)
            for offer_id, _, route, answer, lapses_at in rows
        ]
