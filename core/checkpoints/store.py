"""One workspace's checkpoints, in a SQLite file that all of its sessions share. These calls block.

`files` is the workspace as it was last seen, and `chunks` has the contents. A transaction is the only lock,
and leaves the file whole however the process ends.
"""

import hashlib
import json
import os
import sqlite3
import sys
from collections.abc import Collection, Iterable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import TypeVar

import msgspec

from core.checkpoints.versions import Kind, Record, Step, Version
from core.config.home import Home
from core.errors import SaysoError
from core.files.atomic import PRIVATE, make_private_dir

T = TypeVar("T", Record, Step)

# A change to a large file costs only the chunks that differ.
CHUNK_BYTES = 2**20
_DIGEST_LENGTH = 32
_LOCK_SECONDS = 120
_DAMAGE = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)
_TABLES = {Record: "records", Step: "steps"}
_SETTINGS = "PRAGMA secure_delete = OFF; PRAGMA synchronous = NORMAL; PRAGMA cache_size = -16000"
_SCHEMA = """
    PRAGMA auto_vacuum = FULL;
    BEGIN IMMEDIATE;
    CREATE TABLE IF NOT EXISTS files (path BLOB PRIMARY KEY, signature, kind, version) WITHOUT ROWID;
    CREATE INDEX IF NOT EXISTS unsaved ON files (kind) WHERE kind = 'unsaved';
    CREATE TABLE IF NOT EXISTS chunks (digest TEXT PRIMARY KEY, data BLOB);
    CREATE TABLE IF NOT EXISTS records (id TEXT PRIMARY KEY, session, data);
    CREATE TABLE IF NOT EXISTS steps (id TEXT PRIMARY KEY, session, data);
    PRAGMA user_version = 1;
    COMMIT;
"""


def store_file(home: Home, folder: str) -> Path:
    return home.checkpoints_dir / f"{hashlib.sha256(os.fsencode(folder)).hexdigest()[:24]}.db"


@contextmanager
def transaction(file: Path) -> Iterator["Store"]:
    """Open a store, and keep all of the block's changes or none. Raises SaysoError with a clause."""
    try:
        make_private_dir(file.parent)
        # Closing a descriptor of the file would end the locks that other threads hold on it.
        if not file.exists():
            file.touch(PRIVATE)
        with closing(sqlite3.connect(file, timeout=_LOCK_SECONDS, isolation_level=None)) as connection:
            connection.executescript(_SETTINGS)
            if not connection.execute("PRAGMA user_version").fetchone()[0]:
                connection.executescript(_SCHEMA)
            connection.execute("BEGIN IMMEDIATE")
            yield Store(connection)
            connection.commit()
    except sqlite3.Error as error:
        is_damaged = getattr(error, "sqlite_errorcode", 0) & 0xFF in _DAMAGE
        fix = "; move it aside, and Sayso will start a new one" if is_damaged else ""
        raise SaysoError(f"{file} cannot be used ({error}){fix}") from error
    except OSError as error:
        raise SaysoError(f"{error.filename or file} cannot be used ({error.strerror})") from error


class Store:
    """The tables of a store, during one transaction."""

    def __init__(self, connection: sqlite3.Connection) -> None:
        self._execute = connection.execute
        self._execute_many = connection.executemany

    @property
    def size(self) -> int:
        query = "SELECT (page_count - freelist_count) * page_size"
        query += " FROM pragma_page_count, pragma_freelist_count, pragma_page_size"
        return int(self._execute(query).fetchone()[0])

    def signatures(self, path: str) -> dict[str, int]:
        """What tells whether a file has changed, for `path` and all below it."""
        query = "SELECT path, signature FROM files WHERE path = ?1"
        query += " UNION ALL SELECT path, signature FROM files WHERE path > ?2 AND path < ?3"
        name, below = os.fsencode(path), os.fsencode(path.rstrip(os.sep) + os.sep)
        rows = self._execute(query, (name, below, below[:-1] + bytes([below[-1] + 1])))
        encoding, errors = sys.getfilesystemencoding(), sys.getfilesystemencodeerrors()
        return {name.decode(encoding, errors): signature for name, signature in rows}

    def version(self, path: str) -> Version | None:
        row = self._execute("SELECT version FROM files WHERE path = ?", [os.fsencode(path)]).fetchone()
        return Version(*json.loads(row[0])) if row else None

    def versions(self, kind: Kind) -> dict[str, Version]:
        rows = self._execute("SELECT path, version FROM files WHERE kind = ?", [kind])
        return {os.fsdecode(path): Version(*json.loads(version)) for path, version in rows}

    def set_version(self, path: str, version: Version | None, signature: int = 0) -> None:
        if version is None:
            self._execute("DELETE FROM files WHERE path = ?", [os.fsencode(path)])
        else:
            row = os.fsencode(path), signature, version.kind, json.dumps(version)
            self._execute("INSERT OR REPLACE INTO files VALUES (?, ?, ?, ?)", row)

    def add_content(self, chunks: Iterable[bytes]) -> str:
        """Save a file's content, and return the `data` of its version."""
        digests = []
        for chunk in chunks:
            digests.append(hashlib.sha256(chunk).hexdigest()[:_DIGEST_LENGTH])
            self._execute("INSERT OR IGNORE INTO chunks VALUES (?, ?)", (digests[-1], chunk))
        return "".join(digests)

    def add_bytes(self, data: bytes) -> str:
        return self.add_content(data[at : at + CHUNK_BYTES] for at in range(0, len(data), CHUNK_BYTES))

    def content(self, version: Version) -> Iterator[bytes]:
        """Raises SaysoError if it has been dropped."""
        for digest in _digests(version):
            if not (row := self._execute("SELECT data FROM chunks WHERE digest = ?", [digest]).fetchone()):
                raise SaysoError("its content is no longer kept")
            yield row[0]

    def all(self, table: type[T], session: str | None = None) -> list[T]:
        """The records or the steps, oldest first."""
        query = f"SELECT data FROM {_TABLES[table]} WHERE ?1 IS NULL OR session = ?1 ORDER BY rowid"
        rows = self._execute(query, [session and ascii(session)])
        return [msgspec.convert(json.loads(data), table) for (data,) in rows]

    def record(self, record_id: str) -> Record | None:
        row = self._execute("SELECT data FROM records WHERE id = ?", [record_id]).fetchone()
        return msgspec.convert(json.loads(row[0]), Record) if row else None

    def put(self, item: Record | Step) -> None:
        # Unlike msgspec, `json` can write a file name that is not UTF-8.
        row = item.id, ascii(item.session), json.dumps(msgspec.to_builtins(item))
        statement = "VALUES (?1, ?2, ?3) ON CONFLICT (id) DO UPDATE SET data = ?3"
        self._execute(f"INSERT INTO {_TABLES[type(item)]} {statement}", row)

    def remove(self, item: Record | Step) -> None:
        self._execute(f"DELETE FROM {_TABLES[type(item)]} WHERE id = ?", [item.id])

    def collect_garbage(self, *, keep_diffs: bool = True) -> None:
        """Delete the contents that nothing refers to. What a turn made of a file only serves its diff."""
        versions: list[Version | None] = [*self.versions("file").values(), *self.versions("index").values()]
        for record in self.all(Record):
            for layers in record.changes.values():
                versions += (change.old for change in layers)
                versions += (change.new for change in layers if keep_diffs or change.subject == "git")
        needed = {digest for version in versions if version for digest in _digests(version)}
        unused = [row for row in self._execute("SELECT digest FROM chunks") if row[0] not in needed]
        self._execute_many("DELETE FROM chunks WHERE digest = ?", unused)

    def forget_files(self) -> None:
        self._execute("DELETE FROM files")


def _digests(version: Version) -> Collection[str]:
    data = version.data if version.kind in ("file", "index") else ""
    return [data[at : at + _DIGEST_LENGTH] for at in range(0, len(data), _DIGEST_LENGTH)]
