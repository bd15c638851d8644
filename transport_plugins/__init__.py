"""Everything that a transport needs, in one import. docs/plugins.md is the guide.

A plugin defines `create(settings)`, which returns its transport:

    async def ask(self, prompt: Prompt) -> Answer | None
    async def settled(self, prompt: Prompt, outcome: Outcome) -> None    # optional
    async def listen(self, host: Host) -> None                           # optional
"""

from core.gate.inbox import Receipt
from core.prompts import Answer, Choice, Outcome, Prompt, Question, Value
from transport_plugins.api import Host, TransportError, UnavailableError
from transport_plugins.typed import interpret

__all__ = [
    "Answer",
    "Choice",
    "Host",
    "Outcome",
    "Prompt",
    "Question",
    "Receipt",
    "TransportError",
    "UnavailableError",
    "Value",
    "interpret",
]
