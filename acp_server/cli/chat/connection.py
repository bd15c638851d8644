"""Starts `sayso acp` and holds one session with it."""

import sys
import tempfile
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager
from typing import TypeVar

import anyio

from acp_server.detached.methods import WAIT
from acp_server.wire.acp import (
    PROTOCOL_VERSION,
    Implementation,
    Initialize,
    InSession,
    Message,
    TextBlock,
)
from acp_server.wire.agent_methods import ListSessions, LoadSession, NewSession, PromptRequest, SetMode
from acp_server.wire.received import (
    TAKES_FORMS,
    Capabilities,
    Initialized,
    SavedSession,
    SavedSessions,
    TurnEnd,
)
from core import __version__
from core.errors import SaysoError
from core.jsonrpc.frames import parse
from core.jsonrpc.peer import ConnectionClosedError, Handler, Peer
from core.logs import ignore_broken_pipes
from core.tasks import task_group
from core.text.display import visible
from core.text.redaction import redacted_end

Result = TypeVar("Result")

_HANDSHAKE_SECONDS = 90
_EXIT_SECONDS = 5


def server_command(*arguments: str) -> list[str]:
    return [sys.executable, "-P", "-m", "acp_server", "acp", *arguments]


class Connection:
    """The client's end of one ACP session."""

    def __init__(self, peer: Peer) -> None:
        self._peer = peer
        self._capabilities = Capabilities()
        self.session_id = ""
        self.agent_name = ""

    async def initialize(self) -> None:
        client = Implementation("sayso-chat", version=__version__)
        hello = Initialize(PROTOCOL_VERSION, TAKES_FORMS, client)
        initialized = await self._call_briefly("initialize", hello, Initialized)
        agent = initialized.agent_info or Implementation()
        self.agent_name = agent.title or agent.name or "the agent"
        self._capabilities = initialized.agent_capabilities or Capabilities()

    async def new_session(self, cwd: str) -> None:
        self.session_id = (await self._call_briefly("session/new", NewSession(cwd, ()), InSession)).session_id

    async def load_session(self, session_id: str, cwd: str) -> None:
        if not self._capabilities.load_session:
            raise SaysoError(f"{self.agent_name} cannot take up an earlier session.")
        await self.attach(session_id, cwd)

    async def attach(self, session_id: str, cwd: str = "") -> None:
        """Load a session, as a detached one allows whatever its agent can do."""
        self.session_id = session_id
        await self._call_briefly("session/load", LoadSession(cwd, (), session_id=session_id), Message)

    async def wait(self) -> TurnEnd:
        """Wait for the end of a detached session's latest turn."""
        return await self._call(WAIT, InSession(self.session_id), TurnEnd)

    async def saved_sessions(self, cwd: str) -> AsyncIterator[SavedSession]:
        """The sessions in a folder, newest first."""
        if "list" not in (self._capabilities.session_capabilities or {}):
            return
        params: ListSessions | None = ListSessions(cwd)
        while params:
            page = await self._call_briefly("session/list", params, SavedSessions)
            for session in page.sessions:
                yield session
            params = ListSessions(cwd, page.next_cursor) if page.next_cursor else None

    async def set_mode(self, mode: str) -> None:
        await self._peer.request("session/set_mode", SetMode(self.session_id, mode))

    async def prompt(self, text: str) -> TurnEnd:
        return await self._call("session/prompt", PromptRequest(self.session_id, [TextBlock(text)]), TurnEnd)

    def close(self) -> None:
        self._peer.close()

    def cancel(self) -> None:
        self._peer.notify("session/cancel", InSession(self.session_id))

    async def _call_briefly(self, method: str, params: Message, result: type[Result]) -> Result:
        with anyio.move_on_after(_HANDSHAKE_SECONDS):
            return await self._call(method, params, result)
        raise SaysoError(f"The server did not answer `{method}` within {_HANDSHAKE_SECONDS} seconds.")

    async def _call(self, method: str, params: Message, result: type[Result]) -> Result:
        return parse(await self._peer.request(method, params), result)


@asynccontextmanager
async def open_connection(
    command: Sequence[str], handler: Handler, cwd: str, env: Mapping[str, str] | None = None
) -> AsyncIterator[Connection]:
    """Start a server and initialize it. Raises SaysoError, with its stderr, if the server exits."""
    ignore_broken_pipes()
    with tempfile.TemporaryFile() as stderr:
        try:
            # In a session of its own, so that Ctrl-C reaches only the client.
            process = await anyio.open_process(
                command, stderr=stderr, cwd=cwd, env=env, start_new_session=True
            )
        except OSError as error:
            raise SaysoError(f"Cannot start {command[0]}: {error.strerror}.") from error
        assert process.stdin
        assert process.stdout
        peer = Peer(process.stdout, process.stdin)
        try:
            async with task_group() as serving:
                serving.start_soon(peer.serve, handler)
                connection = Connection(peer)
                await connection.initialize()
                yield connection
                peer.close()
        except ConnectionClosedError as error:
            stderr.seek(0)
            stderr_tail = visible(redacted_end(stderr.read().decode(errors="replace").strip(), 1000))
            raise SaysoError(
                f"The server exited. {stderr_tail or 'Run `sayso doctor` to see why.'}"
            ) from error
        finally:
            with anyio.move_on_after(_EXIT_SECONDS, shield=True):
                await process.stdin.aclose()
                await process.aclose()
