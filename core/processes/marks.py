"""The environment variable by which the descendants of a Sayso process are known."""

import os
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from core.config.home import Home

_PREFIX = "SAYSO_CHILD_"
# How the name of the lock starts that a Sayso with prompts holds.
OWNER = "owner-"


def new_variable() -> str:
    """Each process has its own, so that one Sayso can run inside another."""
    return _PREFIX + os.urandom(6).hex().upper()


def new_value(home: Home) -> str:
    return f"{os.urandom(4).hex()}:{home.state_dir.resolve()}"


def started_by_agent(home: Home) -> bool:
    """Whether this process descends from a Sayso that uses `home`, as far as can be told."""
    import psutil

    if _is_marked(os.environ, home):
        return True
    for ancestor in psutil.Process().parents():
        with suppress(psutil.Error, OSError):
            if _is_marked(ancestor.environ(), home):
                return True
            # A command can clear its environment, but its parent still holds the lock of a waiting Sayso.
            open_files = (Path(file.path) for file in ancestor.open_files())
            if any(f.name.startswith(OWNER) and f.parent == home.locks_dir.resolve() for f in open_files):
                return True
    return False


def _is_marked(environment: Mapping[str, str], home: Home) -> bool:
    marks = (value for name, value in environment.items() if name.startswith(_PREFIX))
    return any(mark.partition(":")[2] == str(home.state_dir.resolve()) for mark in marks)
