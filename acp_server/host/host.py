"""Holds one detached session: opens it, lets clients in, and decides when its process is no longer needed."""

import math
import socket
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING, cast

import anyio
import msgspec

from acp_server.detached.address import Address
from acp_server.editor.session import Pickers
from acp_server.host.files import read_file, write_file
from acp_server.host.job import keep_results
from acp_server.serve.options import Options
from acp_server.wire.acp import Json
from acp_server.wire.client_methods import ReadTextFile, WriteTextFile
from acp_server.wrap.json_access import at, object_at
from core.checkouts.checkout import Checkout
from core.errors import SaysoError
from core.jsonrpc.dispatch import Dispatcher
from core.jsonrpc.frames import parse
from core.jsonrpc.peer import Peer
from core.session.events import Event, TurnBegan
from core.session.options import AGENT_FLAGS
from core.session.runtime import Runtime
from core.session.session import Session
from core.session.turn import Turn
from core.store.sessions import Sessions
from core.tasks import task_group

if TYPE_CHECKING:
    from acp_server.wrap.driver import AcpDriver

# How long a session stays open with no turn and no client, and how long if a reply may come for it.
IDLE_SECONDS, IDLE_SECONDS_WITH_REPLIES = 3600, 24 * 3600


class Host:
    """Stands in for an editor towards the server in this process, and keeps the session that it opens."""

    def __init__(
        self, runtime: Runtime, server: Peer, checkout: Checkout | None, agent_flags: Sequence[str]
    ) -> None:
        self.runtime = runtime
        self.server = server
        self.session: Session | None = None
        self.guests: set[Peer] = set()
        # What a wrapped agent replayed of a session in which Sayso has seen no turn.
        self.history: list[Json] = []
        # The server's reply that opened the session.
        self.opened: Json = {}
        self.last_turn: Turn | None = None
        # Whether `sayso run` has given it a task.
        self.is_job = False
        self._checkout = checkout
        self._agent_flags = agent_flags
        self._initialized: Json | None = None
        self._address: Address | None = None
        self._listener: socket.socket | None = None
        self._is_ending = False
        self._news = anyio.Event()

    @property
    def pickers(self) -> Pickers:
        return self._wrapped.modes if self._wrapped else Options(self._held)

    @property
    def _held(self) -> Session:
        """The session, for what can happen only once it is open."""
        assert self.session
        return self.session

    @property
    def _wrapped(self) -> "AcpDriver | None":
        session = self.session
        return cast("AcpDriver", session.driver) if session and session.journal.header.agent else None

    def editor_methods(self) -> Dispatcher:
        """What the server may ask of its editor."""
        methods = Dispatcher()
        methods.on_notification("session/update", Json, self._keep_history)
        methods.on_request("fs/read_text_file", ReadTextFile, lambda asked: read_file(self._held, asked))
        methods.on_request("fs/write_text_file", WriteTextFile, lambda asked: write_file(self._held, asked))
        return methods

    async def initialize(self, hello: Json) -> Json:
        """Start the agent for the first client. It gets no terminal, which would go with that client."""
        if self._initialized is None:
            offered = object_at(hello, "clientCapabilities") | {"terminal": False}
            # Output that is streamed into one of Zed's terminals could not be replayed.
            for extension in ("terminal_output", "terminal_output_delta"):
                object_at(offered, "_meta").pop(extension, None)
            reply = await self.server.request("initialize", hello | {"clientCapabilities": offered})
            self._initialized = parse(reply, Json)
        return self._initialized

    async def open(self, params: Json, session_id: str) -> Session:
        """Open a saved session, or without an id a new one, and begin to listen. Raises SaysoError."""
        method, saved = "session/new", None
        if session_id:
            self._take_address(session_id)
            await self.runtime.state.database.connect()
            saved = Sessions(self.runtime.state).find(session_id)
            offers = object_at(self._initialized, "agentCapabilities")
            needs_history = offers.get("loadSession") and not (saved and saved.title)
            can_resume = at(offers, "sessionCapabilities", "resume") is not None
            method = "session/resume" if can_resume and not needs_history else "session/load"
        if self._checkout:
            params = params | {"cwd": self._checkout.cwd}
        self.opened = parse(await self.server.request(method, params), Json)
        if not (session := self.session):
            raise SaysoError("The agent opened no session.")
        if saved and saved.title:
            self.history.clear()
        if self._agent_flags:
            session.journal.header.options[AGENT_FLAGS] = msgspec.json.encode(self._agent_flags).decode()
        self._listen(self._address or self._take_address(session.id))
        return session

    def adopt(self, session: Session) -> None:
        """Take over the session that the server has just made."""
        self.session = session
        session.clients.outlive()
        session.log.subscribe(self._follow)
        if self._checkout:
            session.after_turn.append(partial(keep_results, session, self._checkout))

    def wake(self) -> None:
        self._news.set()

    def end(self, cause: str = "") -> None:
        """Let nobody else in, and close the session. With a `cause`, a running turn counts as failed."""
        if self.session and cause:
            self.session.shut_down(cause)
        if self._address:
            self._address.file.unlink(missing_ok=True)
        self._is_ending = True
        self.wake()

    async def run(self, welcome: Callable[[socket.socket], object]) -> None:
        """Hand each connection to `welcome`, and return once the session should close and has no turn."""

        async def accept(listener: socket.socket) -> None:
            with listener:
                while True:
                    await anyio.wait_readable(listener)
                    with suppress(OSError):  # the client has gone again
                        welcome(listener.accept()[0])

        async with task_group() as accepting:
            while not self._is_ending:
                if self._listener:
                    accepting.start_soon(accept, self._listener)
                self._listener, self._news = None, anyio.Event()
                # A moment's grace lets the last reply go out.
                with anyio.move_on_after(max(self._idle_limit(), 0.2)) as quiet:
                    await self._news.wait()
                if quiet.cancelled_caught:
                    self.end()
            accepting.cancel_scope.cancel()
        if self.session:
            await self.session.halt()

    def _follow(self, event: Event) -> None:
        if isinstance(event, TurnBegan) and self.session:
            self.last_turn = self.session.turn
        self.wake()

    def _idle_limit(self) -> float:
        if not (session := self.session):
            return math.inf if self.guests else 0
        if session.is_busy or session.gate.is_waiting:
            return math.inf
        if self._wrapped and self._wrapped.has_exited:  # the next load starts the agent again
            return 0
        if self.guests:
            return math.inf
        if not session.task or (self.runtime.services.surface == "single_query" and not self.is_job):
            return 0
        return IDLE_SECONDS_WITH_REPLIES if session.gate.settings.notifications.replies else IDLE_SECONDS

    def _take_address(self, session_id: str) -> Address:
        """The lock is held until this process ends, so that whoever waits for it knows that all has gone."""
        address = Address(self.runtime.state, session_id)
        if not self.runtime.state.presence.try_hold(address.name):
            raise SaysoError(f"Another process has a detached session with the id {session_id!r}. Try again.")
        self._address = address
        return address

    def _listen(self, address: Address) -> None:
        try:
            self._listener = address.listen()
        except OSError as error:
            raise SaysoError(f"The session cannot listen at {address.file} ({error}).") from error
        self.wake()

    async def _keep_history(self, update: Json) -> None:
        if not self.opened and self._address:
            self.history.append(update)
