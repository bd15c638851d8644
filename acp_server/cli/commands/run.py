"""Start a job that goes on without this terminal, and print its id.

In a git repository it works in a checkout of its own, from HEAD, and its result is a new branch sayso/NAME.
"""

import argparse
import os
import sys
from pathlib import Path

import anyio
import msgspec

from acp_server.cli import options
from acp_server.cli.jobs import announce
from acp_server.cli.output import warn
from acp_server.cli.session_ids import find_session, header_of, refuse_discarded
from acp_server.detached.address import Address
from acp_server.detached.connection import require_user
from acp_server.detached.methods import Task
from acp_server.detached.starting import Job, resume_job, start_job
from acp_server.wrap.launch import BUILT_IN, PRESETS, agent_flags, chosen_agent_flags, launch_for
from core.config.file import ConfigFile
from core.config.hosts import parse_destination
from core.config.settings import Settings
from core.errors import SaysoError
from core.files.text_file import TextFile
from core.session.options import AGENT_FLAGS
from core.store.state import State
from core.text.display import visible


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s [OPTION...] TASK [-- AGENT ARGS...]"
    parser.add_argument("task", metavar="TASK", nargs="*", help="what to do, or - to read that from stdin")
    options.add_agent(parser, "a known agent to wrap, or `built-in` (default: `chat.agent`)")
    parser.add_argument("--mode", metavar="M", help="auto (the default), accept_edits, default or plan")
    where = parser.add_mutually_exclusive_group()
    where.add_argument("--here", action="store_true", help="work in this folder, with no checkout or branch")
    where.add_argument(
        "--resume", type=options.not_blank, metavar="SESSION", help="give the task to a closed session"
    )
    parser.add_argument(
        "--allow", metavar="HOST_OR_PORT", action="append", default=[], help="let confined commands reach it"
    )
    parser.add_argument("--until", type=_check, metavar="COMMAND", help="go on until this check passes")
    options.add_surface(parser)
    parser.add_argument(
        "--wait", action="store_true", help="follow the job, and exit as `sayso chat -q` does"
    )


def run(state: State, arguments: argparse.Namespace) -> int:
    require_user(state.home)
    if not arguments.task:  # what follows `--` is then a task that starts with a dash
        arguments.task, arguments.agent_command = arguments.agent_command, []
    given = sys.stdin.buffer.read() if arguments.task == ["-"] else os.fsencode(" ".join(arguments.task))
    if not (text := TextFile.decode(given).text.strip()):
        raise SaysoError('The task is empty. Say what to do, as in: sayso run "Mend the failing tests"')
    settings = ConfigFile(state.home.config_file).current()
    mode = arguments.mode or ("" if arguments.resume else "auto")
    task = Task(text, mode, arguments.until or "", tuple(map(parse_destination, arguments.allow)))
    if arguments.agent not in (None, BUILT_IN):
        launch_for(arguments.agent, [])  # the job's own process could report an unknown name only in its log
    job = anyio.run(_resume if arguments.resume else _start, state, settings, task, arguments)
    print(job.session_id, flush=True)
    announce(job, task, settings, arguments.surface, is_new=not arguments.resume)
    if not arguments.wait:  # which would replay them
        warn(*map(visible, job.warnings))
        return 0
    from acp_server.cli.chat.attaching import wait_for_job

    return anyio.run(wait_for_job, state, job.session_id)


async def _start(state: State, settings: Settings, task: Task, arguments: argparse.Namespace) -> Job:
    agent = chosen_agent_flags(arguments.agent, _command(arguments), settings)
    flags = ["--surface", arguments.surface, *agent]
    return await start_job(state, settings, str(Path.cwd()), task, flags, here=arguments.here)


async def _resume(state: State, settings: Settings, task: Task, arguments: argparse.Namespace) -> Job:
    refuse_discarded(status := await find_session(state, arguments.resume))
    if status.open and (status.is_in_turn or not Address(state, status.session_id).is_in_use):
        raise SaysoError(f"That session is open. Give it a message with: sayso send {status.session_id} TEXT")
    header = header_of(state, status)
    if not await anyio.Path(header.cwd).is_dir():
        raise SaysoError(f"That session worked in {status.cwd}, which is gone. Start a new one.")
    flags = msgspec.json.decode(header.options.get(AGENT_FLAGS, "[]"), type=list[str])
    is_wrapping = bool(arguments.agent_command) or arguments.agent not in (None, BUILT_IN)
    if (arguments.agent or is_wrapping) and is_wrapping != bool(header.agent):
        raise SaysoError(f"That is a session of {status.agent}, and no other agent can take it up.")
    if is_wrapping:
        flags = agent_flags(arguments.agent, _command(arguments))
    elif header.agent and not flags:
        if header.agent not in PRESETS:
            raise SaysoError(f"That is a session of {header.agent}. Add the agent's command, after `--`.")
        flags = agent_flags(header.agent, [])
    return await resume_job(state, header, task, ["--surface", arguments.surface, *flags])


def _command(arguments: argparse.Namespace) -> list[str]:
    """The agent's command, in which a relative path to a file is not left to mean the checkout's copy."""
    files = {word for word in arguments.agent_command if "/" in word and os.path.isfile(word)}  # noqa: PTH113
    return [str(Path(word).absolute()) if word in files else word for word in arguments.agent_command]


def _check(text: str) -> str:
    """The type of `--until`. Of several lines, only the last would have to pass."""
    if "\n" in options.not_blank(text).strip():
        raise argparse.ArgumentTypeError("a check is one line. Join its commands with `&&`, or use a script.")
    return text.strip()
