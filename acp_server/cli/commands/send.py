"""Give an open session a message, as if typed in its editor.

It starts after the turn that is running. Of the slash commands, only /stop, /retry, /changes and /usage work.
"""

import argparse

from acp_server.cli import options
from acp_server.cli.inbox.answering import accepted, user_name
from acp_server.cli.session_ids import find_open_session
from core.away.sessions import COMMAND_LINE
from core.session.reports import REPORTS, send_or_report
from core.session.slash import split_command
from core.store.state import State


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_session(parser)
    parser.add_argument("words", metavar="TEXT", nargs="*", help="put -- before text that starts with a dash")


async def run(state: State, arguments: argparse.Namespace) -> None:
    session, text = await find_open_session(state, arguments.session), " ".join(arguments.words)
    message = accepted(await send_or_report(state, session.session_id, text, COMMAND_LINE, by=user_name()))
    is_queued = session.is_in_turn and split_command(text)[0] not in (*REPORTS, "stop")
    print("Queued until the running turn ends." if is_queued else message)
