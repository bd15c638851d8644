"""What the relay changes in `initialize`, and the way back in for terminal authentication."""

from collections.abc import Sequence

from acp_server.wire.acp import PROTOCOL_VERSION, Json
from acp_server.wrap.json_access import list_at, merged, text_at

# For a login, the editor runs Sayso's command with more arguments. This one says that they are the agent's.
_LOGIN = "--sayso-login"


def initialize_params(from_editor: Json) -> Json:
    """The editor's params, for the agent. Forms are always offered, since Sayso can show them as cards."""
    ours = {"protocolVersion": PROTOCOL_VERSION, "clientCapabilities": {"elicitation": {"form": {}}}}
    params: Json = merged(from_editor, ours)
    return params


def initialize_result(from_agent: Json) -> Json:
    """The agent's result, for the editor, with terminal logins routed back through Sayso."""
    methods = [
        method | {"args": ["--", _LOGIN, *list_at(method, "args")]}
        if text_at(method, "type") == "terminal"
        else method
        for method in list_at(from_agent, "authMethods")
    ]
    return from_agent | {"authMethods": methods} if methods else from_agent


def login_words(words: Sequence[str]) -> list[str] | None:
    """If the editor started Sayso for a login, what follows `--` without Sayso's additions."""
    if _LOGIN not in words:
        return None
    place = words.index(_LOGIN)
    return [*words[: max(place - 1, 0)], *words[place + 1 :]]
