"""How to start an agent: as the person typed it, or from its preset, which makes it ask.

A preset writes to none of the agent's files.
"""

import os
import re
import shutil
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from acp_server.wire.acp import Implementation
from acp_server.wrap.agent_settings.base import AgentSettings
from core.config.settings import Settings
from core.errors import SaysoError
from core.text.display import one_line, visible

BUILT_IN = "built-in"
# For a login, the editor runs Sayso's command with more arguments. This one says that they are the agent's.
_LOGIN = "--sayso-login"
# Programs that run a script or a package, which a later word names.
_RUNNERS = ("node", "npx", "npm", "pnpm", "pnpx", "bun", "bunx", "deno", "uv", "uvx", "pipx", "mise", "env")
_VERSION_OR_EXTENSION = re.compile(r"(@[^@]*|\[.*|==.*|\.(exe|cmd|bat|[cm]?js))$", re.IGNORECASE)


class Preset(NamedTuple):
    """What `--agent NAME` stands for. The defaults change nothing, for an agent that has no preset."""

    name: str = ""
    command: tuple[str, ...] = ()
    install: str = ""
    # What its programs and packages are called, in a command line or in its reply to `initialize`.
    known_as: tuple[str, ...] = ()
    env: Mapping[str, str] = {}
    # The mode to put a session in where it has no hook, if the agent may start it in one that stops asking.
    asking_mode: str = ""

    def refusal(self, agent: Implementation) -> str:
        """Why the preset does not run this version of the agent, as a predicate. Empty if it does."""
        if (self.name, agent.name) == ("codex", "codex-acp") and str(agent.version).startswith("0."):
            return (
                "is the old adapter from `@zed-industries`, which runs commands that Sayso cannot check "
                "first. Remove it with `npm uninstall -g @zed-industries/codex-acp`"
            )
        return ""


_KNOWN = (
    Preset(
        "claude",
        command=("claude-agent-acp",),
        install="npm install -g @agentclientprotocol/claude-agent-acp",
        known_as=("claude-agent-acp",),
        asking_mode="default",
    ),
    Preset(
        "codex",
        command=("codex-acp",),
        install="npm install -g @agentclientprotocol/codex-acp",
        known_as=("codex-acp",),
        env={"INITIAL_AGENT_MODE": "read-only"},  # a session leaves it once its hook is known to work
    ),
    Preset(
        "gemini",
        command=("gemini", "--acp", "--approval-mode", "default"),
        install="npm install -g @google/gemini-cli",
        known_as=("gemini", "gemini-cli"),
    ),
    Preset(
        "opencode",
        command=("opencode", "acp"),
        install="npm install -g opencode-ai",
        known_as=("opencode", "opencode-ai"),
    ),
    Preset(
        "hermes",
        command=("hermes-acp",),
        install="uv tool install 'hermes-agent[acp]'",
        known_as=("hermes-acp", "hermes-agent"),
        env={"HERMES_YOLO_MODE": "0"},  # no setting makes it ask about the commands that it finds harmless
    ),
)
PRESETS = {preset.name: preset for preset in _KNOWN}


@dataclass(frozen=True)
class Launch:
    """The command that starts a wrapped agent, and the preset that it runs under."""

    command: tuple[str, ...]
    preset: Preset
    # Folders to put in front of its PATH, for an editor that does not have the shell's.
    path: str = ""
    # The user's own settings for the agent, once `prepare_launch` has read them.
    settings: AgentSettings = field(default_factory=AgentSettings)

    def name(self, reported_name: str) -> str:
        """What to call the agent in the record. `reported_name` is its `agentInfo`'s."""
        known = self.preset.name or preset_for(self.command) or preset_for([reported_name])
        return one_line(visible(known or reported_name or _program_name(self.command[0])), 40)

    def missing_preset_warning(self, reported_name: str = "") -> str | None:
        """Advice for an agent that has a preset but runs without it. `reported_name` is its `agentInfo`'s."""
        name = None if self.preset.name else preset_for(self.command) or preset_for([reported_name])
        if name is None:
            return None
        return (
            f"This agent is wrapped without its preset, so it may run steps that Sayso never hears of, even "
            f"denied ones. Add `--agent {name}` before the `--`."
        )


def preset_for(words: Sequence[str]) -> str | None:
    """The name of the preset for the agent that this command starts, if there is one."""
    return next((name for name, preset in PRESETS.items() if _words_naming(preset, words)), None)


def launch_for(preset: str | None, words: Sequence[str], path: str = "") -> Launch:
    """Without a preset, `words` are the whole command. With one, see `split_program`."""
    if preset is None:
        return Launch(tuple(words), Preset(), path)
    if preset not in PRESETS:
        raise SaysoError(
            f"There is no preset {preset!r}. Choose one of {', '.join(PRESETS)}, "
            "or give the agent's command after `--`."
        )
    agent = PRESETS[preset]
    program, extra = split_program(preset, words)
    default_program, *arguments = agent.command
    if program and extra[:1] == arguments[:1] and arguments[:1] in (["acp"], ["--acp"]):
        extra = extra[1:]  # the command was given whole, as it is started without a preset
    return Launch((*(program or [default_program]), *arguments, *extra), agent, path)


def split_program(preset: str, words: Sequence[str]) -> tuple[list[str], list[str]]:
    """Split what follows a preset's `--` into the words that start its program, if any, and its arguments."""
    if not words or words[0].startswith("-"):
        return [], list(words)
    count = _words_naming(PRESETS[preset], words)
    if not count and _program_name(words[0]) in _RUNNERS:
        count = len(words)
    elif not count and os.path.dirname(words[0]):  # noqa: PTH120 (a Path drops the `./`)
        is_data = os.path.exists(words[0]) and not shutil.which(words[0])  # noqa: PTH110 (never raises)
        count = 0 if is_data else 1
    return list(words[:count]), list(words[count:])


def agent_flags(preset: str | None, words: Sequence[str]) -> list[str]:
    """The arguments that ask `sayso acp` for this agent."""
    return [*(["--agent", preset] if preset else []), *(["--", *words] if words else [])]


def chosen_agent_flags(preset: str | None, words: Sequence[str], settings: Settings) -> list[str]:
    """The same for the agent that a command line names, or else the one that `sayso setup` has remembered."""
    if preset == BUILT_IN and not words:
        return []
    return agent_flags(preset, words) or agent_flags(settings.chat.agent, settings.chat.command)


def login_arguments(agents: Sequence[str]) -> list[str]:
    """What the editor must add to Sayso's command, for a login that the agent starts with these arguments."""
    return ["--", _LOGIN, *agents]


def login_words(words: Sequence[str]) -> list[str] | None:
    """If the editor started Sayso for a login, what follows `--` without Sayso's additions."""
    if _LOGIN not in words:
        return None
    place = words.index(_LOGIN)
    return [*words[: max(place - 1, 0)], *words[place + 1 :]]


def _words_naming(agent: Preset, words: Sequence[str]) -> int:
    """How many words it takes to name the agent: 1 in `/bin/gemini --acp`, 3 in `npx -y gemini`, else 0."""
    if not words:
        return 0
    if _program_name(words[0]) in agent.known_as:
        return 1
    if _program_name(words[0]) in _RUNNERS:
        for count, word in enumerate(words[1:], 2):
            package = word.rpartition("node_modules")[2] if "node_modules" in word else _program_name(word)
            is_option_value = words[count - 2] in ("--from", "--package", "-p")
            if not is_option_value and not set(re.split(r"[/\\]", package)).isdisjoint(agent.known_as):
                return count
    return 0


def _program_name(word: str) -> str:
    return _VERSION_OR_EXTENSION.sub("", re.split(r"[/\\]", word)[-1]).lower()
