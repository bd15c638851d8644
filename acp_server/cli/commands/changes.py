"""Show what a session's last turn changed, whether the session is open or closed."""

import argparse

import anyio

from acp_server.cli import options
from acp_server.cli.dialogs import print_diff
from acp_server.cli.output import presentable_line, print_json, warn
from acp_server.cli.session_ids import find_session, header_of
from acp_server.cli.settings import current_settings
from core.checkpoints import wording
from core.checkpoints.history import Changes
from core.gate.describe import presentable
from core.session.saved_changes import history_of
from core.store.state import State


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_session(parser)
    parser.add_argument("--all", action="store_true", help="show the whole session")
    parser.add_argument("--json", action="store_true", help="print one line of JSON for each file")


def run(state: State, arguments: argparse.Namespace) -> None:
    session = anyio.run(find_session, state, arguments.session)
    history = history_of(state, current_settings(state.home), header_of(state, session))
    if session.is_in_turn:
        warn("A turn is still running, so this may not be all that it changes.")
    changes = history.whole() if arguments.all else next(iter(history.turns(1)), Changes())
    if arguments.json:
        for file in changes.files:
            print_json({"path": file.path, "change": file.kind})
        return
    if not changes.has_any:
        print("No turn has changed a file.")
        return
    diffs = history.diffs(changes.files)
    for file, diff in zip(changes.files, diffs, strict=True):
        print(f"{file.kind:8} {presentable_line(file.path)}{wording.size_of(diff)}")
    for line in wording.other_lines(changes, presentable_line):
        print(line)
    added, removed = sum(each.added for each in diffs), sum(each.removed for each in diffs)
    print(f"\n{len(diffs):,} file(s), {added:,} line(s) added, {removed:,} removed")
    for diff in diffs:
        if diff.text:
            print()
            print_diff(presentable(diff.text).removesuffix("\n").split("\n"))
