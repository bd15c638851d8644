"""Check the config, the model, the transports and the editors, and say how to mend what fails.

It sends the model one short request and no prompt to any transport. It exits 1 if a check fails.
"""

import argparse
import os
import shlex
from collections.abc import AsyncIterator, Awaitable
from typing import Literal, NamedTuple

import anyio

from acp_server.cli.chat.connection import server_command
from acp_server.cli.first_run.trials import (
    sandbox_problem,
    try_from_desktop,
    try_handshake,
    try_model,
    try_transport,
)
from acp_server.install.entry import agent_name
from acp_server.install.status import current_entries
from core.away.awake import CANNOT_STAY_AWAKE, try_to_stay_awake
from core.config.file import ConfigFile
from core.config.home import Home
from core.config.settings import Settings
from core.config.variables import key_variable
from core.errors import SaysoError
from core.gate.inbox import INBOX
from core.gate.transport import EDITOR
from core.models.catalog import SMALL_WINDOW_ADVICE
from core.models.probing import find_window
from core.processes.programs import find_bash
from core.sandbox.exposure import exposed_credentials
from core.store.state import State
from core.text.display import visible


class Finding(NamedTuple):
    """One line of the report."""

    level: Literal["ok", "note", "FAIL"]
    subject: str
    text: str


async def run(state: State, arguments: argparse.Namespace) -> int:
    failed = False
    async for level, subject, text in _checks(state):
        print(f"{level:<5}{subject:<10} {visible(text)}", flush=True)
        failed = failed or level == "FAIL"
    return int(failed)


async def _checks(state: State) -> AsyncIterator[Finding]:
    config = ConfigFile((home := state.home).config_file)
    try:
        settings = config.current()
    except SaysoError as error:
        yield Finding("FAIL", "config", str(error))
        yield Finding("note", "the rest", "Not checked. Mend the config, then run this again.")
        return
    yield Finding("ok", "config", f"{home.config_file}{'' if home.config_file.exists() else ' (none yet)'}")
    for notice in config.take_notices():
        yield Finding("note", "config", notice)
    yield await _attempt("store", _try_store(state), str(home.database))
    try:
        yield Finding("ok", "bash", find_bash())
    except SaysoError as error:
        yield Finding("FAIL", "bash", str(error))
    yield await _sandbox(home, settings)
    for warning in exposed_credentials(settings):
        yield Finding("note", "credential", warning)
    if settings.agent.keep_awake or any(each.agent.keep_awake for each in settings.projects.values()):
        yield await _awake()
    async for finding in _models(settings):
        yield finding
    async for finding in _transports(home, settings):
        yield finding
    yield await _attempt("server", try_handshake(server_command()), "opens a session over stdio")
    async for finding in _editors(settings):
        yield finding


async def _try_store(state: State) -> None:
    await state.database.write(lambda connection: None)
    if (verdict := state.database.read("PRAGMA quick_check(1)")[0][0]) != "ok":
        raise SaysoError(f"{state.home.database} is damaged ({verdict}). Move it aside to start a new one.")


async def _sandbox(home: Home, settings: Settings) -> Finding:
    if problem := await sandbox_problem(home):
        level: Literal["note", "FAIL"] = "FAIL" if settings.agent.default_mode == "auto" else "note"
        return Finding(level, "sandbox", f"`auto` cannot be used, because {problem}")
    return Finding("ok", "sandbox", "confines a test command, so `auto` can be used")


async def _awake() -> Finding:
    if await anyio.to_thread.run_sync(try_to_stay_awake):
        return Finding("ok", "awake", "this machine can be kept awake during a turn")
    return Finding("note", "awake", CANNOT_STAY_AWAKE)


async def _models(settings: Settings) -> AsyncIterator[Finding]:
    model = settings.model
    if not model.name:
        yield Finding("note", "model", "None is set. Unless you wrap another agent, run `sayso setup`.")
    else:
        yield (tried := await _attempt("model", try_model(model), f"{model.name} replies, and takes tools"))
        window = await find_window(model) if tried.level == "ok" else None
        if window and window < model.context_window:
            sizes = (
                f"The server holds {window:,} tokens, but `model.context_window` is {model.context_window:,}."
            )
            yield Finding("FAIL", "window", f"{sizes} {SMALL_WINDOW_ADVICE}")
    if reviewer := settings.reviewer.model:
        yield await _attempt("reviewer", try_model(reviewer, with_tools=False), f"{reviewer.name} replies")


async def _transports(home: Home, settings: Settings) -> AsyncIterator[Finding]:
    plugins = [name for name, t in settings.transports.items() if t.enabled and name not in (EDITOR, INBOX)]
    for name in plugins:
        next_step = f"loads; `sayso transports test {name}` sends it a real prompt"
        yield await _attempt(name, try_transport(home, settings, name), next_step)
    if not (plugins or settings.transport(EDITOR).enabled or settings.transport(INBOX).enabled):
        yield Finding("FAIL", "transports", "All are off, so no prompt reaches you. Turn one on.")


async def _editors(settings: Settings) -> AsyncIterator[Finding]:
    for entry in (entries := current_entries()):
        if entry.problem:
            yield Finding("FAIL", entry.editor, entry.problem)
            continue
        started = f"`{shlex.join(entry.command)}` opens a session"
        yield await _attempt(entry.editor, try_from_desktop(entry.command, entry.env), started)
        key = key_variable(settings.model)
        if agent_name(entry.command) == "built-in" and os.environ.get(key) and key not in entry.env:
            advice = f"If your editor is opened from the desktop, set ${key} for your login session too."
            yield Finding("note", entry.editor, advice)
    if not entries:
        yield Finding("note", "editors", "Sayso is in no editor's settings. Run `sayso install EDITOR`.")


async def _attempt(subject: str, trial: Awaitable[object], success: str) -> Finding:
    try:
        await trial
    except SaysoError as error:
        return Finding("FAIL", subject, str(error))
    return Finding("ok", subject, success)
