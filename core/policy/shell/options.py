"""Telling a program's flags from its operands.

Flags are described in a string. `-abc` is three switches and `--all` is one. A last `=` means that they take
a value, `<` a value that names a file, and `?` a value only if it is attached. `-#` admits counts like `-20`.
"""

from collections.abc import Sequence
from functools import cache

from msgspec import Struct
from msgspec.structs import replace

from core.policy.shell.calls import Arg


class Options(Struct):
    """A program's arguments, split into flags with their values, and operands."""

    flags: list[tuple[str, Arg | None]] = []
    operands: list[Arg] = []
    # The values of flags that name a file.
    files: list[Arg] = []
    # Flags that the description does not have. They are taken for switches.
    unlisted: list[str] = []

    def has(self, *names: str) -> bool:
        return any(name in names for name, _ in self.flags)

    def values(self, *names: str) -> list[Arg]:
        return [value for name, value in self.flags if value and name in names]


def parse_options(args: Sequence[Arg], description: str = "", *, leading: bool = False) -> Options:
    """Split arguments into flags and operands. With `leading`, flags end at the first operand."""
    kinds = _kinds(description)
    options = Options()
    remaining = iter(args)
    for arg in remaining:
        if arg.text == "--":
            options.operands += remaining
        elif not arg.text.startswith("-") or arg.text == "-":
            options.operands.append(arg)
            if leading:
                options.operands += remaining
        else:
            for name, attached in _split(arg.text, kinds):
                kind = kinds.get(name)
                value = None if attached is None else part_of(arg, attached)
                if value is None and kind in ("=", "<"):
                    value = next(remaining, None)
                options.flags.append((name, value))
                if kind is None:
                    options.unlisted.append(name)
                elif kind == "<" and value:
                    options.files.append(value)
    return options


def part_of(arg: Arg, text: str) -> Arg:
    """The end of an argument, such as a flag's value."""
    return replace(arg, text=text, glob=text if arg.glob else "")


def _split(text: str, kinds: dict[str, str]) -> list[tuple[str, str | None]]:
    if text.startswith("--"):
        name, equals, value = text.partition("=")
        return [(name, value if equals else None)]
    flags: list[tuple[str, str | None]] = []
    for index, letter in enumerate(text[1:], 2):
        name = "-#" if letter.isdigit() and "-#" in kinds else f"-{letter}"
        if kinds.get(name):
            return [*flags, (name, text[index:] or None)]
        flags.append((name, None))
    return flags


@cache
def _kinds(description: str) -> dict[str, str]:
    kinds = {}
    for entry in description.split():
        name = entry.rstrip("=<?")
        for flag in [name] if name.startswith("--") else [f"-{letter}" for letter in name[1:]]:
            kinds[flag] = entry[len(name) :]
    return kinds
