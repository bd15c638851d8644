"""How to start an agent: as the person typed it, or from presets.toml with its settings turned to ask."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import msgspec

from core.errors import SaysoError

_FOLDER = Path(__file__).parent


class Launch(msgspec.Struct, frozen=True):
    command: tuple[str, ...]
    # The command that installs it.
    install: str = ""
    env: dict[str, str] = {}
    # Laid over the `_meta` of each request that opens a session.
    session_meta: dict[str, Any] = {}
    # The mode to put a new session in, if the agent starts it in one that stops asking.
    asking_mode: str = ""


def presets() -> dict[str, Launch]:
    return msgspec.toml.decode((_FOLDER / "presets.toml").read_bytes(), type=dict[str, Launch])


def launch_for(preset: str | None, words: Sequence[str]) -> Launch:
    """After a preset, `words` are more arguments. Otherwise they are the whole command."""
    if preset is None:
        return Launch(tuple(words))
    known = presets()
    if preset not in known:
        raise SaysoError(
            f"There is no preset {preset!r}. Choose one of {', '.join(known)}, "
            "or give the agent's command after `--`."
        )
    command = (word.replace("{presets}", str(_FOLDER)) for word in known[preset].command)
    return msgspec.structs.replace(known[preset], command=(*command, *words))


def agent_flags(preset: str | None, words: Sequence[str]) -> list[str]:
    """What asks `sayso acp` for this agent."""
    return [*(["--agent", preset] if preset else []), *(["--", *words] if words else [])]
