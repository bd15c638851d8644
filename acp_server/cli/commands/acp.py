"""Serve ACP on stdin and stdout. This is what an editor starts.

It runs the built-in agent. To put Sayso in front of another ACP agent, use --agent, or end with:
-- AGENT ARGS...
"""

import argparse
import os
import sys
from collections.abc import Callable, Coroutine
from functools import partial
from typing import TYPE_CHECKING

import anyio

from acp_server.cli import options
from core.config.durations import parse_duration
from core.config.file import ConfigFile
from core.store.state import State

if TYPE_CHECKING:
    from acp_server.wrap.launch import Launch


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s [--yolo] [--surface S] [--agent NAME] [OPTION...] [-- AGENT ARGS...]"
    parser.add_argument("--yolo", action="store_true", help="ask about nothing; deny rules still hold")
    options.add_surface(parser)
    options.add_agent(parser, "wrap claude, codex, gemini, opencode or hermes, with its settings set to ask")
    parser.add_argument(
        "--agent-timeout",
        metavar="T",
        help="how long a wrapped agent may be silent while it owes a reply "
        "(default: 30s to start, 2m to open a session, 1h in a turn)",
    )
    parser.add_argument(
        "--agent-path",
        metavar="FOLDERS",
        default="",
        help="folders to put in front of a wrapped agent's PATH; `sayso install` fills this in",
    )
    # For terminal authentication, an editor adds this to the command that it starts Sayso with.
    parser.add_argument("--setup", action="store_true", help=argparse.SUPPRESS)
    # Sayso starts the process of a detached session with this.
    parser.add_argument("--detached", action="store_true", help=argparse.SUPPRESS)


def run(state: State, arguments: argparse.Namespace) -> int:
    launch, silence = None, None
    if arguments.agent is not None or arguments.agent_command:
        from acp_server.wrap.launch import launch_for, login_words
        from acp_server.wrap.process import run_login

        if (words := login_words(arguments.agent_command)) is not None:
            login = launch_for(arguments.agent, words, arguments.agent_path)
            return run_login(login, ConfigFile(state.home.config_file))
        launch = launch_for(arguments.agent, arguments.agent_command, arguments.agent_path)
        silence = arguments.agent_timeout and parse_duration(arguments.agent_timeout)
    elif arguments.setup:
        from acp_server.cli.commands import setup

        setup.run(state, arguments)
        return 0

    anyio.run(_serve, arguments, launch, silence)
    # Everything is closed. A normal exit would wait for the thread that is blocked on stdin.
    sys.stderr.flush()
    os._exit(0)


async def _serve(arguments: argparse.Namespace, launch: "Launch | None", silence: float | None) -> None:
    from acp_server.detached.router import Router
    from acp_server.runtime import open_editor, open_runtime

    serve: Callable[..., Coroutine[None, None, None]]
    if launch:
        from acp_server.wrap.launch import agent_flags
        from acp_server.wrap.server import serve_wrapped

        serve = partial(serve_wrapped, launch, silence)
        flags = [f"--agent-path={arguments.agent_path}", f"--agent-timeout={arguments.agent_timeout or ''}"]
        flags += agent_flags(arguments.agent, arguments.agent_command)
    else:
        from acp_server.serve import server

        serve, flags = server.serve, []
    if arguments.detached:
        from acp_server.host.process import run_host

        await run_host(serve, flags, arguments.surface, yolo=arguments.yolo)
        return
    flags = [f"--surface={arguments.surface}", *(["--yolo"] if arguments.yolo else []), *flags]
    async with open_editor() as editor, open_runtime(arguments.surface, yolo=arguments.yolo) as runtime:
        await serve(runtime, editor, Router(runtime, editor, flags).from_editor)
