"""The stream of events that keeps one open page current. It is what makes that page count as watching."""

import time
from collections.abc import AsyncIterator, Callable

import anyio
import msgspec
from starlette.responses import StreamingResponse
from starlette.types import Receive, Scope, Send

from acp_server.web import views
from core.gate.inbox import Inbox
from core.prompts import Prompt
from core.store.database import StoreError
from core.store.state import State

_POLL_SECONDS = 0.2
# The page takes a much longer silence for a dead connection.
_HEARTBEAT_SECONDS = 10
# A reload must not look as if everybody had left, which would end the prompts that only the inbox has.
_LINGER_SECONDS = 2


class InboxEventStream(StreamingResponse):
    def __init__(self, state: State, inbox: Inbox, stopping: Callable[[], bool]) -> None:
        super().__init__(self._events(), media_type="text/event-stream", headers={"X-Accel-Buffering": "no"})
        self._state = state
        self._inbox = inbox
        self._stopping = stopping

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        with self._inbox.watching():
            await super().__call__(scope, receive, send)
            if not self._stopping():
                await anyio.sleep(_LINGER_SECONDS)

    async def _events(self) -> AsyncIterator[bytes]:
        shown: list[Prompt] = []
        version, heartbeat_at = None, 0.0
        try:
            while not self._stopping():
                # The version is read first, so that a change in between is seen on the next round.
                latest, pending = self._version(), await self._inbox.pending()
                if pending != shown or not heartbeat_at:
                    yield _event("pending", self._change(shown, pending))
                if pending != shown or latest != version:
                    yield _event("history", {})
                if time.monotonic() >= heartbeat_at:
                    yield _event("heartbeat", {})
                    heartbeat_at = time.monotonic() + _HEARTBEAT_SECONDS
                shown, version = pending, latest
                await anyio.sleep(_POLL_SECONDS)
        except StoreError as error:
            yield _event("problem", {"message": str(error)})

    def _version(self) -> list[int]:
        """Changes whenever another process writes."""
        return [row[0] for row in self._state.database.read("PRAGMA data_version")]

    def _change(self, before: list[Prompt], pending: list[Prompt]) -> dict[str, object]:
        return {
            "cards": [{"id": prompt.id, "html": views.card(prompt)} for prompt in pending],
            "ended": {prompt.id: self._ending(prompt) for prompt in before if prompt not in pending},
        }

    def _ending(self, prompt: Prompt) -> str:
        record = self._state.ledger.get(prompt.id)
        if record and (outcome := record.to_outcome()):
            return outcome.summary
        # The deadline closes a prompt a moment before its owner writes that down.
        return "Expired" if time.time() >= prompt.expires_at else "No longer waiting"


def _event(name: str, data: dict[str, object]) -> bytes:
    """Each has the time, because the countdowns must follow this machine's clock and not a phone's."""
    return b"event: %s\ndata: %s\n\n" % (name.encode(), msgspec.json.encode(data | {"now": time.time()}))
