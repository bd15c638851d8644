"""Lists folders and reads small files that may be missing or closed."""

import os
from contextlib import suppress
from pathlib import Path

_LARGEST_FILE = 4 << 20


def names_of(folder: str | Path) -> list[str]:
    """The names of a folder's entries. There are none if it cannot be listed."""
    with suppress(OSError, ValueError):
        return os.listdir(folder)  # noqa: PTH208
    return []


def read_small_file(path: str) -> str:
    """The text of a file. Empty if it is large, cannot be read, or is a pipe, which would wait for ever."""
    with suppress(OSError, ValueError):
        if (file := Path(path)).is_file() and file.stat().st_size < _LARGEST_FILE:
            return file.read_bytes().decode(errors="surrogateescape")
    return ""
