"""Bytes from and to the disk. These calls block."""

import os
import stat
from contextlib import suppress
from pathlib import Path

from core.errors import SaysoError

# The mask can only be read by setting it, which is safe only now, before any thread creates files.
os.umask(_UMASK := os.umask(0o077))


def read_bytes(path: Path, limit: int) -> bytes | None:
    """At most `limit` bytes, or None if there is no such file. Raises SaysoError."""
    try:
        status = path.stat()
        if stat.S_ISDIR(status.st_mode):
            raise SaysoError(f"{path} is a folder. Use `search` to list it.")
        if not stat.S_ISREG(status.st_mode):  # a pipe or a device may never end
            raise SaysoError(f"{path} is not a regular file.")
        with path.open("rb") as file:
            return file.read(limit)
    except FileNotFoundError:
        return None
    except OSError as error:
        raise SaysoError(f"{path} cannot be read ({error.strerror}).") from error


def make_folder_for(path: Path) -> None:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise SaysoError(f"The folder {path.parent} cannot be created ({error.strerror}).") from error


def write_bytes(path: Path, data: bytes) -> None:
    """Keeps the file's mode, owner and links. Raises SaysoError, and then the file is as it was."""
    from core.atomic_write import write_atomically

    make_folder_for(path)
    try:
        before = path.stat()
    except OSError:
        write_atomically(path, data, 0o666 & ~_UMASK)
        return
    if before.st_nlink > 1:
        _write_in_place(path, data)
        return
    write_atomically(path, data, stat.S_IMODE(before.st_mode))
    with suppress(OSError):
        after = path.stat()
        if (after.st_uid, after.st_gid) != (before.st_uid, before.st_gid):
            os.chown(path, before.st_uid, before.st_gid)


def _write_in_place(path: Path, data: bytes) -> None:
    """A rename would part a file from its hard links. What it grows by goes first, as the disk may fill."""

    def put(start: int, piece: bytes) -> None:
        file.seek(start)
        while piece:
            piece = piece[file.write(piece) :]

    try:
        with path.open("r+b", buffering=0) as file:
            old = file.readall()
            try:
                put(len(old), data[len(old) :])
                put(0, data[: len(old)])
            except OSError:
                file.truncate(len(old))
                put(0, old)
                raise
            file.truncate(len(data))
            os.fsync(file.fileno())
    except OSError as error:
        raise SaysoError(f"{path} cannot be written ({error.strerror}), so it was left as it is.") from error
