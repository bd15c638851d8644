"""The empty folders that Codex's sandbox mounts on Linux, wherever a command may write, while that runs."""

import os
from pathlib import Path

PLACEHOLDERS = frozenset({".git", ".agents", ".codex", ".aws"})


def is_placeholder(path: str | Path) -> bool:
    """Whether it is one of those folders and holds nothing, or has gone again with its command."""
    path = Path(path)
    try:
        return path.name in PLACEHOLDERS and not (path.is_symlink() or os.listdir(path))  # noqa: PTH208
    except OSError as error:
        return isinstance(error, FileNotFoundError)
