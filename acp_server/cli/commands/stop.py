"""Cancel the turn that an open session is running."""

import argparse

from acp_server.cli import options
from acp_server.cli.inbox.answering import accepted, user_name
from acp_server.cli.session_ids import find_open_session
from core.away.sessions import COMMAND_LINE, NOT_RUNNING, LiveSessions
from core.store.state import State


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_session(parser)


async def run(state: State, arguments: argparse.Namespace) -> None:
    session = await find_open_session(state, arguments.session)
    receipt = await LiveSessions(state).stop(session.session_id, COMMAND_LINE, by=user_name())
    print("No turn was running." if receipt.message == NOT_RUNNING else accepted(receipt))
