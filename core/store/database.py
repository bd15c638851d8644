"""The connection to `state.db`, shared by many processes without ever stalling an event loop.

Reads are plain calls: in WAL mode they do not wait for a writer. A write that finds the file locked
sleeps and tries again, so deadlines keep running meanwhile.
"""

import os
import sqlite3
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, TypeVar

import anyio

from core.errors import SaysoError
from core.filesystem import make_private_dir
from core.store.migrations import MIGRATIONS

T = TypeVar("T")

BUSY_TIMEOUT = 3.0
_RETRY_SECONDS = 0.004


class StoreError(SaysoError):
    """`state.db` cannot be read or written."""


class Database:
    """One connection, opened and migrated on first use."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._connection: sqlite3.Connection | None = None

    def close(self) -> None:
        if self._connection:
            self._connection.close()
            self._connection = None

    def read(self, query: str, parameters: Sequence[Any] = ()) -> list[sqlite3.Row]:
        """The rows that `query` selects. A database that does not exist yet has none, and is not created."""
        if not self._connection and not self.path.exists():
            return []
        give_up_at = time.monotonic() + BUSY_TIMEOUT
        while True:
            try:
                return self._connect().execute(query, parameters).fetchall()
            except (sqlite3.Error, OSError) as error:
                # Only while another process creates, recovers or closes the file, which takes moments.
                self._raise_unless_busy(error, give_up_at)
            time.sleep(_RETRY_SECONDS)

    async def write(self, change: Callable[[sqlite3.Connection], T]) -> T:
        """Run `change` as one transaction. If the file is free this does not yield, even when cancelled."""
        give_up_at = time.monotonic() + BUSY_TIMEOUT
        while True:
            try:
                with self._connect() as connection:
                    connection.execute("BEGIN IMMEDIATE")
                    return change(connection)
            except (sqlite3.Error, OSError) as error:
                self._raise_unless_busy(error, give_up_at)
            await anyio.sleep(_RETRY_SECONDS)

    async def execute(self, statement: str, parameters: Sequence[Any] = ()) -> int:
        """Write with one statement, and return how many rows it changed."""
        return await self.write(lambda connection: connection.execute(statement, parameters).rowcount)

    def _connect(self) -> sqlite3.Connection:
        if not self._connection:
            make_private_dir(self.path.parent)
            if not self.path.exists():
                # SQLite gives its side files the mode of this one.
                os.close(os.open(self.path, os.O_CREAT | os.O_WRONLY, 0o600))
            connection = sqlite3.connect(self.path, timeout=0, isolation_level=None)
            try:
                connection.execute("PRAGMA synchronous = NORMAL")
                connection.execute("PRAGMA journal_mode = WAL")
                connection.execute("PRAGMA foreign_keys = ON")
                self._migrate(connection)
            except BaseException:
                connection.close()
                raise
            connection.row_factory = sqlite3.Row
            self._connection = connection
        return self._connection

    def _migrate(self, connection: sqlite3.Connection) -> None:
        def version() -> int:
            return int(connection.execute("PRAGMA user_version").fetchone()[0])

        if version() == len(MIGRATIONS):
            return
        with connection:
            connection.execute("BEGIN IMMEDIATE")
            if version() > len(MIGRATIONS):
                raise StoreError(f"{self.path} was written by a newer Sayso. Upgrade Sayso to use it.")
            for migration in MIGRATIONS[version() :]:
                for statement in migration:
                    connection.execute(statement)
            connection.execute(f"PRAGMA user_version = {len(MIGRATIONS)}")

    def _raise_unless_busy(self, error: Exception, give_up_at: float) -> None:
        code = getattr(error, "sqlite_errorcode", 0) & 0xFF
        if code == sqlite3.SQLITE_BUSY and time.monotonic() < give_up_at:
            return
        fix = {
            sqlite3.SQLITE_BUSY: "Close the program that holds it.",
            sqlite3.SQLITE_CORRUPT: "Move it aside, and Sayso will start a new one.",
            sqlite3.SQLITE_NOTADB: "Move it aside, and Sayso will start a new one.",
        }.get(code, "Check its permissions and the free space on its disk.")
        raise StoreError(f"Cannot use {self.path} ({error}). {fix}") from error
