"""Quotes words for `cmd.exe`, which runs batch files such as `npx.cmd`, and gives `&` and `%` a meaning."""

import errno
import re
from collections.abc import Sequence

_PLAIN = re.compile(r"[\w@+:./\\~-]+")
# Quotes do not stop `%NAME%` from expanding, so a percent sign is escaped outside them.
_PERCENT = '"^%"'


def quote(word: str) -> str:
    """Return `word` as `cmd.exe` must get it, for a program to receive it whole. Raises ValueError."""
    if "\n" in word or "\r" in word:
        raise ValueError("cmd.exe cannot pass on an argument that has a line break")
    if _PLAIN.fullmatch(word):
        return word
    # A program takes backslashes for escapes only when a quote follows them.
    parts = (re.sub(r'(\\+)(?="|$)', r"\1\1", part).replace('"', '""') for part in word.split("%"))
    return f'"{_PERCENT.join(parts)}"'


def unquote(word: str) -> str:
    """Reverse `quote`."""
    if len(word) < 2 or not word[0] == word[-1] == '"':
        return word
    parts = word[1:-1].split(_PERCENT)
    return "%".join(re.sub(r'(\\+)\1(?="|$)', r"\1", part.replace('""', '"')) for part in parts)


def command_for(argv: Sequence[str]) -> str | Sequence[str]:
    """Return a line for the shell if the program is a batch file, and otherwise `argv`. Raises OSError."""
    try:
        return " ".join(map(quote, argv)) if argv[0].lower().endswith((".cmd", ".bat")) else argv
    except ValueError as error:
        raise OSError(errno.EINVAL, str(error)) from error
