"""See where prompts can go, and try a transport."""

import argparse

from acp_server.cli import transports
from core.store.state import State


def add_arguments(parser: argparse.ArgumentParser) -> None:
    actions = parser.add_subparsers(metavar="ACTION", dest="action", required=True)
    actions.add_parser("list", help="show every transport, and whether it is on")
    test = actions.add_parser("test", help="send a real prompt that guards nothing, and wait for your answer")
    test.add_argument("name", metavar="NAME")
    test.add_argument("--question", action="store_true", help="send a question instead of an approval")


async def run(state: State, arguments: argparse.Namespace) -> None:
    if arguments.action == "list":
        transports.print_list(state.home)
    else:
        await transports.send_test(state.home, arguments.name, arguments.question)
