"""Line-based dialogs on the terminal: a question, a menu, and a diff to confirm."""

import difflib
import os
import signal
import sys
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

from core.errors import SaysoError
from core.text.display import visible

T = TypeVar("T")

_COLOURS = {"+": "\x1b[32m", "-": "\x1b[31m", "@": "\x1b[36m"}


class InputEndedError(SaysoError):
    """There are no more answers to read."""


def ask(question: str, default: str | None = None) -> str:
    """Read one line. An empty answer gives the default or, with no default, repeats the question."""
    while True:
        # An event loop's own handler would let the read go on after Ctrl-C.
        handler = signal.signal(signal.SIGINT, signal.default_int_handler)
        try:
            answer = input(f"{question}{f' [{default}]' if default else ''}: ").strip()
        except EOFError:
            raise InputEndedError(
                "The input ended before setup did. Scripts can use `sayso config set`."
            ) from None
        finally:
            signal.signal(signal.SIGINT, handler)
        if answer or default is not None:
            return answer or default or ""


def choose(question: str, options: Mapping[str, T]) -> T:
    """Show the labels of `options` as a menu, and return the value of the one that is chosen.

    The answer is a number, or the start of just one label, such as `y` for "Yes".
    """
    numbered = {str(number): label for number, label in enumerate(options, 1)}
    print(f"\n{question}", *(f"  {number}  {label}" for number, label in numbered.items()), sep="\n")
    while (answer := ask(f"Type 1 to {len(numbered)}")) not in numbered:
        named = [label for label in options if label.lower().startswith(answer.lower())]
        if len(named) == 1:
            return options[named[0]]
        print(f"{visible(answer)!r} is not one of these.")
    return options[numbered[answer]]


def agrees(question: str, *, default: bool) -> bool:
    """Ask a question whose answer is yes or no. An empty answer gives the default."""
    answers = {"y": True, "yes": True, "n": False, "no": False, "": default}
    while (answer := ask(f"{question} [{'Y/n' if default else 'y/N'}]", "").lower()) not in answers:
        print("Type y or n.")
    return answers[answer]


def show_diff(path: Path, before: str, after: str) -> None:
    lines = difflib.unified_diff(before.splitlines(), after.splitlines(), str(path), str(path), lineterm="")
    print_diff(lines)


def print_diff(lines: Iterable[str]) -> None:
    """Print a unified diff, in colour on a terminal."""
    is_coloured = sys.stdout.isatty() and not os.environ.get("NO_COLOR")
    for line in map(visible, lines):
        colour = _COLOURS.get(line[:1]) if is_coloured else None
        print(f"{colour}{line}\x1b[0m" if colour else line)


def confirm(already_agreed: bool) -> None:
    """Ask whether to make a change. Raises `SaysoError` on a no, or at once if there is no terminal."""
    if already_agreed:
        return
    if not sys.stdin.isatty():
        raise SaysoError("Nothing was changed. To make this change without a terminal, add --yes.")
    with suppress(InputEndedError):
        if agrees("Make this change?", default=False):
            return
    raise SaysoError("Nothing was changed.")
