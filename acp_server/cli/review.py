"""Showing a change to one of the user's files, and asking before it is made."""

import difflib
import sys
from pathlib import Path

from core.errors import SaysoError
from core.text import visible

_COLOURS = {"+": "\x1b[32m", "-": "\x1b[31m"}


def show_diff(path: Path, before: str, after: str) -> None:
    lines = difflib.unified_diff(before.splitlines(), after.splitlines(), str(path), str(path), lineterm="")
    for line in map(visible, lines):
        colour = _COLOURS.get(line[:1]) if sys.stdout.isatty() else None
        print(f"{colour}{line}\x1b[0m" if colour else line)


def confirm(already_agreed: bool) -> None:
    """Raises `SaysoError` unless the answer is yes. With no terminal it does not wait."""
    if already_agreed:
        return
    if not sys.stdin.isatty():
        raise SaysoError("Nothing was changed. To make this change without a terminal, add --yes.")
    try:
        answer = input("Make this change? [y/N] ")
    except EOFError:
        answer = ""
    if answer.strip().lower() not in ("y", "yes"):
        raise SaysoError("Nothing was changed.")
