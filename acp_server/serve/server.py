"""The ACP methods of the built-in agent."""

import os

from acp_server.editor.client import Client
from acp_server.runtime import Runtime
from acp_server.serve import slash
from acp_server.serve.auth import Authenticate, auth_methods, authenticate
from acp_server.serve.requests import NewSession, PromptRequest
from acp_server.serve.session import Session
from acp_server.wire.acp import PROTOCOL_VERSION, Initialize, InSession, Json
from acp_server.wire.dispatch import Dispatcher
from acp_server.wire.frames import INVALID_PARAMS, INVALID_REQUEST, NOT_FOUND, RpcError
from acp_server.wire.peer import Followed
from core import __version__


async def serve(runtime: Runtime) -> None:
    server = Server(runtime)
    methods = Dispatcher()
    methods.on_request("initialize", Initialize, server.initialize)
    methods.on_request("authenticate", Authenticate, authenticate)
    methods.on_request("session/new", NewSession, server.new_session)
    methods.on_request("session/prompt", PromptRequest, server.prompt)
    methods.on_notification("session/cancel", InSession, server.cancel)
    await runtime.editor.serve(methods)


class Server:
    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self._client: Client | None = None
        self._sessions: dict[str, Session] = {}

    async def initialize(self, hello: Initialize) -> Json:
        self._client = Client(self._runtime.editor, hello)
        return {
            "protocolVersion": PROTOCOL_VERSION,
            "agentCapabilities": {},
            "agentInfo": {"name": "sayso", "title": "Sayso", "version": __version__},
            "authMethods": auth_methods(self._client),
        }

    async def new_session(self, params: NewSession) -> Followed:
        if self._client is None:
            raise RpcError(INVALID_REQUEST, "Send `initialize` first.")
        _require_folder(params.cwd)
        # A broken config is reported here, since editors show nothing of a failure at start.
        self._runtime.config.current()
        session_id = f"sess_{os.urandom(12).hex()}"
        session = self._sessions[session_id] = Session(self._runtime, self._client, session_id, params.cwd)
        return Followed(
            {"sessionId": session_id},
            lambda: session.desk.feed.update(
                "available_commands_update", availableCommands=slash.advertised()
            ),
        )

    async def prompt(self, params: PromptRequest) -> Json:
        return await self._session(params.session_id).prompt(params.text)

    async def cancel(self, params: InSession) -> None:
        self._session(params.session_id).cancel()

    def _session(self, session_id: str) -> Session:
        if session_id not in self._sessions:
            raise RpcError(NOT_FOUND, f"There is no session {session_id!r}. Start a new one.")
        return self._sessions[session_id]


def _require_folder(path: str) -> None:
    if not (os.path.isabs(path) and os.path.isdir(path)):  # noqa: PTH112, PTH117
        raise RpcError(INVALID_PARAMS, f"{path!r} is not the absolute path of a folder.")
