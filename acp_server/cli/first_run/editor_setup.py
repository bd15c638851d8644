"""Adding Sayso to an editor and removing it: show the change, ask, and write."""

import sys
from collections.abc import Sequence
from pathlib import Path

from acp_server.cli.dialogs import confirm, show_diff
from acp_server.cli.output import warn
from acp_server.install import changes
from acp_server.install.editors import Editor
from acp_server.install.entry import Entry


def install(
    editor: Editor,
    agent: Sequence[str] = (),
    path: Path | None = None,
    *,
    preset: str | None = None,
    yes: bool,
    only_print: bool = False,
) -> None:
    """Add Sayso to the editor's settings. Raises `SaysoError` if that fails or is declined."""
    entry = Entry.find(agent, preset)
    warn(*entry.warnings)
    if only_print or not editor.section:
        print(changes.snippet(editor, entry), end="", flush=True)
        where = f"Merge this into {path or editor.settings_file()}." if editor.section else editor.next_steps
        print(f"\n{where}", file=sys.stderr)
        return
    change = changes.plan_install(editor, path or editor.settings_file(), entry)
    if change.is_needed:
        _review_and_apply(change, yes)
    else:
        print(f"Sayso is already set up in {change.path}.")
    print(editor.next_steps.format(name=changes.entry_name(change.after, editor, entry)))


def remove(editor: Editor, path: Path | None, agent: str | None, *, yes: bool) -> None:
    """Take out the entry of `agent`, or all of Sayso's."""
    if not editor.section:
        print(f"Delete the Sayso snippet from your {editor.title} config. Sayso has not written to it.")
        return
    change = changes.plan_removal(editor, path or editor.settings_file(), agent)
    if change.is_needed:
        _review_and_apply(change, yes)
    else:
        print(f"Sayso is not in {change.path}.")


def _review_and_apply(change: changes.Change, yes: bool) -> None:
    show_diff(change.path, change.before.text, change.after)
    confirm(yes)
    backup = change.apply()
    print(f"Wrote {change.path}." + (f" The old one is in {backup.name}, beside it." if backup else ""))
