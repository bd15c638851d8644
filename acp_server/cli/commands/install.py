"""Add Sayso to an editor.

Shows the change to the editor's settings, asks, and keeps a backup. For Neovim and Emacs it prints a
snippet. To put Sayso in front of another ACP agent, use --agent, or end with: -- AGENT ARGS...
"""

import argparse
from pathlib import Path

from acp_server.cli.first_run.editor_setup import install, remove
from acp_server.install.editors import EDITORS
from acp_server.install.entry import agent_name
from acp_server.wrap.launch import agent_flags
from core.errors import SaysoError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("editor", choices=EDITORS, type=str.lower, metavar="EDITOR", help=", ".join(EDITORS))
    parser.add_argument("--yes", "-y", action="store_true", help="do not ask before writing")
    parser.add_argument("--agent", metavar="NAME", help="wrap a known agent, as `sayso acp --agent` does")
    instead = parser.add_mutually_exclusive_group()
    instead.add_argument("--print", action="store_true", help="print the settings and write nothing")
    instead.add_argument("--remove", action="store_true", help="take Sayso out again, or just one --agent")
    parser.add_argument("--settings", type=Path, metavar="FILE", help="the settings file, if it is elsewhere")


def run(arguments: argparse.Namespace) -> int:
    editor = EDITORS[arguments.editor]
    if arguments.settings and not editor.section:
        raise SaysoError(f"{editor.title}'s config is code, which Sayso does not edit. Leave out --settings.")
    path = arguments.settings.expanduser().absolute() if arguments.settings else None
    if arguments.remove:
        flags = agent_flags(arguments.agent, arguments.rest)
        remove(editor, path, agent_name(flags) if flags else None, yes=arguments.yes)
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
