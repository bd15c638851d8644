"""Replaces one piece of a text with another, whatever its line ends."""

import re

from core.errors import SaysoError


def replace(text: str, old: str, new: str, *, everywhere: bool) -> str:
    """Either kind of line end in `old` matches either in `text`. Raises SaysoError."""
    old, new = old.replace("\r\n", "\n"), new.replace("\r\n", "\n")
    if "\r\n" not in text and text.count(old) == 1 and text.find(old) == text.rfind(old):
        return text.replace(old, new)  # with no regular expression, which is slow to compile for a long text
    pattern = re.compile(r"\r?\n".join(map(re.escape, old.split("\n"))))
    first = pattern.search(text)
    if not first:
        raise SaysoError("old_text is not in the file. Read it again, and copy the text with its whitespace.")
    # A second match may overlap the first, but does not start inside its line end.
    if not everywhere and pattern.search(text, first.start() + (2 if first[0].startswith("\r\n") else 1)):
        count = max(2, len(pattern.findall(text)))
        raise SaysoError(f"old_text is in the file {count} times. Add lines around it, or set replace_all.")
    if "\r\n" not in text:
        return text.replace(old, new)

    def in_place_of(match: re.Match[str]) -> str:
        end_of_line = text.find("\n", match.start())
        return new.replace("\n", "\r\n") if end_of_line > 0 and text[end_of_line - 1] == "\r" else new

    return pattern.sub(in_place_of, text)
