"""Prompts and records as HTML. The templates escape every value, so a command stays text."""

import time
from collections.abc import Sequence
from pathlib import Path, PurePath

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from core.prompts import Prompt, format_value
from core.store.ledger import Record
from core.text import visible
from core.time_format import format_countdown


def page(pending: Sequence[Prompt], records: Sequence[Record]) -> str:
    return _templates.get_template("page.html").render(pending=pending, records=records)


def card(prompt: Prompt) -> str:
    return _templates.get_template("card.html").render(prompt=prompt)


def history(records: Sequence[Record]) -> str:
    return _templates.get_template("history.html").render(records=records)


def diff_lines(diff: str) -> list[tuple[str, str]]:
    """Each line with its part in the diff. Inside a hunk, `--- x` is the removal of `-- x`."""
    lines = diff.removesuffix("\n").split("\n")
    headers = {
        index + offset
        for index, (old, new, hunk) in enumerate(zip(lines, lines[1:], lines[2:], strict=False))
        if old.startswith("--- ") and new.startswith("+++ ") and hunk.startswith("@@")
        for offset in (0, 1)
    }
    parts = {"+": "added", "-": "removed", "@": "hunk"}
    return [("file" if i in headers else parts.get(line[:1], "same"), line) for i, line in enumerate(lines)]


_templates = Environment(
    loader=FileSystemLoader(Path(__file__).with_name("templates")),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_templates.filters |= {
    "answer": lambda value: visible(format_value(value)),
    "countdown": lambda expires_at: format_countdown(expires_at - time.time()),
    "diff_lines": diff_lines,
    "folder_name": lambda path: PurePath(path).name or path,
}
