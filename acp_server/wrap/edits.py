"""Works out what a wrapped agent's edit would really do to each file, so that this is what is shown.

An agent's diff may be a fragment with no context, and may call a file new that is not.
"""

import os
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import anyio

from acp_server.wire.acp import Diff
from acp_server.wrap.calls import AgentCall
from core.errors import SaysoError
from core.files.no_follow import read_bytes
from core.files.text_file import TextFile
from core.gate.shown_change import ShownChange, show_change
from core.policy.actions import Edit, Read
from core.session.events import FileDiff
from core.session.session import Session
from core.text.display import visible

_LARGEST_BYTES = 16 * 2**20


class Rewrite(NamedTuple):
    """A file's whole text before and after. As a one-use approval, it covers exactly that write."""

    # With every link followed.
    path: str
    old: str | None
    new: str


class ShownEdit(NamedTuple):
    action: Edit
    # For the card. Empty if the agent has not revealed all of the edit.
    diffs: Sequence[FileDiff]
    rewrites: Sequence[Rewrite]


async def show(
    session: Session, paths: tuple[str, ...], diffs: Sequence[Diff], *, everywhere: bool = False
) -> ShownEdit:
    """Put diffs in the context of their files. With `everywhere`, a fragment stands for each occurrence."""
    unified, rewrites = [], []
    on_card: list[FileDiff] = []
    for path in dict.fromkeys(diff.path for diff in diffs):
        fragments = [diff for diff in diffs if diff.path == path]
        rewrite = await _rewrite(session, path, fragments, everywhere)
        rewrites += [rewrite] if rewrite else []
        for old, new in [rewrite[1:]] if rewrite else [(each.old_text, each.new_text) for each in fragments]:
            shown = await _show_change(session, path, old, new)
            unified.append(shown.unified)
            on_card += (FileDiff(visible(path), *excerpt) for excerpt in shown.excerpts)
    is_whole = {diff.path for diff in diffs} >= set(paths)
    return ShownEdit(Edit(paths, "\n".join(unified)), on_card if is_whole else (), rewrites)


async def show_call(session: Session, paths: tuple[str, ...], call: AgentCall) -> ShownEdit:
    everywhere = any(call.input.get(key) is True for key in ("replace_all", "replaceAll"))
    return await show(session, paths, call.diffs, everywhere=everywhere)


async def as_reported(session: Session, diffs: Sequence[Diff]) -> str:
    """The diff of an edit that has been made already, so that the file no longer has its old text."""
    return "\n".join([(await _show_change(session, d.path, d.old_text, d.new_text)).unified for d in diffs])


async def approval_of(session: Session, path: str, content: str) -> Rewrite | None:
    """The one-use approval whose diff has exactly this result, on the file as it is now."""
    saved, real = await _on_disk(session, path), _real(session, path)
    text = _with_lf(content) if saved and saved.newline != "\n" else content
    for kept in session.gate.one_use.subjects(Rewrite):
        if (kept.path, kept.new) == (real, text) and (
            kept.old == (saved and saved.text) or (kept.old and kept.old == await _in_buffer(session, path))
        ):
            return kept
    return None


async def _show_change(session: Session, path: str, old: str | None, new: str) -> ShownChange:
    return await show_change(path, old, new, is_private=session.gate.decide(Read(path)).names_secret)


async def _rewrite(session: Session, path: str, fragments: list[Diff], everywhere: bool) -> Rewrite | None:
    """None if the fragments fit neither the file on the disk nor the editor's buffer."""
    saved = await _on_disk(session, path)
    if saved and saved.newline != "\n":
        fragments = [Diff(path, _with_lf(each.old_text or ""), _with_lf(each.new_text)) for each in fragments]
    old = saved and saved.text
    if (new := _applied(old, fragments, everywhere)) is None:
        old = await _in_buffer(session, path)
        new = _applied(old, fragments, everywhere)
    return None if new is None else Rewrite(_real(session, path), old, new)


async def _on_disk(session: Session, path: str) -> TextFile | None:
    return await anyio.to_thread.run_sync(_read, _real(session, path), abandon_on_cancel=True)


async def _in_buffer(session: Session, path: str) -> str | None:
    with suppress(SaysoError):
        if buffers := session.clients.buffers:
            return await buffers.read(str(Path(session.gate.cwd, path)))
    return None


def _real(session: Session, path: str) -> str:
    with suppress(ValueError):
        return os.path.realpath(Path(session.gate.cwd, path))
    return path


def _read(path: str) -> TextFile | None:
    """A file that cannot be shown is stood in for by a line that says what would be lost."""
    try:
        data = read_bytes(Path(path), _LARGEST_BYTES + 1)
        if data is None:
            return None
        if len(data) <= _LARGEST_BYTES and not (file := TextFile.decode(data)).is_binary:
            return file
        return TextFile(f"[all {Path(path).stat().st_size:,} bytes of the file, which cannot be shown]\n")
    except (SaysoError, OSError, ValueError):
        return TextFile("[all of the file, which cannot be read]\n") if os.path.lexists(path) else None


def _applied(text: str | None, fragments: list[Diff], everywhere: bool) -> str | None:
    for fragment in fragments:
        old = fragment.old_text
        if not old or old == text:
            if len(fragments) > 1:
                return None
            text = fragment.new_text
        elif text and old in text and (everywhere or text.count(old) == 1):
            text = text.replace(old, fragment.new_text)
        else:
            return None
    return text


def _with_lf(text: str) -> str:
    return text.replace("\r\n", "\n")
