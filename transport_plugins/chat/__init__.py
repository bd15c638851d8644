"""What every chat service needs: the text and buttons of a message, and what a click or a reply means."""

from transport_plugins.chat.cards import (
    Button,
    Card,
    Limits,
    prompt_id_of,
    typing_payload_beside,
    utf16_length,
)
from transport_plugins.chat.transport import ChatTransport, Reaction

__all__ = [
    "Button",
    "Card",
    "ChatTransport",
    "Limits",
    "Reaction",
    "prompt_id_of",
    "typing_payload_beside",
    "utf16_length",
]
