"""Everything that a transport needs, in one import. docs/guides/plugins.md is the guide.

A plugin defines `create(settings)`, which returns its transport. `Transport` describes the life cycle.
"""

from core.gate.inbox import Receipt
from core.prompts import Answer, Choice, Notice, Outcome, Prompt, Question, Value
from core.store.live import LiveSession
from transport_plugins.api import Host, Transport, TransportError, UnavailableError
from transport_plugins.typed import interpret

__all__ = [
    "Answer",
    "Choice",
    "Host",
    "LiveSession",
    "Notice",
    "Outcome",
    "Prompt",
    "Question",
    "Receipt",
    "Transport",
    "TransportError",
    "UnavailableError",
    "Value",
    "interpret",
]
