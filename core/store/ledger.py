"""The record of every decision. A pending prompt is a row with no outcome yet.

An outcome is written by a conditional update, so each row gets exactly one.
"""

import sqlite3
from collections.abc import Callable, Sequence
from typing import Any, Literal

import msgspec
from msgspec import Struct

from core.config.settings import Surface
from core.prompts import Choice, Outcome, Prompt, Status, Value
from core.redaction import redact
from core.store.database import Database
from core.store.presence import Presence

ActionKind = Literal["command", "read", "edit", "mcp", "unknown", "question"]


class Entry(Struct, frozen=True, kw_only=True):
    """What was up for decision. Its text is already redacted."""

    id: str
    created_at: float
    session_id: str
    cwd: str
    surface: Surface
    action: ActionKind
    title: str
    detail: str
    risk: str = ""
    rule: str = ""


class Record(Entry, frozen=True, kw_only=True):
    """A whole row."""

    outcome: Status | None
    decided_by: str | None
    choice: Choice | None
    answers: tuple[Value, ...] | None
    reason: str | None
    settled_at: float | None
    ran: bool
    prompt: Prompt | None
    # The transports that the prompt may be answered on.
    routes: tuple[str, ...] | None
    owner: str | None
    # The id of the submitted answer that settled it, if that came from another process.
    winning_offer: str | None

    def to_outcome(self) -> Outcome | None:
        if self.outcome is None:
            return None
        return Outcome(
            id=self.id,
            kind="clarify" if self.action == "question" else "approval",
            status=self.outcome,
            decided_by=self.decided_by or "",
            choice=self.choice,
            values=self.answers or (),
            reason=self.reason or "",
            timeout_seconds=self.prompt.timeout_seconds if self.prompt else 0,
        )


class Ledger:
    """The `decisions` table."""

    def __init__(self, database: Database, presence: Presence) -> None:
        self._database = database
        self._presence = presence

    async def record(self, entry: Entry, outcome: Outcome) -> None:
        """Record a decision that nobody was asked about."""
        row = msgspec.structs.asdict(entry) | _outcome_columns(outcome, entry.created_at)
        await self._insert(row)

    async def open(self, entry: Entry, prompt: Prompt, routes: Sequence[str], owner: str) -> None:
        """Record a pending prompt. `owner` is the presence of the process that waits for it."""
        asked = {"prompt": _json(prompt), "routes": _json(routes), "owner": owner}
        await self._insert(msgspec.structs.asdict(entry) | asked)

    async def settle(self, conclude: Callable[[], Outcome], now: float, winner: str | None = None) -> Outcome:
        """Give a pending prompt its outcome, and return the one that stands.

        `conclude` is called once the write lock is held, so it can take a last look at the clock.
        """

        def update(connection: sqlite3.Connection) -> Outcome:
            outcome = conclude()
            columns = _outcome_columns(outcome, now) | {"winning_offer": winner}
            statement = f"UPDATE decisions SET {' = ?, '.join(columns)} = ? WHERE id = ? AND outcome IS NULL"
            if connection.execute(statement, (*columns.values(), outcome.id)).rowcount:
                return outcome
            record = self.get(outcome.id)
            return (record and record.to_outcome()) or msgspec.structs.replace(
                outcome, status="cancelled", choice=None, values=(), reason="its record is gone"
            )

        return await self._database.write(update)

    async def mark_ran(self, decision_id: str) -> None:
        await self._database.execute("UPDATE decisions SET ran = 1 WHERE id = ?", (decision_id,))

    async def close_orphans(self, now: float) -> None:
        """Cancel the pending prompts of processes that died."""
        for (owner,) in self._database.read("SELECT DISTINCT owner FROM decisions WHERE outcome IS NULL"):
            if not self._presence.is_held(owner):
                await self._database.execute(
                    "UPDATE decisions SET outcome = 'cancelled', decided_by = 'exit', settled_at = ?,"
                    " reason = 'Sayso was no longer running' WHERE owner = ? AND outcome IS NULL",
                    (now, owner),
                )

    def get(self, decision_id: str) -> Record | None:
        return next(iter(self._select("id = ?", [decision_id])), None)

    def starting_with(self, prefix: str) -> list[Record]:
        """The prompts whose id starts with `prefix`."""
        return self._select("id >= ? AND id < ? AND prompt IS NOT NULL", [prefix, prefix + "~"])

    def pending(self) -> list[Record]:
        """Oldest first. Call `close_orphans` before, or it includes prompts that nobody waits for."""
        return sorted(self._select("outcome IS NULL"), key=lambda record: record.created_at)

    def history(self, *, limit: int | None = None, since: float = 0, **equal: str | bool) -> list[Record]:
        """The newest `limit` records whose columns have the given values, oldest first."""
        where = " AND ".join(["created_at >= ?", *(f"{column} = ?" for column in equal)])
        newest_first = f"{where} ORDER BY created_at DESC, rowid DESC LIMIT ?"
        return self._select(newest_first, [since, *equal.values(), -1 if limit is None else limit])[::-1]

    async def _insert(self, row: dict[str, Any]) -> None:
        statement = f"INSERT INTO decisions ({', '.join(row)}) VALUES ({', '.join('?' * len(row))})"
        await self._database.execute(statement, list(row.values()))

    def _select(self, where: str, parameters: Sequence[Any] = ()) -> list[Record]:
        return [
            _record(row) for row in self._database.read(f"SELECT * FROM decisions WHERE {where}", parameters)
        ]


def _outcome_columns(outcome: Outcome, now: float) -> dict[str, Any]:
    answers = [redact(v) if isinstance(v, str) else [redact(pick) for pick in v] for v in outcome.values]
    return {
        "outcome": outcome.status,
        "decided_by": outcome.decided_by,
        "choice": outcome.choice,
        "answers": _json(answers) if answers else None,
        "reason": redact(outcome.reason),
        "settled_at": now,
    }


def _record(row: sqlite3.Row) -> Record:
    nested = {name: row[name] and msgspec.json.decode(row[name]) for name in ("answers", "prompt", "routes")}
    return msgspec.convert(dict(row) | nested, Record, strict=False)


def _json(value: object) -> str:
    return msgspec.json.encode(value).decode()
