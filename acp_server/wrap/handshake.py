"""What the relay changes in `initialize`, and the way back in for terminal authentication."""

from collections.abc import Sequence

from acp_server.wire.acp import PROTOCOL_VERSION, Json
from acp_server.wrap.loose import list_at, overlaid, text_at

# For a login, the editor runs Sayso's command with more arguments. This one says that they are the agent's.
_LOGIN = "--sayso-login"


def hello_for_agent(hello: Json) -> Json:
    """Forms are always on offer: where the editor has none, they become cards or go to another transport."""
    ours = {"protocolVersion": PROTOCOL_VERSION, "clientCapabilities": {"elicitation": {"form": {}}}}
    merged: Json = overlaid(hello, ours)
    return merged


def welcome_for_editor(welcome: Json) -> Json:
    methods = [
        method | {"args": ["--", _LOGIN, *list_at(method, "args")]}
        if text_at(method, "type") == "terminal"
        else method
        for method in list_at(welcome, "authMethods")
    ]
    return welcome | {"authMethods": methods} if methods else welcome


def login_words(words: Sequence[str]) -> list[str] | None:
    """If the editor started Sayso for a login, what follows `--` without Sayso's additions."""
    if _LOGIN not in words:
        return None
    place = words.index(_LOGIN)
    return [*words[: max(place - 1, 0)], *words[place + 1 :]]
