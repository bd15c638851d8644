"""Inside a plugin's process: loads the plugin and serves Sayso's requests.

A plugin runs in plain asyncio tasks, so it is cancelled once, as its author expects, and may then clean up.
"""

import asyncio
import hashlib
import inspect
import logging
import math
import os
import signal
import sys
import threading
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Any, NoReturn

import anyio
import msgspec
from anyio.abc import ByteStream
from filelock import FileLock

from core.config.home import Home
from core.errors import SaysoError
from core.files.atomic import make_private_dir
from core.imports import import_packages_first
from core.jsonrpc.dispatch import Dispatcher
from core.jsonrpc.frames import INTERNAL_ERROR, Notification, RpcError, decode, encode_call, parse
from core.jsonrpc.peer import Peer
from core.prompts import Answer, Notice, Prompt
from core.store.state import State
from core.tasks import backoff
from transport_plugins import discovery
from transport_plugins.api import Transport, TransportError
from transport_plugins.hosting.host import LedgerHost, checked
from transport_plugins.hosting.messages import Asked, Settle, Start
from transport_plugins.options import COMMON_KEYS
from transport_plugins.retry import max_outage

log = logging.getLogger(__name__)

# How long a cancelled `ask` may clean up before `settled` is called all the same.
_CLEAN_UP_SECONDS = 10
_CLOSING_SECONDS = 0.9
# A killed Sayso's pipes close before its locks are released. Until then its sessions look live to `closing`.
_EXIT_SECONDS = 0.1
# While replies are on, a listener that failed is tried again after a pause that doubles.
_FIRST_RELISTEN_SECONDS = 2
_LONGEST_RELISTEN_SECONDS = 300
_LOCK_RETRY_SECONDS = 0.25
# A window that only waits for replies may stand by all day, so it tries less often.
_IDLE_LOCK_RETRY_SECONDS = 2


class _Pipes(ByteStream):
    """The pipes to Sayso. Writing blocks, so a notification has left before a plugin can block the loop."""

    def __init__(self) -> None:
        self.input, self._output = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
        # A thread fills this, and so sees the end of the input even while the loop is blocked.
        self.lines: asyncio.Queue[bytes] = asyncio.Queue()

    def notify(self, method: str, **params: str) -> None:
        self._write(encode_call(method, params))

    async def receive(self, max_bytes: int = 0) -> bytes:
        return await self.lines.get()

    async def send(self, item: bytes) -> None:
        self._write(item)

    async def aclose(self) -> None:
        """The pipes close with the process."""

    send_eof = aclose

    def _write(self, data: bytes) -> None:
        self._output.write(data)
        self._output.flush()


def main() -> NoReturn:
    import_packages_first()
    pipes = _Pipes()
    # The plugin reads nothing, and what it prints goes to the log.
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    sys.stdout = sys.stderr
    logging.basicConfig(level=logging.WARNING, format="%(message)s")
    first = decode(pipes.input.readline())
    assert isinstance(first, Notification)
    start = parse(first.params, Start)
    max_outage.set(start.max_outage or math.inf)
    try:
        # Before the loop runs, because a plugin may use `asyncio.run` as it is imported.
        create = discovery.find(_home(start), start.name).load()
        asyncio.run(_serve(create, start, pipes))
    except SystemExit as stop:
        if isinstance(stop.code, int):
            os._exit(stop.code)
        pipes.notify("unusable", error=f"It exited: {stop.code or 'it gave no reason'}")
    except Exception as error:
        pipes.notify("unusable", error=_explain(error))
    os._exit(1)


async def _serve(create: Callable[..., Any], start: Start, pipes: _Pipes) -> None:
    transport = create(dict(start.options))
    if inspect.isawaitable(transport):
        transport = await transport
    if not callable(getattr(transport, "ask", None)):
        raise TransportError("Its `create` must return an object with an `ask` method.")
    loop = asyncio.get_running_loop()
    host = LedgerHost(State(_home(start)), start)
    closing = _method(transport, "closing") if isinstance(transport, Transport) else None

    async def close() -> None:
        try:
            await asyncio.sleep(_EXIT_SECONDS)
            await _call(closing or Transport().closing)
        finally:
            os._exit(0)

    def end(*_: object) -> None:
        """Exit after `closing`, or without it if the plugin has blocked the loop."""
        if not closing:
            os._exit(0)
        if ending.acquire(blocking=False):
            asyncio.run_coroutine_threadsafe(close(), loop)
            threading.Timer(_CLOSING_SECONDS, os._exit, [0]).start()

    def read() -> None:
        for line in pipes.input:
            loop.call_soon_threadsafe(pipes.lines.put_nowait, line)
        end()  # Sayso has gone

    ending = threading.Lock()
    if closing:
        signal.signal(signal.SIGTERM, end)
    threading.Thread(target=read, daemon=True).start()
    if isinstance(transport, Transport):
        await _call(transport.opened, host)
    async with asyncio.TaskGroup() as tasks:
        runner = _Runner(transport, host, start, tasks, pipes)
        if not _method(transport, "listen"):
            pipes.notify("never_listens")
        runner.listen()
        await host.sessions()  # opens the store, so that the first prompt need not wait for that
        await Peer(pipes, pipes).serve(runner.methods)


def _method(transport: object, name: str) -> Callable[..., Any] | None:
    """The plugin's own method of that name. None if it has none, or only the base class's."""
    method = getattr(transport, name, None)
    return None if getattr(method, "__func__", None) is getattr(Transport, name) else method


class _Runner:
    """Serves Sayso's methods by calling the plugin's, and keeps its listener running."""

    def __init__(
        self, transport: Any, host: LedgerHost, start: Start, tasks: asyncio.TaskGroup, pipes: _Pipes
    ) -> None:
        self._transport = transport
        self._start = start
        self._tasks = tasks
        self._pipes = pipes
        self._host = host
        self._asking: dict[str, asyncio.Task[object]] = {}
        self._listening: asyncio.Task[None] | None = None
        self._listener_failure: asyncio.Future[object] = asyncio.Future()
        self._next_try: asyncio.TimerHandle | None = None
        self._pauses = backoff(_FIRST_RELISTEN_SECONDS, _LONGEST_RELISTEN_SECONDS)
        self._is_retired = False
        self.methods = Dispatcher()
        self.methods.on_request("ask", Prompt, self._ask_until_withdrawn)
        self.methods.on_request(
            "settle", Settle, lambda ended: asyncio.shield(self._run(self._settle(ended)))
        )
        self.methods.on_request("notify", Notice, lambda news: asyncio.shield(self._run(self._notify(news))))
        self.methods.on_notification("stop_listening", dict, self._stop_listening)

    def listen(self) -> None:
        """Listen once this process is elected. A failed listener is restarted by each prompt and notice."""
        is_listening = self._listening is not None and not self._listening.done()
        if _method(self._transport, "listen") and not (is_listening or self._is_retired):
            self._listening = self._tasks.create_task(self._listen())

    async def _listen(self) -> None:
        try:
            async with self._elected():
                await self._transport.listen(self._host)
        except Exception as error:
            cause = _explain(error)
            log.warning("stopped listening: %s", cause)
            # No answer can come to the open prompts, and the person should know.
            self._listener_failure.set_result(RpcError(INTERNAL_ERROR, cause))
            self._listener_failure = asyncio.Future()
        if self._start.takes_replies:
            if self._next_try:
                self._next_try.cancel()
            self._next_try = asyncio.get_running_loop().call_later(next(self._pauses), self.listen)

    @asynccontextmanager
    async def _elected(self) -> AsyncIterator[None]:
        """Wait to be the one listener among Sayso's processes. The lock is freed however its holder ends.

        Windows whose environments give them different settings, such as another bot, each have their own.
        """
        start = self._start
        own = {key: value for key, value in start.options.items() if key not in COMMON_KEYS}
        digest = hashlib.sha256(msgspec.json.encode([start.name, own], order="sorted")).hexdigest()[:16]
        lock = FileLock(make_private_dir(_home(start).locks_dir) / f"listener-{digest}.lock", mode=0o600)
        while not lock.is_locked:
            try:
                lock.acquire(blocking=False)
            except TimeoutError:
                await asyncio.sleep(_LOCK_RETRY_SECONDS if self._asking else _IDLE_LOCK_RETRY_SECONDS)
        try:
            yield
        finally:
            lock.release()

    async def _stop_listening(self, _: object) -> None:
        self._is_retired = True
        if self._listening:
            self._listening.cancel()

    def _run(self, work: Awaitable[object]) -> asyncio.Task[object]:
        """Start `work` in a task outside the request's cancel scope. Its failure becomes its result."""

        async def run() -> object:
            try:
                return await work
            except asyncio.CancelledError:
                return RpcError(INTERNAL_ERROR, "The call to it was cancelled.")
            except Exception as error:
                return RpcError(INTERNAL_ERROR, _explain(error))

        return self._tasks.create_task(run())

    async def _ask_until_withdrawn(self, prompt: Prompt) -> object:
        self.listen()
        task, failure = self._run(self._ask(prompt)), self._listener_failure
        self._asking[prompt.id] = task
        try:
            await asyncio.wait([task, failure], return_when=asyncio.FIRST_COMPLETED)
            return (task if task.done() else failure).result()
        finally:
            task.cancel()

    async def _ask(self, prompt: Prompt) -> Asked:
        self._pipes.notify("began", id=prompt.id)
        await self._host.note_latest(prompt.session_id, is_notice=False)
        return Asked(_as_answer(await _call(self._transport.ask, prompt)))

    async def _notify(self, notice: Notice) -> None:
        self.listen()
        if not (notify := _method(self._transport, "notify")):
            raise TransportError("It has no `notify`. Take it out of `notifications.transports`.")
        await self._host.note_latest(notice.session_id, is_notice=True)
        await _call(notify, notice)

    async def _settle(self, ended: Settle) -> None:
        if not (asking := self._asking.pop(ended.prompt.id, None)):
            return  # it ended before this process had started
        try:
            await asyncio.wait([asking], timeout=_CLEAN_UP_SECONDS)
            self._host.drop_old_notes()
            if settled := _method(self._transport, "settled"):
                await _call(settled, ended.prompt, ended.outcome)
        except Exception as error:
            log.warning("could not show an outcome: %s", _explain(error))


async def _call(method: Callable[..., Any], *arguments: object) -> object:
    """A plain function gets a thread. It cannot be cancelled, so a late result is dropped."""
    if inspect.iscoroutinefunction(method):
        return await method(*arguments)
    result = await anyio.to_thread.run_sync(method, *arguments, abandon_on_cancel=True)
    return await result if inspect.isawaitable(result) else result


def _as_answer(result: object) -> Answer | None:
    try:
        return None if result is None else checked(result)
    except TypeError:
        wanted = "`prompt.answer(...)`, `prompt.decline()` or None"
        found = "malformed Answer" if isinstance(result, Answer) else type(result).__name__
        raise TransportError(f"Its `ask` returned a {found}, not {wanted}.") from None


def _explain(error: BaseException) -> str:
    """Words for the person. A bug's traceback goes to the log."""
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    if isinstance(error, SaysoError):
        text = str(error)
    else:
        log.warning("the plugin raised", exc_info=error)
        text = f"{type(error).__name__}: {error}".removesuffix(": ")
    return text.encode(errors="replace").decode() or type(error).__name__


def _home(start: Start) -> Home:
    return Home(Path(start.config_dir), Path(start.state_dir))
