"""Starts a job: a detached session with a task, in a checkout of its own where there is a repository."""

import os
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

import anyio
from anyio.abc import ByteStream

from acp_server.detached.connection import connect, end_session, require_user, start_host, talking_to
from acp_server.detached.methods import START, Task
from acp_server.wire.acp import PROTOCOL_VERSION, Implementation, Initialize, InSession
from acp_server.wire.agent_methods import LoadSession, NewSession, SetMode
from acp_server.wrap.launch import agent_flags
from core import __version__
from core.checkouts.checkout import Checkout
from core.checkouts.making import make_checkout
from core.checkouts.results import holds_work, remove_checkout
from core.config.settings import Settings
from core.errors import SaysoError
from core.jsonrpc.frames import parse
from core.session.slash import is_command
from core.store.sessions import Header
from core.store.state import State


class Job(NamedTuple):
    """A session that has taken its task."""

    session_id: str
    cwd: str
    checkout: Checkout | None
    warnings: list[str]


async def start_job(
    state: State, settings: Settings, folder: str, task: Task, flags: Sequence[str], *, here: bool = False
) -> Job:
    """Start a job in `folder`, with the `flags` of `sayso acp`. A failure or Ctrl-C leaves nothing."""
    home, folder = state.home, os.path.realpath(folder)  # noqa: ASYNC240
    readable = settings.for_folder(folder).sandbox.readable
    checkout = (
        None if here else await anyio.to_thread.run_sync(make_checkout, home, folder, task.text, readable)
    )
    cwd = checkout.cwd if checkout else folder
    try:
        return await _begin(state, await start_host(home, cwd, flags), NewSession(cwd, ()), task)
    except BaseException:
        if checkout and checkout == Checkout.around(home, cwd) and not holds_work(checkout):
            remove_checkout(home, checkout, with_branch=True)
        raise


async def resume_job(state: State, header: Header, task: Task, flags: Sequence[str]) -> Job:
    """Give a saved session a task, in a new process unless it has one. Raises SaysoError."""
    session_id = header.public_id
    stream = await connect(state, session_id) or await start_host(state.home, header.cwd, flags)
    params = LoadSession(header.cwd, (), tuple(header.additional_dirs), session_id=session_id)
    return await _begin(state, stream, params, task)


async def start_remote_job(state: State, settings: Settings, folder: str, text: str, route: str) -> Job:
    """Start a job for somebody who is elsewhere: in `auto`, and in its own checkout.

    Whether `route` may start one in `folder` is for the caller to check. Raises SaysoError.
    """
    require_user(state.home)
    if not text.strip() or is_command(text):
        raise SaysoError("A job that is started from here takes a task in plain words, and no slash command.")
    if not await anyio.Path(folder).is_dir():
        raise SaysoError(f"There is no folder {folder}. Correct its name under `projects` in the config.")
    flags = agent_flags(settings.chat.agent, settings.chat.command)
    return await start_job(state, settings, folder, Task(text, "auto", route=route), flags)


async def _begin(state: State, stream: ByteStream, params: NewSession, task: Task) -> Job:
    """Open the session and hand over the task. A new session that does not take it is closed."""
    session_id = params.session_id if isinstance(params, LoadSession) else ""
    async with talking_to(stream) as peer:
        client = Implementation("sayso-run", version=__version__)
        await peer.request("initialize", Initialize(PROTOCOL_VERSION, {}, client))
        opened = await peer.request("session/resume" if session_id else "session/new", params)
        is_new, session_id = not session_id, session_id or parse(opened, InSession).session_id
        try:
            if task.mode:
                await peer.request("session/set_mode", SetMode(session_id, task.mode))
            warnings = parse(await peer.request(START, task), list[str])
        except BaseException as error:
            if not isinstance(error, SaysoError):  # Ctrl-C, after which the task must not go on unseen
                peer.notify("session/cancel", InSession(session_id))
            with anyio.CancelScope(shield=True), suppress(SaysoError):
                await (end_session(state, session_id) if is_new else peer.request("session/close", params))
            raise
    return Job(session_id, params.cwd, Checkout.around(state.home, params.cwd), warnings)
