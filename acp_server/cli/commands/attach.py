"""Join a detached session in this terminal. Leaving does not stop it."""

import argparse

from acp_server.cli import options
from acp_server.cli.chat.attaching import attach
from acp_server.cli.session_ids import find_open_session
from acp_server.detached.connection import require_user
from core.store.state import State


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_session(parser)


async def run(state: State, arguments: argparse.Namespace) -> int:
    require_user(state.home)
    session = await find_open_session(state, arguments.session)
    return await attach(state, session.session_id)
