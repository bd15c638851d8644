"""What the person has picked for one session, which is saved with it and laid over the config."""

import re
from collections.abc import Iterable, Mapping
from typing import get_args

from msgspec.structs import replace

from core.config.hosts import parse_destination
from core.config.settings import ReasoningEffort, SessionMode, Settings

# The option that holds the command which `/until` named.
CHECK = "check"
# The option that holds the hosts and ports which `/allow` named, with a space between them.
ALLOWED = "allow"
# The option that holds the arguments of `sayso acp` that name a detached session's agent, as JSON.
AGENT_FLAGS = "agent_flags"
MODES: tuple[SessionMode, ...] = get_args(SessionMode)
EFFORTS: tuple[ReasoningEffort, ...] = get_args(ReasoningEffort)


def mode_named(name: object) -> SessionMode | None:
    return next((mode for mode in MODES if mode == name), None)


def check_named(text: str) -> str | None:
    """The command that the person named as the check, or None if they turned it off."""
    if code := re.fullmatch("`([^`]+)`", text):  # a shell would run the command's output
        return code[1]
    return None if text.lower() == "off" else text


def with_picks(picked: Mapping[str, str], settings: Settings) -> Settings:
    """The settings with what was picked: the model, the effort, the approval timeout, hosts and ports."""
    if (name := picked.get("model")) in settings.model.alternatives:
        settings = replace(settings, model=replace(settings.model, name=name))
    for effort in EFFORTS:
        if effort == picked.get("reasoning_effort"):
            settings = replace(settings, model=replace(settings.model, reasoning_effort=effort))
    if seconds := picked.get("approval_timeout"):
        settings = replace(settings, approvals=replace(settings.approvals, timeout=float(seconds)))
    if allowed := picked.get(ALLOWED, "").split():
        hosts = (*settings.sandbox.hosts, *(each for each in allowed if not each.isdigit()))
        ports = (*settings.sandbox.ports, *filter(str.isdigit, allowed))
        settings = replace(settings, sandbox=replace(settings.sandbox, hosts=hosts, ports=ports))
    return settings


def with_allowed(picked: Mapping[str, str], typed: Iterable[str]) -> str:
    """The value of the option ALLOWED, with more hosts and ports. Raises ConfigError if one is neither."""
    return " ".join(dict.fromkeys([*picked.get(ALLOWED, "").split(), *map(parse_destination, typed)]))
