"""`sayso doctor`: one check after another, each with the fix if it fails."""

import shlex
import shutil
from collections.abc import AsyncIterator, Awaitable
from typing import Literal, NamedTuple

from acp_server.cli.chat.connection import server_command
from acp_server.cli.first_run.trials import try_handshake, try_model, try_transport
from acp_server.install.status import current_entries
from core.config.file import ConfigFile
from core.config.home import Home
from core.config.settings import Settings
from core.errors import SaysoError
from core.gate.inbox import INBOX
from core.gate.session import EDITOR
from core.store.state import State


class Finding(NamedTuple):
    """One line of the report."""

    level: Literal["ok", "note", "FAIL"]
    subject: str
    text: str


async def run_checks(home: Home) -> AsyncIterator[Finding]:
    config = ConfigFile(home.config_file)
    try:
        settings = config.current()
    except SaysoError as error:
        yield Finding("FAIL", "config", str(error))
        yield Finding("note", "the rest", "Not checked. Mend the config, then run this again.")
        return
    yield Finding("ok", "config", f"{home.config_file}{'' if home.config_file.exists() else ' (none yet)'}")
    for notice in config.take_notices():
        yield Finding("note", "config", notice)
    yield await _attempt("store", _try_store(home), str(home.database))
    if bash := shutil.which("bash"):
        yield Finding("ok", "bash", bash)
    else:
        yield Finding("FAIL", "bash", "Not on PATH. Install it.")
    if settings.model.name:
        yield await _attempt("model", try_model(settings.model), f"{settings.model.name} replies")
    else:
        yield Finding("note", "model", "None is set. Unless you wrap another agent, run `sayso setup`.")
    if reviewer := settings.reviewer.model:
        yield await _attempt("reviewer", try_model(reviewer), f"{reviewer.name} replies")
    async for finding in _transports(home, settings):
        yield finding
    yield await _attempt("server", try_handshake(server_command()), "opens a session over stdio")
    async for finding in _editors():
        yield finding


async def _try_store(home: Home) -> None:
    with State(home) as state:
        await state.database.write(lambda connection: None)
        if (verdict := state.database.read("PRAGMA quick_check(1)")[0][0]) != "ok":
            raise SaysoError(f"{home.database} is damaged ({verdict}). Move it aside to start a new one.")


async def _transports(home: Home, settings: Settings) -> AsyncIterator[Finding]:
    plugins = [name for name, t in settings.transports.items() if t.enabled and name not in (EDITOR, INBOX)]
    for name in plugins:
        next_step = f"loads; `sayso transports test {name}` sends it a real prompt"
        yield await _attempt(name, try_transport(home, settings, name), next_step)
    if not (plugins or settings.transport(EDITOR).enabled or settings.transport(INBOX).enabled):
        yield Finding("FAIL", "transports", "All are off, so no prompt reaches you. Turn one on.")


async def _editors() -> AsyncIterator[Finding]:
    entries = [entry for entry in current_entries() if entry.command or entry.problem]
    for entry in entries:
        if entry.problem:
            yield Finding("FAIL", entry.editor, entry.problem)
        else:
            started = f"`{shlex.join(entry.command)}` opens a session"
            yield await _attempt(entry.editor, try_handshake(entry.command, entry.env), started)
    if not entries:
        yield Finding("note", "editors", "Sayso is in no editor's settings. Run `sayso install EDITOR`.")


async def _attempt(subject: str, trial: Awaitable[object], success: str) -> Finding:
    try:
        await trial
    except SaysoError as error:
        return Finding("FAIL", subject, str(error))
    return Finding("ok", subject, success)
