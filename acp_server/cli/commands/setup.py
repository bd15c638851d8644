"""Choose a model or an agent to wrap, try it, add Sayso to an editor, and set up working alone."""

import argparse
import os
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

from acp_server.cli.dialogs import ask, choose
from acp_server.cli.first_run.away_setup import set_up_being_away
from acp_server.cli.first_run.editor_setup import install
from acp_server.cli.first_run.model_setup import SERVERS, Server, set_up_model, works_or_is_kept
from acp_server.cli.first_run.trials import try_from_desktop
from acp_server.cli.output import warn
from acp_server.install.editors import EDITORS
from acp_server.install.entry import Entry
from acp_server.wrap.launch import PRESETS, preset_for
from core.config.editing import set_values, unset
from core.errors import SaysoError
from core.platform import split_command_line
from core.store.state import State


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
    set_up_being_away(state.home)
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
            words = [] if preset else split_command_line(ask("The command that starts it in ACP mode"))
        except ValueError as error:
            print(f"That cannot be read as a command: {error}.")
            continue
        if words and os.path.dirname(words[0]):  # noqa: PTH120 (a Path drops the `./`)
            words[0] = str(Path(words[0]).expanduser().absolute())  # it will be started in other folders
        preset = preset or preset_for(words)
        entry = Entry.find(words, preset)
        if works_or_is_kept(partial(try_from_desktop, [entry.command, *entry.args], entry.env)):
            return AgentChoice(preset, words)
