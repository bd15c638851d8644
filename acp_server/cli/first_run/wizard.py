"""`sayso setup`: choose what to run, try it, and add Sayso to an editor."""

import os
import re
import shlex
from collections.abc import Awaitable, Callable, Sequence
from functools import partial
from typing import NamedTuple

import anyio

from acp_server.cli.chat.connection import server_command
from acp_server.cli.dialogs import ask, choose
from acp_server.cli.first_run.editor_setup import install
from acp_server.cli.first_run.trials import try_handshake, try_model
from acp_server.install.editors import EDITORS
from acp_server.wrap.presets import agent_flags, presets
from core.config.editing import set_values
from core.config.home import Home
from core.config.settings import ModelSettings, Provider
from core.errors import SaysoError
from core.text import visible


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
    """Ask for a model, try it and save it. `usual_variable` is given for the provider's own server."""
    while True:
        base_url = "" if usual_variable else ask("The server's address", "http://localhost:11434/v1")
        name, variable = ask("The model's name"), _ask_key_variable(usual_variable)
        if _works_or_is_kept(partial(try_model, ModelSettings(provider, name, base_url, variable))):
            break
    path = Home.find().config_file
    chosen = {"provider": provider, "name": name, "base_url": base_url, "api_key_env": variable}
    warnings = set_values(path, {f"model.{key}": value for key, value in chosen.items()})
    print(*warnings, f"Saved in {path}.", sep="\n")
    if variable:
        print(f"The key itself is not saved, so your editor needs ${variable} in its environment.")
    return AgentChoice()


def _ask_key_variable(usual: str | None) -> str:
    question = f"The name of the environment variable with the key{'' if usual else ' (Enter for none)'}"
    while not re.fullmatch(r"([A-Z_][A-Z0-9_]*)?", variable := ask(question, usual or "").lstrip("$")):
        print("Give the variable's name, such as MY_API_KEY, and not the key.")
    if variable and not os.environ.get(variable):
        print(f"${variable} is not set in this terminal.")
    return variable


def _set_up_agent() -> AgentChoice:
    known = {name: name for name in presets()}
    while True:
        preset = choose("Which agent?", {**known, "Another": None})
        try:
            words = [] if preset else shlex.split(ask("The command that starts it in ACP mode"))
        except ValueError as error:
            print(f"That cannot be read as a command: {error}.")
            continue
        if _works_or_is_kept(partial(try_handshake, server_command(*agent_flags(preset, words)))):
            return AgentChoice(preset, words)


def _works_or_is_kept(trial: Callable[[], Awaitable[object]]) -> bool:
    print("Trying it...", flush=True)
    try:
        anyio.run(trial)
    except SaysoError as error:
        return choose(
            f"That did not work. {visible(str(error))}", {"Change it": False, "Keep it anyway": True}
        )
    print("It works.")
    return True
