"""Bytes from and to the disk. These calls block."""

import os
import stat
from pathlib import Path

from core.errors import SaysoError
from core.filesystem import write_atomically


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
    make_folder_for(path)
    if path.is_file() and path.stat().st_nlink > 1:
        _write_in_place(path, data)
    else:
        write_atomically(path, data, mode=None)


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
