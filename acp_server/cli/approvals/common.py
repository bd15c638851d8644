"""What the actions share: the context here and now, and plain output that pipes well."""

import json
import sys
from collections.abc import Sequence
from datetime import datetime
from pathlib import Path

from core.config.file import ConfigFile
from core.errors import SaysoError
from core.gate.policy_context import policy_context
from core.policy.verdicts import PolicyContext
from core.store.state import State
from core.text import one_line, visible


def context_here(state: State) -> PolicyContext:
    """What a new session in this folder would start with."""
    config = ConfigFile(state.home.config_file)
    settings = config.current()
    for notice in config.take_notices():
        print(f"sayso: warning: {notice}", file=sys.stderr)
    try:
        return policy_context(state, settings, str(Path.cwd()))
    except FileNotFoundError:
        raise SaysoError("The current folder no longer exists. Change to one that does.") from None


def print_json(value: object) -> None:
    print(json.dumps(value))


def print_table(rows: Sequence[Sequence[str]], indent: str = "") -> None:
    """The last column is as long as it needs to be."""
    cells = [[one_line(visible(cell)) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for *first, last in cells:
        print(indent + "  ".join([*map(str.ljust, first, widths), last]).rstrip())


def local_time(timestamp: float) -> datetime:
    return datetime.fromtimestamp(timestamp).astimezone()
