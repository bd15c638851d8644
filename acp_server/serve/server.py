"""The ACP methods of the built-in agent."""

import os
import sys
from contextlib import suppress
from typing import TYPE_CHECKING

import anyio
from anyio.abc import TaskGroup
from msgspec.structs import replace

from acp_server.editor.client import Client
from acp_server.runtime import ending_with
from acp_server.serve.content import user_input
from acp_server.serve.folders import usable_path
from acp_server.serve.listing import list_sessions
from acp_server.serve.options import Options
from acp_server.wire.acp import PROTOCOL_VERSION, Implementation, Initialize, InSession, Json, NoSessionError
from acp_server.wire.agent_methods import (
    Authenticate,
    AuthMethod,
    InitializeResult,
    ListSessions,
    LoadSession,
    NewSession,
    OptionSet,
    PromptRequest,
    PromptResult,
    SessionList,
    SetMode,
    SetOption,
)
from core import __version__
from core.jsonrpc.dispatch import Dispatcher
from core.jsonrpc.frames import INVALID_PARAMS, RpcError
from core.jsonrpc.peer import Peer, Tap, WithFollowUp
from core.session.runtime import Runtime
from core.store.database import BUSY_TIMEOUT, StoreError
from core.store.journal import SessionDeletedError
from core.store.sessions import Header, Sessions
from core.tasks import BackgroundTasks
from core.text.display import code_span

if TYPE_CHECKING:
    from acp_server.editor.session import EditorSession

_SESSION_CAPABILITIES = ("list", "resume", "close", "delete", "additionalDirectories", "systemPrompt")
_CAPABILITIES = {
    "loadSession": True,
    "promptCapabilities": {"image": True, "embeddedContext": True},
    "mcpCapabilities": {"http": True},
    "sessionCapabilities": {name: {} for name in _SESSION_CAPABILITIES},
}
_SETUP = AuthMethod("setup", "Set up Sayso", "Choose a model, or an agent to wrap")


async def serve(runtime: Runtime, editor: Peer, router: Tap | None = None) -> None:
    """Serve the editor until it leaves. The `router` sees each frame first."""
    async with ending_with(editor, lambda: [each.session for each in server.attached.values()]) as background:
        server = Server(runtime, editor, background)
        await editor.serve(_methods(server), router)


def _methods(server: "Server") -> Dispatcher:
    methods = Dispatcher(first="initialize")
    methods.on_request("initialize", Initialize, server.initialize)
    methods.on_request("authenticate", Authenticate, _authenticate)
    methods.on_request("session/new", NewSession, server.new)
    methods.on_request("session/load", LoadSession, server.load)
    methods.on_request("session/resume", LoadSession, server.resume)
    methods.on_request("session/list", ListSessions, server.list)
    methods.on_request("session/close", InSession, server.close)
    methods.on_request("session/delete", InSession, server.delete)
    methods.on_request("session/set_mode", SetMode, server.set_mode)
    methods.on_request("session/set_config_option", SetOption, server.set_option)
    methods.on_request("session/prompt", PromptRequest, server.prompt)
    methods.on_notification("session/cancel", InSession, server.cancel)
    return methods


class Server:
    """The open sessions of one connection, with a handler for each method."""

    def __init__(self, runtime: Runtime, editor: Peer, background: TaskGroup) -> None:
        self._editor = editor
        self._runtime = runtime
        self._background = background
        self._store = Sessions(runtime.state)
        self._client: Client | None = None
        self.attached: dict[str, EditorSession] = {}
        # Loading, closing and deleting take turns, so that no session is ever open twice.
        self._rearranging = anyio.Lock(fast_acquire=True)

    async def initialize(self, hello: Initialize) -> InitializeResult:
        self._client = Client(self._editor, hello)
        info = Implementation("sayso", "Sayso", __version__)
        return InitializeResult(PROTOCOL_VERSION, _CAPABILITIES, info, _auth_methods(self._client))

    async def new(self, params: NewSession) -> WithFollowUp:
        await self._check(params)
        header = Header.new(self._folder(params.cwd))
        header.options["mode"] = self._runtime.services.settings(header.cwd).agent.default_mode
        return (await self._open(header, params)).opened({"sessionId": header.id})

    async def load(self, params: LoadSession) -> WithFollowUp:
        return await self._reopen(params, replay=True)

    async def resume(self, params: LoadSession) -> WithFollowUp:
        return await self._reopen(params, replay=False)

    async def list(self, params: ListSessions) -> SessionList:
        await self._runtime.state.database.connect()
        params = replace(params, cwd=params.cwd and self._spelled(params.cwd))
        return list_sessions(self._runtime.state, params, self.attached)

    async def close(self, params: InSession) -> Json:
        async with self._rearranging:
            await self._close(params.session_id, save=True)
        return {}

    async def delete(self, params: InSession) -> Json:
        async with self._rearranging:
            await self._close(params.session_id, save=False)
            await self._store.delete(params.session_id)
        return {}

    async def set_mode(self, params: SetMode) -> Json:
        await self.set_option(SetOption(params.session_id, "mode", params.mode_id))
        return {}

    async def set_option(self, params: SetOption) -> OptionSet:
        options = Options(self._session(params.session_id).session)
        await options.pick(params.config_id, params.value)
        return OptionSet(options.options())

    async def prompt(self, params: PromptRequest) -> PromptResult:
        try:
            return await self._session(params.session_id).answer(user_input(params.prompt))
        except SessionDeletedError as error:
            raise NoSessionError(params.session_id, str(error)) from error

    async def cancel(self, params: InSession) -> None:
        self._session(params.session_id).session.stop(keep_remote=True)

    async def _check(self, params: NewSession) -> None:
        for path in params.additional_directories or ():
            self._folder(path)
        # A broken config is reported here, since editors show nothing of a failure at start.
        self._runtime.config.current()
        with suppress(StoreError):  # whatever needs the store reports it
            await self._runtime.state.database.connect()

    async def _open(self, header: Header, params: NewSession) -> "EditorSession":
        # The agent is imported here, so that `initialize` does not wait for it.
        from acp_server.serve.session import open_for

        assert self._client
        header.additional_dirs = [self._folder(path) for path in params.additional_directories or ()]
        attached = open_for(self._client, self._runtime, header, params, BackgroundTasks(self._background))
        self.attached[header.id] = attached
        attached.session.journal.save_header()
        await attached.session.journal.try_to_save(BUSY_TIMEOUT)  # `session/list` reads the store
        return attached

    async def _reopen(self, params: LoadSession, *, replay: bool) -> WithFollowUp:
        await self._check(params)
        session_id = params.session_id
        async with self._rearranging:
            await self._close(session_id, save=True)
            self._saved(session_id)
            await self._store.wait_until_idle(session_id)
            header = self._saved(session_id)
            if not await anyio.Path(header.cwd).is_dir():  # the project has been moved or renamed
                header.cwd = self._folder(params.cwd)
            attached = await self._open(header, params)
            if replay:
                await attached.replay()
        if header.is_damaged:
            attached.session.warn(
                f"The saved options of {session_id} were damaged. Check its mode and model."
            )
        if self._spelled(params.cwd) != header.cwd:
            attached.session.log.note(f"This session works in {code_span(header.cwd, 400)}, where it began.")
        return attached.opened({})

    async def _close(self, session_id: str, *, save: bool) -> None:
        """Raises StoreError if the session cannot be saved. It then stays open, so that nothing is lost."""
        if not (attached := self.attached.pop(session_id, None)):
            return
        try:
            await attached.session.halt()
            if save:
                await attached.session.journal.save()
        except BaseException:
            self.attached[session_id] = attached
            raise
        await attached.session.close()

    def _session(self, session_id: str) -> "EditorSession":
        if session_id not in self.attached:
            raise NoSessionError(
                session_id, f"There is no open session {session_id!r}. Load it, or start a new one."
            )
        return self.attached[session_id]

    def _saved(self, session_id: str) -> Header:
        if header := self._store.get(session_id):
            return header
        raise NoSessionError(session_id)

    def _folder(self, path: str) -> str:
        if not (os.path.isabs(path) and os.path.isdir(folder := self._spelled(path))):  # noqa: PTH112, PTH117
            raise RpcError(INVALID_PARAMS, f"{path!r} is not the absolute path of a folder.")
        return folder

    def _spelled(self, path: str) -> str:
        return usable_path(path, self._runtime.state.home)


def _auth_methods(client: Client) -> list[AuthMethod]:
    """Offer `sayso setup` as terminal authentication. Nothing requires it."""
    if client.offers("auth", "terminal"):
        # The client adds these arguments to the command that it started Sayso with.
        return [replace(_SETUP, type="terminal", args=["--setup"])]
    if client.offers("_meta", "terminal-auth"):  # Zed's form from before the protocol had one
        command = {
            "command": sys.executable,
            "args": ["-P", "-m", "acp_server", "setup"],
            "label": _SETUP.name,
        }
        return [replace(_SETUP, meta={"terminal-auth": command})]
    return []


async def _authenticate(params: Authenticate) -> Json:
    if params.method_id != _SETUP.id:
        raise RpcError(INVALID_PARAMS, f"There is no authentication method {params.method_id!r}.")
    return {}
