"""The client on the other end: what it offers, and what it is known to do whatever it offers."""

from typing import NamedTuple

import anyio

from acp_server.wire.acp import Initialize, Json
from core.jsonrpc.peer import Peer


class Quirks(NamedTuple):
    """How a client is known to behave. The defaults are the safe guesses for an unknown one."""

    # It shows a tool call's content while asking. The others show only the title.
    shows_content: bool = False
    # It redraws that content on an update, which gives a countdown.
    redraws_content: bool = False
    # It reads a title as Markdown and clips it, unless the call's kind is `execute`.
    garbles_titles: bool = False
    # A code block scrolls sideways, so the end of a long line is out of sight.
    clips_code: bool = False
    # Two options of one kind stay two. If not, a pick of either comes back as the last.
    tells_options_apart: bool = True
    # A second request leaves the first one open.
    holds_two_prompts: bool = True
    # It draws a form from its schema, and so can show a wrapped agent's own.
    draws_any_form: bool = True
    # It keeps a terminal's arguments apart, and does not join them into a shell line.
    quotes_arguments: bool = True
    # It shows a turn that it did not start, as it happens.
    shows_other_turns: bool = False
    # It may drop an update that closely follows the reply to `session/new`.
    drops_early_updates: bool = False


# By `clientInfo.name`. Sayso's own clients count down by themselves, from `_meta.sayso`.
_QUIRKS = {
    "zed": Quirks(
        shows_content=True,
        redraws_content=True,
        garbles_titles=True,
        clips_code=True,
        shows_other_turns=True,
        drops_early_updates=True,
    ),
    "vscode-acp-client": Quirks(holds_two_prompts=False, quotes_arguments=False),
    "codecompanion.nvim": Quirks(tells_options_apart=False),
    "sayso-chat": Quirks(shows_content=True, draws_any_form=False, shows_other_turns=True),
    "sayso-vscode": Quirks(shows_content=True, shows_other_turns=True),
}


class Client:
    """The editor on the other end of the connection, as it described itself in `initialize`."""

    def __init__(self, peer: Peer, hello: Initialize) -> None:
        self.peer = peer
        self.name = hello.client_info.name if hello.client_info else ""
        self.quirks = _QUIRKS.get(self.name.lower(), Quirks())
        # Shared by all sessions, where the client cannot hold two prompts.
        self.prompt_queue = None if self.quirks.holds_two_prompts else anyio.Lock()
        self._capabilities: Json = hello.client_capabilities or {}

    def offers(self, *path: str) -> bool:
        """Whether a capability is there, as `true` or as an object: `offers("elicitation", "form")`."""
        found: object = self._capabilities
        for key in path:
            found = found.get(key) if isinstance(found, dict) else None
        return found is True or isinstance(found, dict)
