"""Prompts, sessions and records as HTML. The templates escape every value, so a command stays text."""

import time
from contextlib import suppress
from pathlib import Path, PurePath
from urllib.parse import urlencode

import msgspec
from jinja2 import Environment, FileSystemLoader, StrictUndefined

from acp_server.web import wording
from acp_server.web.submissions import ReviewQuery
from core.checkpoints.wording import tally
from core.gate.describe import presentable
from core.prompts import format_value
from core.session.reports import usage_in_words
from core.text.display import visible
from core.text.time_format import format_countdown


def render(template: str, **values: object) -> str:
    return _templates.get_template(f"{template}.html").render(values)


def part_query(query: ReviewQuery, part: str, **changes: object) -> str:
    """The query for another part of the same review."""
    return urlencode(msgspec.to_builtins(query) | {"part": part} | changes)


def short_path(path: str) -> str:
    """Return a path with `~` for the home folder."""
    with suppress(ValueError, RuntimeError):
        return str("~" / PurePath(path).relative_to(Path.home()))
    return path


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
    "folder_name": lambda path: visible(PurePath(path).name or path),
    "short_path": lambda path: visible(short_path(path)),
    "short_id": lambda session_id: session_id.removeprefix("sess_")[:6],
    "part": part_query,
    "presentable": presentable,
    "tally": tally,
    "usage": usage_in_words,
    "label": wording.record_label,
    "decider": wording.decider,
}
