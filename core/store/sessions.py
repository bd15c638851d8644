"""Saved sessions. Each has a header and three tracks.

`model` is the built-in agent's conversation and `events` is the session's log, and both only ever grow.
`summary` has one entry, which each write replaces.
"""

import os
import sqlite3
import time
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from typing import Any, Literal, TypeVar

import anyio
import msgspec
from msgspec import Struct
from msgspec.structs import asdict, replace

from core.errors import SaysoError
from core.store.database import StoreError
from core.store.state import State

T = TypeVar("T")
Track = Literal["model", "events", "summary"]

# Editors open a session for each new thread, and many never get a prompt.
_UNUSED_KEPT_SECONDS = 7 * 24 * 3600
# An editor that replaces its server may start the new process just before it ends the old one.
_BUSY_TIMEOUT = 1
_COLUMNS = "id, cwd, title, updated_at, additional_dirs, options, agent, agent_id"


class SessionBusyError(SaysoError):
    def __init__(self) -> None:
        super().__init__("This session is taking a turn in another Sayso process. Let it finish, or stop it.")


class Header(Struct):
    """What a list of sessions shows of one, and what the person has picked for it."""

    id: str
    cwd: str
    title: str = ""
    updated_at: float = 0
    additional_dirs: Sequence[str] = ()
    # What the person picked for this session, such as its mode.
    options: dict[str, str] = {}
    # A wrapped agent's name, and its own id for the session. Both are empty for the built-in agent.
    agent: str = ""
    agent_id: str = ""
    # Its folders or options could not be read, so those are missing.
    is_damaged: bool = False

    @classmethod
    def new(cls, cwd: str, agent: str = "", agent_id: str = "") -> "Header":
        return cls(
            f"sess_{os.urandom(12).hex()}", cwd, updated_at=time.time(), agent=agent, agent_id=agent_id
        )

    @property
    def public_id(self) -> str:
        """The id that clients, prompts and the record know. A wrapped agent's need not be unique."""
        return self.agent_id if self.agent else self.id


class Sessions:
    """The `sessions` and `session_batches` tables."""

    def __init__(self, state: State) -> None:
        self.path = state.database.path
        self._database = state.database
        self._presence = state.presence

    def get(self, session_id: str) -> Header | None:
        return next(iter(self._select("id = ?", [session_id])), None)

    def find(self, public_id: str) -> Header | None:
        """The latest session that clients know by this id, whichever its agent."""
        where = "id = ?1 OR (agent_id = ?1 AND agent != '') ORDER BY updated_at DESC LIMIT 1"
        return next(iter(self._select(where, [public_id])), None)

    def find_wrapped(self, agent: str, agent_id: str) -> Header | None:
        """The latest session that a wrapped agent knows by this id."""
        where = "agent_id = ? AND agent = ? ORDER BY updated_at DESC LIMIT 1"
        return next(iter(self._select(where, [agent_id, agent])), None)

    def page(
        self,
        size: int,
        *,
        folders: Sequence[str] | None,
        after: tuple[float, str] | None = None,
        also: Collection[str] = (),
        agent: str | None = "",
    ) -> list[Header]:
        """An agent's sessions that have had a prompt, or whose id is in `also`, newest first.

        The `agent` is empty for the built-in one, and None for any.
        """
        conditions: dict[str, Sequence[object]] = {
            "agent = ifnull(?, agent) AND (title != '' OR id IN (SELECT value FROM json_each(?)))": [
                agent,
                _json(list(also)),
            ]
        }
        if folders is not None:
            conditions[f"cwd IN ({', '.join('?' * len(folders))})"] = folders
        if after:
            conditions["(updated_at, id) < (?, ?)"] = after
        values = [value for group in conditions.values() for value in group]
        return self._select(
            f"{' AND '.join(conditions)} ORDER BY updated_at DESC, id DESC LIMIT {size}", values
        )

    def with_summaries(
        self, summary_type: type[T], *, without: Collection[str], limit: int, since: float
    ) -> Iterator[tuple[Header, T | None]]:
        """The sessions that have had a prompt, newest first, less those whose public id is in `without`."""
        summary = "SELECT entries FROM session_batches WHERE session_id = sessions.id AND track = 'summary'"
        query = f"""SELECT {_COLUMNS}, ({summary}) FROM sessions WHERE title != '' AND updated_at >= ?
            AND iif(agent = '', id, agent_id) NOT IN (SELECT value FROM json_each(?))
            ORDER BY updated_at DESC LIMIT ?"""
        decode = msgspec.json.Decoder(tuple[summary_type]).decode  # type: ignore[valid-type]
        for *row, entries in self._database.read(query, [since, _json(list(without)), limit]):
            try:
                yield _header(row), decode(entries)[0]
            except (msgspec.DecodeError, UnicodeDecodeError, TypeError):
                yield _header(row), None

    def entries(self, session_id: str, track: Track, entry_type: Any) -> Iterator[Any]:
        query = "SELECT entries FROM session_batches WHERE session_id = ? AND track = ? ORDER BY id"
        if not (rows := self._database.read(query, (session_id, track))):
            return  # a new session does not wait for the decoder to be built
        decode = msgspec.json.Decoder(list[entry_type]).decode
        for (batch,) in rows:
            try:
                yield from decode(batch)
            except (msgspec.DecodeError, UnicodeDecodeError) as error:
                where = f"The session {session_id} in {self.path}"
                raise StoreError(f"{where} is damaged ({error}). Start a new session.") from error

    def revision(self, session_id: str) -> int:
        """A number that changes whenever any process adds to the session. Zero while it is empty."""
        query = "SELECT max(id) FROM session_batches WHERE session_id = ? AND track = 'events'"
        rows = self._database.read(query, [session_id])
        return (rows and rows[0][0]) or 0

    async def save(
        self,
        header: Header,
        batches: Mapping[Track, Sequence[object]],
        *,
        create: bool,
        known: Header | None = None,
    ) -> None:
        """Write the header and add to the tracks, all or nothing. Both are read at the moment of writing.

        Only what differs from `known` is written, so that what another window has picked meanwhile stays.
        """

        def write(connection: sqlite3.Connection) -> None:
            query = f"SELECT {_COLUMNS} FROM sessions WHERE id = ?"
            if row := connection.execute(query, [header.id]).fetchone():
                _write_header(connection, _merged(stored := _header(row), known or stored, header))
            elif create:
                unused = "DELETE FROM sessions INDEXED BY sessions_unused WHERE title = '' AND updated_at < ?"
                connection.execute(unused, [header.updated_at - _UNUSED_KEPT_SECONDS])
                _write_header(connection, header)
            else:
                return
            if batches.get("summary"):
                statement = "DELETE FROM session_batches WHERE session_id = ? AND track = 'summary'"
                connection.execute(statement, [header.id])
            connection.executemany(
                "INSERT INTO session_batches (session_id, track, entries) VALUES (?, ?, ?)",
                [(header.id, track, msgspec.json.encode(each)) for track, each in batches.items() if each],
            )

        await self._database.write(write)

    async def prune(self, before: float, *, keep: Collection[str]) -> int:
        """Delete the sessions last used before that time, and return how many there were."""
        headers = self._select("updated_at < ?", [before])
        old = [each.id for each in headers if not (each.public_id in keep or self._presence.is_held(each.id))]
        for name in old:
            await self._database.execute("DELETE FROM sessions WHERE id = ?", [name])
        return len(old)

    async def delete(self, session_id: str) -> None:
        """Raises SessionBusyError."""
        if self.get(session_id):
            await self.wait_until_idle(session_id)
            await self._database.execute("DELETE FROM sessions WHERE id = ?", [session_id])

    async def claim(self, session_id: str) -> None:
        """Take the sole right to add to a session, until `release` or this process ends."""
        await _wait_until(lambda: self._presence.try_hold(session_id))

    def release(self, session_id: str) -> None:
        self._presence.release(session_id)

    async def wait_until_idle(self, session_id: str) -> None:
        await _wait_until(lambda: not self._presence.is_held(session_id))

    def _select(self, where: str, parameters: Sequence[object]) -> list[Header]:
        return list(
            map(_header, self._database.read(f"SELECT {_COLUMNS} FROM sessions WHERE {where}", parameters))
        )


async def _wait_until(is_free: Callable[[], bool]) -> None:
    """Raises SessionBusyError if another process keeps its claim."""
    give_up_at = anyio.current_time() + _BUSY_TIMEOUT
    while not is_free():
        if anyio.current_time() > give_up_at:
            raise SessionBusyError
        await anyio.sleep(0.05)


def _header(row: Iterable[Any]) -> Header:
    name, cwd, title, updated_at, folders, options, *wrapped = row
    try:
        folders = msgspec.json.decode(folders, type=list[str])
        options = msgspec.json.decode(options, type=dict[str, str])
        return Header(name, cwd, title, updated_at, folders, options, *wrapped)
    except (msgspec.DecodeError, UnicodeError, TypeError):
        return Header(name, cwd, title, updated_at, (), {}, wrapped[0], wrapped[1], is_damaged=True)


def _merged(stored: Header, known: Header, ours: Header) -> Header:
    """The stored header, with the changes that lead from `known` to `ours`."""
    options = {
        name: value
        for name, value in stored.options.items()
        if name in ours.options or name not in known.options
    }
    options |= {name: value for name, value in ours.options.items() if known.options.get(name) != value}
    has_new_dirs = list(ours.additional_dirs) != list(known.additional_dirs)
    return replace(
        stored,
        cwd=stored.cwd if ours.cwd == known.cwd else ours.cwd,
        title=ours.title or stored.title,
        updated_at=max(stored.updated_at, ours.updated_at),
        additional_dirs=ours.additional_dirs if has_new_dirs else stored.additional_dirs,
        options=options,
    )


def _write_header(connection: sqlite3.Connection, header: Header) -> None:
    row = asdict(header) | {name: _json(getattr(header, name)) for name in ("additional_dirs", "options")}
    values = ":" + _COLUMNS.replace(", ", ", :")
    statement = f"INSERT INTO sessions ({_COLUMNS}) VALUES ({values})"
    changes = "cwd = :cwd, title = :title, updated_at = :updated_at, additional_dirs = :additional_dirs"
    connection.execute(f"{statement} ON CONFLICT (id) DO UPDATE SET {changes}, options = :options", row)


def _json(value: object) -> str:
    return msgspec.json.encode(value).decode()
