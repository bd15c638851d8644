"""`sayso setup`: choose what to run, try it, and add Sayso to an editor."""

import shlex
from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

from acp_server.cli.dialogs import ask, choose
from acp_server.cli.first_run.editor_setup import install
from acp_server.cli.first_run.model_setup import set_up_model, works_or_is_kept
from acp_server.cli.first_run.trials import try_from_desktop
from acp_server.install.editors import EDITORS
from acp_server.install.entry import Entry
from acp_server.wrap.launch import agent_flags, preset_for, presets
from core.config.settings import Provider
from core.platform import split_command_line


class AgentChoice(NamedTuple):
    """The chosen agent. The built-in one has neither a preset nor a command."""

    preset: str | None = None
    words: Sequence[str] = ()


def run() -> None:
    agents: dict[str, Callable[[], AgentChoice]] = {
        "Its own agent, on a Chat Completions server (Ollama, llama.cpp, OpenRouter...)": _set_up_model,
        "Its own agent, on OpenAI": partial(_set_up_model, "openai", "OPENAI_API_KEY"),
        "Its own agent, on Anthropic": partial(_set_up_model, "anthropic", "ANTHROPIC_API_KEY"),
        "Another ACP agent, behind Sayso's gate": _set_up_agent,
    }
    preset, words = choose("What should Sayso run?", agents)()
    editors = {editor.title: editor for editor in EDITORS.values()}
    if editor := choose("Add Sayso to an editor?", {**editors, "Not now": None}):
        install(editor, words, preset=preset, yes=False)
    print(f"\nDone. In a terminal, try: {shlex.join(['sayso', 'chat', *agent_flags(preset, words)])}")


def _set_up_model(provider: Provider = "openai", usual_variable: str | None = None) -> AgentChoice:
    set_up_model(provider, usual_variable)
    return AgentChoice()


def _set_up_agent() -> AgentChoice:
    known = {name: name for name in presets()}
    while True:
        preset = choose("Which agent?", {**known, "Another": None})
        try:
            words = [] if preset else split_command_line(ask("The command that starts it in ACP mode"))
        except ValueError as error:
            print(f"That cannot be read as a command: {error}.")
            continue
        preset = preset or preset_for(words)
        entry = Entry.find(words, preset)
        if works_or_is_kept(partial(try_from_desktop, [entry.command, *entry.args], entry.env)):
            return AgentChoice(preset, words)
