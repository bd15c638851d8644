"""Answers on their way from one process to the one that owns the prompt.

The owner claims one by deleting it, and its sender withdraws it the same way, so only one of them can.
"""

import sqlite3
from contextlib import suppress

import msgspec
from msgspec import Struct

from core.prompts import Answer
from core.store.database import Database


class SubmittedAnswer(Struct, frozen=True):
    """An answer that waits in the store for the process that owns its prompt."""

    id: str
    owner: str
    # The transport that the answer came in on.
    route: str
    answer: Answer
    lapses_at: float


class SubmittedAnswers:
    """The `offers` table."""

    def __init__(self, database: Database) -> None:
        self._database = database

    async def add(self, submitted: SubmittedAnswer) -> None:
        row = (
            submitted.id,
            submitted.owner,
            submitted.route,
            msgspec.json.encode(submitted.answer).decode(),
            submitted.lapses_at,
        )
        await self._database.execute("INSERT INTO offers VALUES (?, ?, ?, ?, ?)", row)

    async def withdraw(self, submitted: SubmittedAnswer) -> bool:
        """False if the owner has claimed it."""
        return bool(await self._database.execute("DELETE FROM offers WHERE id = ?", (submitted.id,)))

    async def claim(self, owner: str) -> list[SubmittedAnswer]:
        """Take every answer sent to `owner`, oldest first. With none waiting, this costs one small read."""
        query = "SELECT * FROM offers WHERE owner = ? ORDER BY rowid"

        def take(connection: sqlite3.Connection) -> list[sqlite3.Row]:
            rows = connection.execute(query, (owner,)).fetchall()
            connection.execute("DELETE FROM offers WHERE owner = ?", (owner,))
            return rows

        rows = await self._database.write(take) if self._database.read(query, (owner,)) else []
        claimed = []
        for answer_id, _, route, answer, lapses_at in rows:
            with suppress(msgspec.DecodeError):  # its sender finds that it was not taken
                decoded = msgspec.json.decode(answer, type=Answer)
                claimed.append(SubmittedAnswer(answer_id, owner, route, decoded, lapses_at))
        return claimed
