"""A session's ways through the sandbox's wall: a proxy for each command, and forwarded ports both ways."""

import logging
import re
import socket
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from functools import partial

import anyio
from anyio.abc import ByteStream
from msgspec.structs import replace

from core.errors import SaysoError
from core.gate.session import SessionGate
from core.policy.actions import Connect
from core.policy.grants import scope_of_grant
from core.policy.hosts import is_loopback
from core.prompts import Outcome
from core.sandbox.command import ConfinedCommand
from core.sandbox.dialling import Dialler, Link
from core.sandbox.loopback import ADDRESSES, Loopback
from core.sandbox.proxy import ProxyConnection, Target
from core.sandbox.proxy_variables import confined_proxy_variables
from core.sandbox.session import Sandbox
from core.sandbox.streams import relay, serve
from core.session.connections import Connections
from core.session.events import Event, TurnBegan
from core.session.log import EventLog
from core.session.steps import Steps
from core.tasks import BackgroundTasks, task_group

log = logging.getLogger(__name__)

# Each takes two of Sayso's file descriptors. More of them wait.
_MOST_CONNECTIONS = 256
# A command with one of these may succeed, and report that a host is down.
_PROBES = r"\b(?:nc|ncat|telnet|ping|dig|nslookup|psql|pg_isready|mysql|redis-cli)\b"
_PORT_TAKEN = r"(?i)already in use|EADDRINUSE"
_IGNORED_PROXY = (
    "Something tried to reach the network directly, which may be why this failed. The sandbox has no DNS and "
    "no route out but the proxy in $HTTPS_PROXY, and ssh, ping, database clients and Node's `fetch` before "
    "version 24 ignore that. Make the tool use the proxy, or ask to run it unconfined."
)


class Network:
    """Gives confined commands the hosts and ports that are allowed, and the person their servers."""

    def __init__(
        self, gate: SessionGate, sandbox: Sandbox, steps: Steps, events: EventLog, background: BackgroundTasks
    ) -> None:
        self._gate = gate
        self._sandbox = sandbox
        self._steps = steps
        self._warn = events.warn
        self._background = background
        self._presence = gate.services.gate.state.presence
        self.dialler = Dialler(self._is_listed, self._presence.is_served)
        self._slots = anyio.Semaphore(_MOST_CONNECTIONS, fast_acquire=True)
        self._running: list[Connections] = []
        self._unused: dict[Connect, Outcome] = {}
        # The listeners in the sandbox that stand for this machine's ports, each with what ends its task.
        self._forwards: dict[int, list[tuple[socket.socket, anyio.CancelScope]]] = {}
        self._forwarding = anyio.Lock(fast_acquire=True)
        # For each port in the sandbox, the port of this machine that leads to it.
        self._published: dict[int, int] = {}
        events.subscribe(self._follow)

    @asynccontextmanager
    async def serving(self, command: ConfinedCommand) -> AsyncIterator[None]:
        """Be the proxy of a command that runs within the block. It gets a port of its own, which names it."""
        if not (loopback := self._sandbox.loopback):
            yield
            return
        async with task_group() as tasks:
            connections = Connections(command, self._gate, self._steps, self.dialler, tasks, self._unused)
            missed_routes = loopback.missed_routes()
            self._running.append(connections)
            try:
                async with task_group() as proxy:
                    if listener := await self._open_proxy(loopback, connections):
                        handle = partial(self._answer, connections)
                        proxy.start_soon(self._serve, listener, handle, connections.note)
                    yield
                    proxy.cancel_scope.cancel()
            finally:
                self._running.remove(connections)
                if self._forwards:  # which may have been for this command alone
                    with anyio.CancelScope(shield=True):
                        await self.forward_ports()
            may_have_failed = command.exit_code != 0 or re.search(_PROBES, command.text)
            if may_have_failed and loopback.missed_routes() > missed_routes:
                connections.note(_IGNORED_PROXY)
            if self._forwards and re.search(_PORT_TAKEN, command.output):
                ports = ", ".join(map(str, sorted(self._forwards)))
                connections.note(
                    f"A confined server cannot listen on an allowed port ({ports}). Use another."
                )
            await connections.finish()
            tasks.cancel_scope.cancel()

    async def dial(self, host: str, port: int, *, plain_http: bool = False) -> Link:
        """Connect to a host that the gate has allowed, or to a confined server. Raises SaysoError."""
        if not self.is_inside(host):
            return await self.dialler.to_host(host, port, plain_http=plain_http)
        with suppress(OSError):
            if loopback := self._sandbox.loopback:
                return Link(await loopback.connect(port))
        raise SaysoError(f"Nothing listens on port {port} in the sandbox.")

    def is_inside(self, host: str) -> bool:
        """Whether a host means the sandbox's own loopback. An address that the user lists does not."""
        return is_loopback(host) and not self._is_listed(host)

    def confined_ports(self) -> list[int]:
        """The ports on which confined commands listen."""
        return loopback.listening_ports() if (loopback := self._sandbox.loopback) else []

    async def forward_ports(self) -> list[str]:
        """Listen in the sandbox on just the allowed ports of this machine. Returns any problems."""
        if not (loopback := self._sandbox.loopback):
            return []
        async with self._forwarding:
            named = (each for running in self._running for each in running.command.confinement.destinations)
            wanted = {int(each) for each in (*self._allowed_ports(), *named) if each.isdigit()}
            for port in self._forwards.keys() - wanted:
                self._close_forward(port)
            problems = [await self._forward(loopback, port) for port in wanted - self._forwards.keys()]
        return list(filter(None, problems))

    async def addresses(self) -> dict[int, str]:
        """An address on this machine for each port on which a confined command listens."""
        if not (loopback := self._sandbox.loopback):
            return {}
        ports = loopback.listening_ports()
        for port in (port for port in ports if port not in self._published):
            try:
                listener = socket.create_server((ADDRESSES[0], 0))
            except OSError as error:
                raise SaysoError(f"Sayso cannot listen on this machine's loopback ({error}).") from error
            self._published[port] = listener.getsockname()[1]
            self._background.start(partial(self._publish, listener, loopback, port))
        return {port: f"http://{ADDRESSES[0]}:{self._published[port]}" for port in ports}

    async def _open_proxy(self, loopback: Loopback, connections: Connections) -> socket.socket | None:
        command, settings = connections.command, self._gate.settings
        for problem in await self.forward_ports():
            connections.note(problem)
        try:
            listener = await loopback.listen()
        except (SaysoError, OSError) as error:
            connections.note(_failure(error))
            return None
        port = listener.getsockname()[1]
        variables = confined_proxy_variables(
            port, settings.approvals.timeout, command.inherited, settings.sandbox
        )
        command.spec = replace(command.spec, env={**command.spec.env, **variables})
        return listener

    async def _answer(self, connections: Connections, client: ByteStream) -> None:
        async def dial(target: Target) -> Link:
            if self.is_inside(target.host):
                return await self.dial(target.host, target.port)
            return await connections.to_host(target)

        await ProxyConnection(client, dial).serve()

    async def _forward(self, loopback: Loopback, port: int) -> str:
        async def handle(client: ByteStream) -> None:
            # Commands share the port, so a connection counts for one that asked for it, or else the latest.
            asking = [each for each in self._running if str(port) in each.command.confinement.destinations]
            for connections in (asking or self._running)[-1:]:
                with suppress(SaysoError):  # which the model is told of
                    await relay(client, (await connections.to_port(port)).stream)

        try:
            listeners = [await loopback.listen(port)]
        except (SaysoError, OSError) as error:
            return f"Port {port} of this machine is allowed, but cannot be opened in the sandbox ({error})."
        with suppress(SaysoError, OSError):  # IPv6 may be off
            listeners.append(await loopback.listen(port, ADDRESSES[1]))
        self._forwards[port] = [
            (each, self._background.start(partial(self._serve, each, handle, self._warn)))
            for each in listeners
        ]
        return ""

    def _close_forward(self, port: int) -> None:
        for listener, task in self._forwards.pop(port):
            task.cancel()
            with suppress(OSError):  # it refuses connections at once, and its task closes it
                listener.shutdown(socket.SHUT_RDWR)

    async def _publish(self, listener: socket.socket, loopback: Loopback, port: int) -> None:
        async def handle(browser: ByteStream) -> None:
            await relay(browser, await loopback.connect(port))

        with self._presence.serving(self._published[port]):
            await self._serve(listener, handle, self._warn)
        del self._published[port]

    async def _serve(
        self,
        listener: socket.socket,
        handle: Callable[[ByteStream], Awaitable[None]],
        report: Callable[[str], None],
    ) -> None:
        """If this fails, the listener closes, and the command goes on without it."""
        try:
            await serve(listener, handle, self._slots)
        except Exception as error:
            log.exception("the sandbox's proxy failed")
            report(_failure(error))

    def _follow(self, event: Event) -> None:
        if isinstance(event, TurnBegan):
            self._unused.clear()
            for job in self._running:
                job.forget_refusals()

    def _allowed_ports(self) -> list[str]:
        gate = self._gate
        grants = map(scope_of_grant, (*gate.grants, *gate.services.gate.state.grants.in_folder(gate.cwd)))
        return [*gate.settings.sandbox.ports, *(scope for kind, scope in grants if kind == "port")]

    def _is_listed(self, address: str) -> bool:
        return self._gate.decide(Connect(address)).parts[0].granted


def _failure(error: Exception) -> str:
    return f"Sayso's proxy failed ({error}), so the sandbox's network is shut."
