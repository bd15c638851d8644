"""What the wire formats have in common."""

from typing import Protocol

import msgspec
from msgspec import Struct

from core.models.messages import Reply, ToolCall


class Delta(Struct, gc=False):
    """A piece of a reply. A piece of a call has neither text nor thought."""

    text: str = ""
    thought: str = ""


class Draft(Protocol):
    """A reply while it arrives."""

    def read(self, data: str) -> Delta | None:
        """Take in one event. None if it held nothing of the reply. Raises ModelError or DecodeError."""

    def finish(self) -> Reply | None:
        """None if the reply is not whole. Raises ModelError."""


def arguments_of(call: ToolCall) -> str:
    """A JSON object, always: servers refuse a history that holds broken arguments, even their own."""
    try:
        msgspec.json.decode(call.arguments, type=dict[str, msgspec.Raw])
    except (msgspec.DecodeError, RecursionError):
        return "{}"
    return call.arguments
