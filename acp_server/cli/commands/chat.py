"""Talk to the agent in this terminal.

With -q, or with messages piped in one a line, nobody is asked: `approvals.single_query_mode` decides.
The exit code is then 0 for done, 2 if something was blocked or went unanswered, and 1 for a failure.
"""

import argparse
import os
import sys
from pathlib import Path


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s [-q TEXT] [--mode M] [--agent NAME | -- AGENT ARGS...]"
    parser.add_argument("-q", "--query", metavar="TEXT", help="take one turn and exit")
    parser.add_argument("--mode", metavar="M", help="default, accept_edits or plan; or a wrapped agent's own")
    parser.add_argument("--agent", metavar="NAME", help="wrap a known agent, as `sayso acp --agent` does")


def run(arguments: argparse.Namespace) -> int:
    import anyio

    return anyio.run(_chat, arguments)


async def _chat(arguments: argparse.Namespace) -> int:
    from acp_server.cli.chat.client import Exit, has_terminal, open_chat
    from acp_server.cli.chat.connection import server_command
    from acp_server.wrap.presets import agent_flags

    present = arguments.query is None and has_terminal()
    flags = ["--surface", "interactive" if present else "single_query"]
    flags += agent_flags(arguments.agent, arguments.rest)
    async with open_chat(
        server_command(*flags), str(Path.cwd()), keyboard=present, scripted=not present
    ) as chat:
        if arguments.mode:
            await chat.connection.set_mode(arguments.mode)
        if present:
            chat.screen.say(f"{chat.connection.agent_name} in {Path.cwd()}", "bold")
            chat.screen.say("/help lists commands. Ctrl-C cancels a turn, and Ctrl-D leaves.", "dim")
            await chat.converse()
            return Exit.DONE
        query = arguments.query
        messages = filter(bytes.strip, sys.stdin.buffer) if query is None else [os.fsencode(query)]
        for message in messages:
            if ending := await chat.turn(message.decode(errors="replace").strip()):
                return ending
        return Exit.DONE
