"""Sayso's slash commands, beside the agent's own."""

import os
from contextlib import suppress

from msgspec import Raw

from acp_server.wire.acp import Json, Message, text_block
from acp_server.wire.frames import RpcError, parse
from acp_server.wrap.calls import Call
from acp_server.wrap.consent import Consent, Questions
from acp_server.wrap.desk import SharedDesk
from acp_server.wrap.loose import text_at
from acp_server.wrap.turns import Turns
from core.gate.describe import describe
from core.prompts import format_value
from core.text import code_block

_COMMANDS = {
    "retry": "Ask again about the last thing that expired",
    "approvals": "Show Sayso's settings in force and recent decisions",
}
_LONGEST_COMMAND_BYTES = 1000


class PromptRequest(Message, frozen=True):
    """The blocks stay raw: they can be large, and are the agent's to read."""

    session_id: str
    prompt: list[Raw]

    @property
    def opening(self) -> str:
        """The text of the first block, if it is short enough to be a command."""
        with suppress(RpcError, IndexError):
            if len(self.prompt[0]) < _LONGEST_COMMAND_BYTES:
                return text_at(parse(self.prompt[0], Json), "text").strip()
        return ""


def with_ours(commands: list[object]) -> list[object]:
    theirs = [command for command in commands if text_at(command, "name") not in _COMMANDS]
    return [*theirs, *({"name": name, "description": text} for name, text in _COMMANDS.items())]


async def retry(desk: SharedDesk, consent: Consent, turns: Turns) -> list[Json] | None:
    """Ask the person again. The agent's request is long closed, so a yes becomes a message to the agent."""
    if consent.last_expired is None:
        desk.updates.note("Nothing has expired in this session, so there is nothing to retry.")
        return None
    subject, expired = consent.last_expired
    call = Call(f"retry_{os.urandom(6).hex()}", expired.fields)
    with turns.waiting(call):
        outcome = await consent.ask(subject, call)
        if outcome.status == "deferred" and isinstance(subject, Questions):
            desk.updates.note(f"{subject.as_text(len(outcome.values))}\n\nReply here with your answer.")
        if outcome.status not in ("approved", "answered"):
            return None
        consent.in_advance = subject, outcome
        desk.cards.close_drawn()
        if isinstance(subject, Questions):
            pairs = zip(subject.asked, outcome.values, strict=True)
            answers = "\n\n".join(
                f"{q.question}\nAnswer: {format_value(v) or '(left blank)'}" for q, v in pairs
            )
            news = f"I have now answered. If you need this through a tool, call it again.\n\n{answers}"
        else:
            shown = describe(subject)
            news = (
                f"I have now approved it. Do exactly this again:\n\n{code_block(shown.detail, shown.syntax)}"
            )
        return [text_block(f"Your last request expired because I was away; I did not refuse it. {news}")]
    return None
