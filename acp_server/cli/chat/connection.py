"""Starts `sayso acp` and holds one session with it."""

import os
import sys
import tempfile
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager

import anyio

from acp_server.wire.acp import PROTOCOL_VERSION, Json, text_block
from acp_server.wire.frames import parse
from acp_server.wire.peer import ConnectionClosedError, Handler, Peer
from core import __version__
from core.errors import SaysoError
from core.tasks import task_group

_HANDSHAKE_SECONDS = 90
_EXIT_SECONDS = 5


def server_command(*arguments: str) -> list[str]:
    return [sys.executable, "-P", "-m", "acp_server", "acp", *arguments]


class Connection:
    """The client's end of one ACP session."""

    def __init__(self, peer: Peer) -> None:
        self._peer = peer
        self._session: Json = {}
        self.agent_name = ""

    async def open_session(self, cwd: str) -> None:
        hello = {
            "protocolVersion": PROTOCOL_VERSION,
            "clientCapabilities": {"elicitation": {"form": {}}},
            "clientInfo": {"name": "sayso-chat", "version": __version__},
        }
        with anyio.move_on_after(_HANDSHAKE_SECONDS):
            agent = (await self._call("initialize", hello)).get("agentInfo") or {}
            self.agent_name = agent.get("title") or agent.get("name") or "the agent"
            created = await self._call("session/new", {"cwd": cwd, "mcpServers": []})
            self._session = {"sessionId": created["sessionId"]}
            return
        raise SaysoError(f"The server did not open a session within {_HANDSHAKE_SECONDS} seconds.")

    async def set_mode(self, mode: str) -> None:
        await self._call("session/set_mode", {**self._session, "modeId": mode})

    async def prompt(self, text: str) -> Json:
        return await self._call("session/prompt", {**self._session, "prompt": [text_block(text)]})

    def cancel(self) -> None:
        self._peer.notify("session/cancel", self._session)

    async def _call(self, method: str, params: Json) -> Json:
        return parse(await self._peer.request(method, params), Json)


@asynccontextmanager
async def open_connection(
    command: Sequence[str], handler: Handler, cwd: str, env: Mapping[str, str] | None = None
) -> AsyncIterator[Connection]:
    """Start a server and open a session. Raises SaysoError, with its stderr, if the server exits."""
    with tempfile.TemporaryFile() as stderr:
        try:
            # In a session of its own, so that Ctrl-C reaches only the client.
            process = await anyio.open_process(
                command, stderr=stderr, cwd=cwd, env={**os.environ, **(env or {})}, start_new_session=True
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
                await connection.open_session(cwd)
                yield connection
                peer.close()
        except ConnectionClosedError as error:
            stderr.seek(0)
            stderr_tail = stderr.read()[-1000:].decode(errors="replace").strip()
            raise SaysoError(
                f"The server exited. {stderr_tail or 'Run `sayso doctor` to see why.'}"
            ) from error
        finally:
            with anyio.move_on_after(_EXIT_SECONDS, shield=True):
                await process.stdin.aclose()
                await process.aclose()
