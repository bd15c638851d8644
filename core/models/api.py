"""The base class of the model APIs, and what their streams have in common."""

import re
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import Any, ClassVar

import msgspec

from core.config.settings import ModelSettings
from core.models.addresses import base_url
from core.models.connection import Connection, cannot_reach
from core.models.messages import Listener, ModelError, RejectedError, Reply, Request, ToolCall
from core.models.stream import Draft

# A block or an item of a message, in its API's own form.
Part = dict[str, Any]


class ModelApi(ABC):
    """One API that model servers speak: how to word a request, and how to read the reply."""

    # What follows the server's address.
    path: ClassVar[str]
    # Parts of a request that some servers refuse, each with the words that they refuse it in. A part that
    # was refused is left out from then on.
    optional_parts: ClassVar[Mapping[str, str]] = {}

    def __init__(self, connections: dict[str, Connection], settings: ModelSettings) -> None:
        """`connections` are the process's, by address. This adds its own when it first needs it."""
        self._connections = connections
        self.settings = settings

    async def complete(self, request: Request, listener: Listener | None = None) -> Reply:
        connection = self._connection_to(f"{base_url(self.settings)}/{self.path}")
        refused = connection.refused_parts[self.settings.name]
        while True:
            body, draft = self.body(request, refused), self.draft(request)
            try:
                return await connection.stream(body, self.settings, draft, listener)
            except RejectedError as error:
                named = (part for part, words in self.optional_parts.items() if re.search(words, str(error)))
                if not (part := next((part for part in named if part not in refused), None)):
                    raise
                refused.add(part)

    def _connection_to(self, url: str) -> Connection:
        if url not in self._connections:
            try:
                self._connections[url] = Connection(url)
            except ValueError as error:
                raise ModelError(cannot_reach(url, error)) from error
        return self._connections[url]

    @abstractmethod
    def body(self, request: Request, refused: Collection[str]) -> dict[str, Any]: ...

    @abstractmethod
    def draft(self, request: Request) -> Draft: ...


def arguments_of(call: ToolCall) -> str:
    """A call's arguments as a JSON object, always: servers refuse broken ones, even their own."""
    try:
        msgspec.json.decode(call.arguments, type=dict[str, msgspec.Raw])
    except (msgspec.DecodeError, RecursionError):
        return "{}"
    return call.arguments


def in_order(parts: Sequence[Part | None], calls: Iterable[Part]) -> Iterator[Part]:
    """The parts of a reply as they came. Each None stands for the next call."""
    left = iter(calls)
    return (part or next(left) for part in parts)


class CallIds:
    """Renames call ids that repeat, or that hold characters which a strict server refuses."""

    def __init__(self) -> None:
        self._used: set[str] = set()
        self._unanswered: list[str] = []

    def use(self, given: str) -> str:
        fits = given not in self._used and re.fullmatch(r"[\w-]{1,64}", given, re.ASCII)
        self._used.add(chosen := given if fits else f"renamed_{len(self._used)}")
        self._unanswered.append(chosen)
        return chosen

    def answer(self) -> str:
        """The id for the next result. Results come in the order of their calls."""
        return self._unanswered.pop(0)
