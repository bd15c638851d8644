"""The stream of events that keeps one open page current. It is what makes that page count as watching."""

import time
from collections.abc import Awaitable, Callable

import anyio
import msgspec
from starlette.responses import StreamingResponse
from starlette.types import Receive, Scope, Send

from acp_server.web import views
from core.gate.inbox import Inbox
from core.store.database import StoreError
from core.store.state import State
from core.tasks import task_group

_POLL_SECONDS = 0.2
# The page takes a much longer silence for a dead connection.
_HEARTBEAT_SECONDS = 10
# A reload must not look as if everybody had left, which would end the prompts that only the inbox has.
_LINGER_SECONDS = 2

_Emit = Callable[..., Awaitable[None]]


class InboxEventStream(StreamingResponse):
    """Server-sent events for one open page."""

    def __init__(self, state: State, inbox: Inbox, stopping: Callable[[], bool]) -> None:
        super().__init__((), media_type="text/event-stream", headers={"X-Accel-Buffering": "no"})
        self._state = state
        self._inbox = inbox
        self._stopping = stopping

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        with self._inbox.watching():
            await super().__call__(scope, receive, send)
            if not self._stopping():
                await anyio.sleep(_LINGER_SECONDS)

    async def stream_response(self, send: Send) -> None:
        async def emit(name: str, **data: object) -> None:
            await send({"type": "http.response.body", "body": _event(name, data), "more_body": True})

        await send({"type": "http.response.start", "status": self.status_code, "headers": self.raw_headers})
        try:
            async with task_group() as tasks:
                tasks.start_soon(self._follow_inbox, emit)
                await self._follow_history(emit)
                tasks.cancel_scope.cancel()
        except StoreError as error:
            await emit("problem", message=str(error))
        await send({"type": "http.response.body", "body": b""})

    async def _follow_inbox(self, emit: _Emit) -> None:
        async for event in self._inbox.events():
            cards = [{"id": prompt.id, "html": views.card(prompt)} for prompt in event.pending]
            await emit("pending", cards=cards, ended={p.id: outcome.summary for p, outcome in event.ended})
            await emit("history")

    async def _follow_history(self, emit: _Emit) -> None:
        """Report other processes' writes, and keep the connection alive, until the server stops."""
        seen, heartbeat_at = None, 0.0
        while not self._stopping():
            await anyio.sleep(_POLL_SECONDS)
            if (version := [row[0] for row in self._state.database.read("PRAGMA data_version")]) != seen:
                seen = version
                await emit("history")
            if time.monotonic() >= heartbeat_at:
                heartbeat_at = time.monotonic() + _HEARTBEAT_SECONDS
                await emit("heartbeat")


def _event(name: str, data: dict[str, object]) -> bytes:
    """Each has the time, because the countdowns must follow this machine's clock and not a phone's."""
    return b"event: %s\ndata: %s\n\n" % (name.encode(), msgspec.json.encode(data | {"now": time.time()}))
