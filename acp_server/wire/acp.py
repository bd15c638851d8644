"""The parts of ACP v1 messages that Sayso reads. Fields that it does not know are ignored."""

from typing import Any, Literal

from msgspec import Struct, field

PROTOCOL_VERSION = 1

Json = dict[str, Any]
StopReason = Literal["end_turn", "max_tokens", "max_turn_requests", "refusal", "cancelled"]


class Message(Struct, frozen=True, rename="camel"):
    """The base of all these types."""


class Implementation(Message, frozen=True):
    name: str = ""


class Initialize(Message, frozen=True):
    protocol_version: int
    client_capabilities: Json | None = None
    client_info: Implementation | None = None


class InSession(Message, frozen=True):
    session_id: str


class PermissionOutcome(Message, frozen=True):
    outcome: Literal["selected", "cancelled"]
    option_id: str = ""


class PermissionResponse(Message, frozen=True):
    outcome: PermissionOutcome
    meta: Json | None = field(default=None, name="_meta")


class ElicitationResponse(Message, frozen=True):
    action: Literal["accept", "decline", "cancel"]
    content: dict[str, str | list[str] | None] | None = None


def text_block(text: str) -> Json:
    return {"type": "text", "text": text}


def card_text(markdown: str) -> Json:
    """Text as the content of a tool call."""
    return {"type": "content", "content": text_block(markdown)}
