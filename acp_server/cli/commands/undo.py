"""Take back what a session's last turn changed, whether the session is open or closed."""

import argparse

import anyio

from acp_server.cli import options
from acp_server.cli.dialogs import confirm
from acp_server.cli.output import presentable_line, warn
from acp_server.cli.session_ids import find_session, header_of, refuse_discarded
from acp_server.cli.settings import current_settings
from core.away.sessions import AGENTS_MAY_NOT
from core.checkpoints import wording
from core.checkpoints.versions import Direction
from core.errors import SaysoError
from core.gate.describe import presentable
from core.processes.marks import started_by_agent
from core.session.saved_changes import about_branch, check_idle, history_of, restore
from core.store.state import State


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_session(parser)
    options.add_yes(parser)
    parser.add_argument("--force", action="store_true", help="also take back files that have changed since")
    parser.add_argument("--redo", action="store_true", help="reverse the last undo instead")


def run(state: State, arguments: argparse.Namespace) -> int:
    direction: Direction = "redo" if arguments.redo else "undo"
    session = anyio.run(find_session, state, arguments.session)
    if started_by_agent(state.home):
        raise SaysoError(AGENTS_MAY_NOT)
    refuse_discarded(session)
    header = header_of(state, session)
    history = history_of(state, current_settings(state.home), header)
    check_idle(state, header)
    if not (plan := history.plan(direction, force=arguments.force)):
        raise SaysoError(f"There is nothing to {direction}.")
    print(*map(presentable, wording.plan_lines(history, plan)), sep="\n")
    if plan.does_something:
        opposite = f"`sayso undo {presentable_line(session.session_id)}{'' if arguments.redo else ' --redo'}`"
        print(f"\n{wording.plan_notice(plan, opposite)}")
        confirm(arguments.yes)
    done, errors = anyio.run(restore, state, header, history, plan, "from the command line")
    for path, why in errors.items():
        warn(f"{presentable_line(history.name_of(path))} could not be changed: {presentable_line(why)}.")
    success = f"Done.{about_branch(state.home, header)}" if done.does_something else ""
    ending = "Mend the cause, and run this again." if errors else success
    print(f"{ending} {wording.advice(done, '`--force`')}".strip())
    return 0 if done.does_something and not errors else 1
