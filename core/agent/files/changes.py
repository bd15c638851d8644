"""Working out a change to a text, and how to show it. No I/O."""

import re
from typing import NamedTuple

from core.errors import SaysoError

# Past this many lines, finding the smallest diff can take minutes. The changed part is then shown whole.
_LINES_TO_COMPARE = 2000
_NO_NEWLINE = "\n\\ No newline at end of file\n"


def replace(text: str, old: str, new: str, *, everywhere: bool) -> str:
    """Either kind of line end in `old` matches either in `text`. Raises SaysoError."""
    old, new = old.replace("\r\n", "\n"), new.replace("\r\n", "\n")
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


def split_lines(text: str) -> list[str]:
    """With their ends. Unlike `str.splitlines`, a form feed or a lone CR ends no line."""
    return re.findall(r"[^\n]*\n|[^\n]+", text)


class Change(NamedTuple):
    """The part of a file from its first changed line to its last, with some context."""

    old: list[str]
    new: list[str]
    # How many lines of the file come before it.
    skipped: int
    context: int
    first_changed_line: int

    @classmethod
    def between(cls, old_text: str, new_text: str, context: int) -> "Change":
        old, new = split_lines(old_text), split_lines(new_text)
        same_start = _same_at_start(old, new)
        same_end = _same_at_start(old[same_start:][::-1], new[same_start:][::-1])
        start, cut = max(0, same_start - context), max(0, same_end - context)
        return cls(old[start : len(old) - cut], new[start : len(new) - cut], start, context, same_start + 1)

    def diff(self, name: str, *, is_new: bool) -> str:
        """As a unified diff."""
        from difflib import SequenceMatcher

        old, new = self.old, self.new
        hunks = [[("replace", 0, len(old), 0, len(new))]]
        if max(len(old), len(new)) <= _LINES_TO_COMPARE:
            hunks = [list(hunk) for hunk in SequenceMatcher(None, old, new).get_grouped_opcodes(self.context)]
        lines = [f"--- {'/dev/null' if is_new else name}\n", f"+++ {name}\n"]
        for hunk in hunks:
            before, after = self._span(hunk[0][1], hunk[-1][2]), self._span(hunk[0][3], hunk[-1][4])
            lines.append(f"@@ -{before} +{after} @@\n")
            for tag, old_from, old_to, new_from, new_to in hunk:
                lines += ((" " if tag == "equal" else "-") + line for line in old[old_from:old_to])
                lines += ("+" + line for line in new[new_from:new_to] if tag != "equal")
        return "".join(line if line.endswith("\n") else line + _NO_NEWLINE for line in lines)[:-1]

    def _span(self, start: int, end: int) -> str:
        return f"{self.skipped + start + (end > start)},{end - start}"


def _same_at_start(old: list[str], new: list[str]) -> int:
    differing = (index for index, (a, b) in enumerate(zip(old, new, strict=False)) if a != b)
    return next(differing, min(len(old), len(new)))
