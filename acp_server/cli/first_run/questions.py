"""Plain questions on the terminal."""

from collections.abc import Mapping
from typing import TypeVar

from core.errors import SaysoError

T = TypeVar("T")


def ask(question: str, default: str | None = None) -> str:
    """With no default, an empty answer is asked for again."""
    while True:
        try:
            answer = input(f"{question}{f' [{default}]' if default else ''}: ").strip()
        except EOFError:
            raise SaysoError(
                "The input ended before setup did. Scripts can use `sayso config set`."
            ) from None
        if answer or default is not None:
            return answer or default or ""


def choose(question: str, options: Mapping[str, T]) -> T:
    numbered = {str(number): label for number, label in enumerate(options, 1)}
    print(f"\n{question}", *(f"  {number}  {label}" for number, label in numbered.items()), sep="\n")
    while (answer := ask(f"Type 1 to {len(numbered)}")) not in numbered:
        pass
    return options[numbered[answer]]
