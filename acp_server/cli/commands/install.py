"""Add Sayso to an editor.

Shows the change to the editor's settings, asks, and keeps a backup. For Neovim and Emacs it prints a
snippet. To put Sayso in front of another ACP agent, use --agent, or end with: -- AGENT ARGS...
"""

import argparse
import sys
from collections.abc import Sequence
from pathlib import Path

from acp_server.cli.review import confirm, show_diff
from acp_server.install import changes
from acp_server.install.editors import EDITORS, Editor
from acp_server.install.launch import Launch
from core.errors import SaysoError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("editor", choices=EDITORS, type=str.lower, metavar="EDITOR", help=", ".join(EDITORS))
    parser.add_argument("--yes", "-y", action="store_true", help="do not ask before writing")
    parser.add_argument("--agent", metavar="NAME", help="wrap a known agent, as `sayso acp --agent` does")
    instead = parser.add_mutually_exclusive_group()
    instead.add_argument("--print", action="store_true", help="print the settings and write nothing")
    instead.add_argument("--remove", action="store_true", help="take Sayso out again")
    parser.add_argument("--settings", type=Path, metavar="FILE", help="the settings file, if it is elsewhere")


def run(arguments: argparse.Namespace) -> int:
    editor = EDITORS[arguments.editor]
    if arguments.settings and not editor.section:
        raise SaysoError(f"{editor.title}'s config is code, which Sayso does not edit. Leave out --settings.")
    path = arguments.settings.expanduser().absolute() if arguments.settings else None
    if arguments.remove:
        _remove(editor, path, yes=arguments.yes)
    else:
        install(
            editor,
            arguments.rest,
            path,
            preset=arguments.agent,
            yes=arguments.yes,
            only_print=arguments.print,
        )
    return 0


def install(
    editor: Editor,
    agent: Sequence[str] = (),
    path: Path | None = None,
    *,
    preset: str | None = None,
    yes: bool,
    only_print: bool = False,
) -> None:
    """The whole exchange on the terminal. Raises `SaysoError` if nothing could be, or was to be, written."""
    launch = Launch.find(agent, preset)
    for warning in launch.warnings:
        print(f"sayso: warning: {warning}", file=sys.stderr)
    if only_print or not editor.section:
        print(changes.snippet(editor, launch), end="", flush=True)
        where = f"Merge this into {path or editor.settings_file()}." if editor.section else editor.next_steps
        print(f"\n{where}", file=sys.stderr)
        return
    change = changes.plan_install(editor, path or editor.settings_file(), launch)
    if change.is_needed:
        _review_and_apply(change, yes)
    else:
        print(f"Sayso is already set up in {change.path}.")
    print(editor.next_steps)


def _remove(editor: Editor, path: Path | None, *, yes: bool) -> None:
    if not editor.section:
        print(f"Delete the Sayso snippet from your {editor.title} config. Sayso has not written to it.")
        return
    change = changes.plan_removal(editor, path or editor.settings_file())
    if change.is_needed:
        _review_and_apply(change, yes)
    else:
        print(f"Sayso is not in {change.path}.")


def _review_and_apply(change: changes.Change, yes: bool) -> None:
    show_diff(change.path, change.before.text, change.after)
    confirm(yes)
    backup = change.apply()
    print(f"Wrote {change.path}." + (f" The old one is in {backup.name}, beside it." if backup else ""))
