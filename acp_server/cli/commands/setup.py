"""Choose a model or an agent to wrap, try it, add Sayso to an editor, and set up working alone."""

import argparse
import os
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

import anyio

from acp_server.cli.dialogs import InputEndedError, agrees, ask, choose
from acp_server.cli.first_run.editor_setup import install
from acp_server.cli.first_run.hosts_setup import offer_hosts
from acp_server.cli.first_run.model_setup import (
    SERVERS,
    Server,
    save,
    set_up_model,
    set_up_reviewer,
    works_or_is_kept,
)
from acp_server.cli.first_run.phone_setup import set_up_phone
from acp_server.cli.first_run.trials import sandbox_problem, try_from_desktop
from acp_server.cli.output import warn
from acp_server.install.editors import EDITORS
from acp_server.install.entry import Entry
from acp_server.wrap.launch import PRESETS, preset_for
from core import platform
from core.config.editing import set_values, unset
from core.config.file import ConfigFile
from core.config.home import Home
from core.config.settings import Settings
from core.errors import SaysoError
from core.store.state import State
from core.text.display import visible

_ABOUT_AUTO = """
In the `auto` mode, edits go ahead and commands run in a sandbox, with no secrets.
You are asked about new hosts, pushes and dangerous commands, and /undo takes a turn back."""
_KEEP_RUNNING = "\nLet a turn go on after its editor has closed? This is recommended."
_ABOUT_REVIEWER = """
A reviewer is a model that reads an ordinary command and may let it run in the sandbox, so you are asked less.
It is sent those commands. It never allows a dangerous one."""


class AgentChoice(NamedTuple):
    """The chosen agent. The built-in one has neither a preset nor a command."""

    preset: str | None = None
    words: Sequence[str] = ()


def run(state: State, arguments: argparse.Namespace) -> None:
    agents: dict[str, Callable[[], AgentChoice]] = {
        **{f"Its own agent, on {name}": partial(_set_up_model, server) for name, server in SERVERS.items()},
        "Another ACP agent, behind Sayso's gate": _set_up_agent,
    }
    agent = choose("What should Sayso run?", agents)()
    _remember(state.home.config_file, agent)
    editors = {editor.title: editor for editor in EDITORS.values()}
    if editor := choose("Add Sayso to an editor?", {**editors, "Not now": None}):
        try:
            install(editor, Entry.find(agent.words, agent.preset), yes=False)
        except SaysoError as error:  # the other steps do not need an editor
            print(f"{error} `sayso install` can add Sayso to it later.")
    _set_up_being_away(state.home)
    print('\nDone. In your project, try `sayso chat`, or start a job with `sayso run "TASK"`.')


def _remember(path: Path, agent: AgentChoice) -> None:
    for key, value in (("chat.agent", agent.preset), ("chat.command", list(agent.words))):
        if value or path.exists():
            warn(*(set_values(path, {key: value}) if value else unset(path, key)))
    if any(agent):
        print(f"`sayso run` and `sayso chat` will use this agent. That is saved in {path}.")


def _set_up_model(server: Server) -> AgentChoice:
    set_up_model(server)
    return AgentChoice()


def _set_up_agent() -> AgentChoice:
    known = {name: name for name in PRESETS}
    while True:
        preset = choose("Which agent?", {**known, "Another": None})
        try:
            words = (
                [] if preset else platform.split_command_line(ask("The command that starts it in ACP mode"))
            )
        except ValueError as error:
            print(f"That cannot be read as a command: {error}.")
            continue
        if words and os.path.dirname(words[0]):  # noqa: PTH120 (a Path drops the `./`)
            words[0] = str(Path(words[0]).expanduser().absolute())  # it will be started in other folders
        preset = preset or preset_for(words)
        entry = Entry.find(words, preset)
        if works_or_is_kept(partial(try_from_desktop, [entry.command, *entry.args], entry.env)):
            return AgentChoice(preset, words)


def _set_up_being_away(home: Home) -> None:
    """Offer each thing that is not set up yet. If the input ends, the rest stays as it is."""
    settings = ConfigFile(home.config_file).current()
    try:
        has_sandbox = _offer_auto(home, settings)
        if not settings.agent.keep_awake and agrees("\nKeep this machine awake during a turn?", default=True):
            save({"agent.keep_awake": True})
        _offer_keep_running(settings)
        _offer_reviewer(settings)
        if agrees("\nSend prompts and notices to your phone, through ntfy or Telegram?", default=False):
            set_up_phone()
        if has_sandbox and platform.NAME == "linux":  # only there is there a proxy
            offer_hosts(home)
    except InputEndedError:
        print("\nThe input ended, so the other settings stay as they are.")


def _offer_auto(home: Home, settings: Settings) -> bool:
    """Returns whether `auto` can be used."""
    if problem := anyio.run(sandbox_problem, home):
        print(f"\nThe `auto` mode, in which an agent works alone, cannot be used, because {visible(problem)}")
    elif settings.agent.default_mode != "auto":
        print(_ABOUT_AUTO)
        if agrees("Start new sessions in `auto`? This is recommended.", default=True):
            save({"agent.default_mode": "auto"})
    return not problem


def _offer_keep_running(settings: Settings) -> None:
    if platform.IS_WINDOWS:
        print("\nOn Windows, a session ends when its editor closes.")
    elif not settings.agent.keep_running and agrees(_KEEP_RUNNING, default=True):
        save({"agent.keep_running": True})


def _offer_reviewer(settings: Settings) -> None:
    """The built-in agent's model reviews too, so only somebody who wraps an agent has none."""
    if settings.approvals.mode == "smart" and not (settings.reviewer.model or settings.model).name:
        print(_ABOUT_REVIEWER)
        if agrees("Set up a reviewer?", default=False):
            set_up_reviewer()
