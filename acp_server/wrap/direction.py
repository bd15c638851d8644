"""One direction of the relay. Frames keep their order and every field; only request ids change.

Each request is a `RelayedRequest` with a task of its own. While that task works on a reply, no later frame
is read, so nothing overtakes the reply.
"""

import codecs
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import cached_property

import anyio
from anyio.abc import TaskGroup, TaskStatus

from acp_server.wire.acp import Json
from core.jsonrpc import frames
from core.jsonrpc.frames import Fields, Notification, Request, RequestId, Response, RpcError
from core.jsonrpc.peer import CANCEL_REQUEST, Peer, guarded


class RelayedRequest:
    """A request on its way from one side to the other. Its handler forwards it, or answers it instead."""

    def __init__(self, direction: "RelayDirection", request: Request, line: bytes | bytearray) -> None:
        self.request = request
        # The other side's reply, once `forward` has returned it.
        self.reply: Reply | None = None
        # Frames that came after the reply wait for this. A handler that needs them sets it early.
        self.released = anyio.Event()
        # What else to do when the sender withdraws the request, and right after it has been answered.
        self.on_withdrawal: Callable[[], None] = lambda: None
        self.after_reply: Callable[[], None] = lambda: None
        # How long the other side has been silent while it owed the reply.
        self.silent_seconds = 0.0
        self._direction = direction
        self._fields = frames.split_fields(line)
        self._scope = anyio.CancelScope()
        self._sent_as: int | None = None
        self._replied = anyio.Event()
        self._reply: Reply | RpcError | None = None

    @cached_property
    def params(self) -> Json:
        return frames.parse(self.request.params, Json)

    @property
    def is_sent(self) -> bool:
        return self._sent_as is not None

    async def forward(self, params: object = None) -> "Reply":
        """Send it on, with other `params` if given. Raises RpcError if no reply can come."""
        direction = self._direction
        if direction.failure:
            raise direction.failure
        self._sent_as = sent_as = direction.target.new_id()
        changes = {"id": sent_as} if params is None else {"id": sent_as, "params": params}
        direction.target.outbox.add(frames.encode_fields(self._fields | changes))
        direction.awaited[sent_as] = self
        try:
            await self._replied.wait()
        finally:
            del direction.awaited[sent_as]
        if isinstance(self._reply, RpcError):
            raise self._reply
        assert self._reply
        self.reply = self._reply
        return self.reply

    def settle(self, reply: "Reply | RpcError") -> None:
        self._reply = self._reply or reply
        self._replied.set()

    def withdraw(self, notice: Fields, params: Json) -> None:
        """Act on `$/cancel_request`. Once the request has gone on, whether to stop is up to its target."""
        if self._sent_as is None:
            self._scope.cancel()
        elif self._reply is None:
            notice["params"] = params | {"requestId": self._sent_as}
            self._direction.target.outbox.add(frames.encode_fields(notice))
        self.on_withdrawal()

    async def run(
        self, handler: "Handler", task_status: TaskStatus[None] = anyio.TASK_STATUS_IGNORED
    ) -> None:
        direction, request = self._direction, self.request
        reply: object = RpcError(frames.REQUEST_CANCELLED, "Request cancelled")
        direction.open[request.id] = self
        task_status.started()
        try:
            with self._scope:
                reply = await guarded(handler(self), request.method)
        finally:
            direction.open.pop(request.id, None)
            direction.source.outbox.add(
                frames.encode_fields(reply.fields | {"id": self._fields["id"]})
                if isinstance(reply, Reply)
                else frames.encode_response(request.id, reply)
            )
            self.released.set()
        self.after_reply()


class Reply:
    """The other side's reply, which goes back as it came unless its result is replaced."""

    def __init__(self, response: Response, fields: Fields) -> None:
        self.fields = fields
        self._response = response

    @property
    def error(self) -> RpcError | None:
        return result if isinstance(result := self._response.result, RpcError) else None

    @cached_property
    def result(self) -> Json | None:
        """The result, or None if the reply is an error."""
        result = self._response.result
        return None if isinstance(result, RpcError) else frames.parse(result, Json)

    def with_result(self, result: Json) -> "Reply":
        return Reply(self._response, self.fields | {"result": result})


# Returns a `Reply`, or a result of Sayso's own.
Handler = Callable[[RelayedRequest], Awaitable[object]]


class RelayDirection:
    """Carries requests and notifications from `source` to `target`, and their replies back."""

    def __init__(self, source: Peer, target: Peer) -> None:
        self.source = source
        self.target = target
        # The requests in hand by the source's ids, and those that were sent on by the target's.
        self.open: dict[RequestId, RelayedRequest] = {}
        self.awaited: dict[RequestId, RelayedRequest] = {}
        self.failure: RpcError | None = None

    def pass_on(self, line: bytes | bytearray) -> None:
        self.target.outbox.add(as_frame(line))

    async def handle_request(
        self, request: Request, line: bytes | bytearray, handler: Handler, tasks: TaskGroup
    ) -> None:
        """Start a task for the request. `handler` runs up to its first wait before this returns."""
        await tasks.start(RelayedRequest(self, request, line).run, handler)

    def own_request(self, method: str, params: object) -> RelayedRequest:
        """A request of Sayso's own, to be sent with `forward`. No frame waits for its reply to be handled."""
        line = frames.encode_call(method, params, 0)
        request = frames.decode(line)
        assert isinstance(request, Request)
        relayed = RelayedRequest(self, request, line)
        relayed.released.set()
        return relayed

    async def handle_response(self, response: Response, line: bytes | bytearray) -> bool:
        """Give a response to the request that it answers. Returns False if that did not come this way."""
        if relayed := self.awaited.get(response.id):
            relayed.settle(Reply(response, frames.split_fields(line)))
            await relayed.released.wait()
        return relayed is not None

    def notify(self, notice: Notification, line: bytes | bytearray) -> None:
        """Pass a notification on. A `$/cancel_request` goes to its request, if that came this way."""
        if notice.method != CANCEL_REQUEST:
            self.pass_on(line)
            return
        with suppress(RpcError):
            params = frames.parse(notice.params, Json)
            request_id = params.get("requestId")
            if isinstance(request_id, RequestId) and (relayed := self.open.get(request_id)):
                relayed.withdraw(frames.split_fields(line), params)

    def fail_unreadable_reply(self, line: frames.Line, error: RpcError) -> bool:
        """If this unreadable line was a reply, fail the request that would wait for it for ever."""
        if relayed := self.awaited.get(frames.answered_id(line)):
            relayed.settle(RpcError(frames.INTERNAL_ERROR, f"The reply could not be passed on. {error}"))
        return relayed is not None

    def fail(self, error: RpcError) -> None:
        """Answer every request, now and later, with `error`, because the target has gone."""
        self.failure = error
        for relayed in self.awaited.values():
            relayed.settle(error)


def as_frame(line: bytes | bytearray) -> bytes:
    """A line that was read, ready to be written to the other side."""
    return b"".join((line.removeprefix(codecs.BOM_UTF8).rstrip(), b"\n"))
