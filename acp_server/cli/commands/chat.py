"""Talk to the agent in this terminal.

With -q, or with messages piped in one a line, nobody is asked: `approvals.single_query_mode` decides.
The exit code is then 0 for done, 2 if something was blocked or went unanswered, and 1 for a failure.
"""

import argparse
import os
import sys
from pathlib import Path

from acp_server.cli import options
from acp_server.cli.chat.client import Chat, Exit, open_chat
from acp_server.cli.chat.connection import Connection, server_command
from acp_server.cli.dialogs import choose
from acp_server.cli.output import has_terminal
from acp_server.cli.session_ids import full_id
from acp_server.wire.received import SavedSession
from acp_server.wrap.launch import BUILT_IN, chosen_agent_flags
from core.config.file import ConfigFile
from core.errors import SaysoError
from core.store.state import State
from core.text.display import one_line, valid_unicode, visible

_LISTED = 20


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s [-q TEXT] [--mode M] [-c | -r [ID]] [--agent NAME | -- AGENT ARGS...]"
    parser.add_argument(
        "-q", "--query", type=options.not_blank, metavar="TEXT", help="take one turn and exit"
    )
    parser.add_argument(
        "--mode", metavar="M", help="default, accept_edits, auto or plan; or a wrapped agent's own"
    )
    options.add_agent(parser, f"a known agent to wrap, or `{BUILT_IN}` (default: `chat.agent`)")
    earlier = parser.add_mutually_exclusive_group()
    earlier.add_argument(
        "-c",
        "--continue",
        dest="latest",
        action="store_true",
        help="take up the latest session in this folder",
    )
    earlier.add_argument(
        "-r",
        "--resume",
        nargs="?",
        const="",
        metavar="ID",
        help="take up that session, or pick one from a list",
    )


async def run(state: State, arguments: argparse.Namespace) -> int:
    settings = ConfigFile(state.home.config_file).current()
    agent_flags = chosen_agent_flags(arguments.agent, arguments.agent_command, settings)
    present = arguments.query is None and has_terminal()
    flags = ["--surface", "interactive" if present else "single_query", *agent_flags]
    async with open_chat(
        server_command(*flags), str(Path.cwd()), keyboard=present, scripted=not present
    ) as chat:
        await _open_session(chat, arguments, can_ask=present)
        if arguments.mode:
            await chat.connection.set_mode(arguments.mode)
        if present:
            chat.screen.say(f"{chat.connection.agent_name} in {Path.cwd()}", "bold")
            chat.screen.say("/help lists commands. Ctrl-C cancels a turn, and Ctrl-D leaves.", "dim")
            await chat.converse()
            chat.screen.say("To take this session up again, add --continue.", "dim")
            return Exit.DONE
        query = arguments.query
        messages = filter(bytes.strip, sys.stdin.buffer) if query is None else [os.fsencode(query)]
        for message in messages:
            if ending := await chat.turn(message.decode("utf-8-sig", "replace").strip()):
                return ending
        return Exit.DONE


async def _open_session(chat: Chat, arguments: argparse.Namespace, *, can_ask: bool) -> None:
    connection, cwd = chat.connection, valid_unicode(str(Path.cwd()))
    if arguments.latest:
        await chat.resume((await _recent(connection, cwd))[0].session_id, cwd)
    elif arguments.resume:  # an id that fits no session of this folder may be that of one elsewhere
        ids = [session.session_id async for session in connection.saved_sessions(cwd)]
        await chat.resume(full_id(arguments.resume, ids) or arguments.resume, cwd)
    elif arguments.resume is not None:
        await chat.resume(await _chosen_session(connection, cwd, can_ask=can_ask), cwd)
    else:
        await connection.new_session(cwd)


async def _chosen_session(connection: Connection, cwd: str, *, can_ask: bool) -> str:
    labelled = {_label(session): session.session_id for session in await _recent(connection, cwd)}
    if not can_ask:
        raise SaysoError("\n  ".join(["Give --resume the id of one of these sessions:", *labelled]))
    return choose("Which session?", labelled)


async def _recent(connection: Connection, cwd: str) -> list[SavedSession]:
    sessions = [session async for session in connection.saved_sessions(cwd)]
    if not sessions:
        raise SaysoError(
            f"{connection.agent_name} has no earlier session in {cwd}. Start one with `sayso chat`."
        )
    return sorted(sessions, key=lambda session: session.updated_at or "", reverse=True)[:_LISTED]


def _label(session: SavedSession) -> str:
    when = (session.updated_at or "")[:16].replace("T", " ")
    return one_line(visible(f"{session.session_id}  {when}  {session.title or ''}"), 100)
