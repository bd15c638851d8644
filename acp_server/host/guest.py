"""One client's connection to a detached session. It speaks ACP, whichever agent is at work."""

import os
import socket
import struct
import sys
from contextlib import suppress

import anyio
from anyio.abc import ByteSendStream, SocketStream, TaskStatus
from msgspec import Raw

from acp_server.detached.methods import END, HELLO, OPENING, PING, START, WAIT, Task
from acp_server.editor.client import Client
from acp_server.editor.session import EditorSession, prompt_result
from acp_server.host.host import Host
from acp_server.host.job import begin_job
from acp_server.serve.content import user_input
from acp_server.wire.acp import Initialize, Json, NoSessionError
from acp_server.wire.agent_methods import PromptRequest, PromptResult
from acp_server.wire.relayed import RelayedPrompt
from acp_server.wrap.json_access import text_at
from core import __version__
from core.away.sessions import AGENTS_MAY_NOT
from core.config.home import Home
from core.config.settings import is_in_folder
from core.errors import SaysoError
from core.jsonrpc.frames import INVALID_REQUEST, Notification, Request, RpcError, parse
from core.jsonrpc.peer import Peer, WithFollowUp
from core.processes.marks import started_by_agent
from core.session.session import Session
from core.session.turn import UserInput

# A client that takes no piece of this size in this time has stopped reading.
_PIECE_BYTES, _STALL_SECONDS = 64 * 1024, 30


async def serve_guest(
    host: Host,
    connection: socket.socket,
    *,
    is_starter: bool = False,
    task_status: TaskStatus[None] = anyio.TASK_STATUS_IGNORED,
) -> None:
    """Serve a client until it leaves. Whoever started this process has been checked already."""
    stream = await SocketStream.from_socket(connection)
    peer = Peer(stream, _Impatient(stream))
    guest = _Guest(host, peer)
    peer.on_close = guest.leave
    host.guests.add(peer)
    host.wake()
    task_status.started()
    try:
        async with stream:
            if not is_starter:
                guest.refusal = await anyio.to_thread.run_sync(_refusal, connection, host.runtime.state.home)
            await peer.serve(guest)
    finally:
        host.guests.remove(peer)
        host.wake()


class _Guest:
    """The `Handler` of one connection. What it does not know goes on to the server."""

    def __init__(self, host: Host, peer: Peer) -> None:
        self.refusal = ""
        self._host = host
        self._peer = peer
        self._version = "of another version"
        self._client: Client | None = None
        self._editor: EditorSession | None = None

    async def notification(self, notification: Notification) -> None:
        if notification.method == HELLO:
            self._version = text_at(parse(notification.params, Json), "version")
        elif notification.method == "session/cancel" and self._editor:
            self._editor.session.stop(keep_remote=True)

    async def request(self, request: Request) -> object:
        host, method = self._host, request.method
        if self.refusal:
            raise SaysoError(self.refusal)
        if method == PING:
            return {}
        if method == END:  # any version may ask for this
            host.end()
            return {}
        if method == "initialize":
            return await self._initialize(request.params)
        if self._client and not self._editor and method in OPENING:
            return await self._attach(self._client, method, parse(request.params, Json))
        if not (editor := self._editor) or method in (*OPENING, "session/fork"):
            raise RpcError(INVALID_REQUEST, "Send `initialize`, and then open this one session once.")
        if method == "session/prompt":
            return await editor.answer(_message(editor.session, request.params))
        if method == START:
            host.is_job = True
            return await begin_job(editor.session, parse(request.params, Task))
        if method == WAIT:
            if turn := host.last_turn:
                await turn.wait()
            return prompt_result(turn) if turn else PromptResult("end_turn")
        if method == "session/close":
            self.leave()
            if not editor.session.is_busy and host.guests == {self._peer}:
                host.end()
            return {}
        return await host.server.request(method, request.params)

    def leave(self) -> None:
        if self._editor:
            self._editor.detach()
        self._editor = None

    async def _initialize(self, params: Raw) -> Json:
        if self._version != __version__:
            raise SaysoError(
                f"This session runs in Sayso {__version__}, but this client is Sayso {self._version}. Let "
                "its turn finish, end it with `sayso close`, and open it again. After an upgrade, restart "
                "the editor too."
            )
        self._client = Client(self._peer, parse(params, Initialize))
        return await self._host.initialize(parse(params, Json))

    async def _attach(self, client: Client, method: str, params: Json) -> WithFollowUp:
        host, session_id = self._host, "" if method == "session/new" else text_at(params, "sessionId")
        if host.session and host.session.id != session_id:
            raise NoSessionError(session_id)
        session = host.session or await host.open(params, session_id)
        # From here to the reply nothing waits, so no event is missed or shown twice.
        # An editor refuses the files of a folder that it does not have open, such as a job's checkout.
        has_files = is_in_folder(session.gate.cwd, text_at(params, "cwd"))
        self._editor = editor = EditorSession(session, client, host.pickers, lends_files=has_files)
        if method == "session/load":
            for update in host.history:
                self._peer.notify("session/update", update)
            await editor.replay()
        else:
            editor.join()
        return editor.opened(
            {key: value for key, value in host.opened.items() if key != "sessionId" or not session_id}
        )


def _message(session: Session, params: Raw) -> UserInput:
    """The message in a `session/prompt`. For a wrapped agent, its blocks stay as they came."""
    if not session.journal.header.agent:
        return user_input(parse(params, PromptRequest).prompt)
    request = parse(params, RelayedPrompt)
    return UserInput(request.opening, content=request.prompt)


class _Impatient(ByteSendStream):
    """Fails once the client has stopped reading, which ends the connection."""

    def __init__(self, stream: ByteSendStream) -> None:
        self._stream = stream

    async def send(self, item: bytes) -> None:
        for start in range(0, len(item), _PIECE_BYTES):
            with anyio.fail_after(_STALL_SECONDS):
                await self._stream.send(item[start : start + _PIECE_BYTES])

    async def aclose(self) -> None:
        await self._stream.aclose()


def _refusal(connection: socket.socket, home: Home) -> str:
    """Why the process at the other end may not attach. Empty if it may."""
    import psutil

    with suppress(psutil.Error, OSError):
        if sys.platform == "linux":
            pid = struct.unpack("3i", connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12))[0]
        else:
            pid = connection.getsockopt(0, 2)  # macOS's SOL_LOCAL and LOCAL_PEERPID
        if pid and psutil.Process(pid).username() == psutil.Process(os.getpid()).username():
            return AGENTS_MAY_NOT if started_by_agent(home, pid) else ""
    return "Only the user who started this session can attach to it, and not from inside a container."
