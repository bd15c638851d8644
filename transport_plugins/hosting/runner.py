"""Inside a plugin's process: loads the plugin and carries out Sayso's orders.

This is plain asyncio, so a plugin is cancelled once, as its author expects, and may clean up afterwards.
"""

import asyncio
import inspect
import logging
import math
import os
import signal
import sys
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any, BinaryIO, NoReturn

import anyio
import msgspec

from core.config.home import Home
from core.errors import SaysoError
from core.prompts import Answer, Notice, Outcome, Prompt
from core.store.state import State
from transport_plugins import discovery
from transport_plugins.api import Transport, TransportError
from transport_plugins.hosting import messages
from transport_plugins.hosting.listening import LedgerHost, checked, elected
from transport_plugins.hosting.messages import Order, Report, Start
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


def main() -> NoReturn:
    # The pipes move out of the plugin's way: it reads nothing, and what it prints goes to the log.
    orders, reports = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    sys.stdout = sys.stderr
    logging.basicConfig(level=logging.WARNING, format="%(message)s")

    def report(message: Report) -> None:
        reports.write(msgspec.json.encode(message) + b"\n")
        reports.flush()

    start = msgspec.json.decode(orders.readline(), type=Start)
    max_outage.set(start.max_outage or math.inf)
    try:
        # Before the loop runs, because a plugin may use `asyncio.run` as it is imported.
        create = discovery.find(_home(start), start.name).load()
        asyncio.run(_serve(create, start, orders, report))
    except SystemExit as stop:
        if isinstance(stop.code, int):
            os._exit(stop.code)
        report(messages.Unusable(f"It exited: {stop.code or 'it gave no reason'}"))
    except Exception as error:
        report(messages.Unusable(_explain(error)))
    os._exit(1)


async def _serve(
    create: Callable[..., Any], start: Start, orders: BinaryIO, report: Callable[[Report], None]
) -> None:
    transport = create(dict(start.options))
    if inspect.isawaitable(transport):
        transport = await transport
    if not callable(getattr(transport, "ask", None)):
        raise TransportError("Its `create` must return an object with an `ask` method.")
    queue: asyncio.Queue[Order] = asyncio.Queue()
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
        for line in orders:
            loop.call_soon_threadsafe(queue.put_nowait, msgspec.json.decode(line, type=Order))
        end()  # Sayso has gone

    ending = threading.Lock()
    if closing:
        signal.signal(signal.SIGTERM, end)
    threading.Thread(target=read, daemon=True).start()
    if isinstance(transport, Transport):
        await _call(transport.opened, host)
    async with asyncio.TaskGroup() as tasks:
        runner = _Runner(transport, host, start, tasks, report)
        if not _method(transport, "listen"):
            report(messages.NeverListens())
        runner.listen()
        await host.sessions()  # opens the store, so that the first prompt need not wait for that
        while True:
            runner.obey(await queue.get())
            await asyncio.sleep(0)  # a new task starts before the next order can cancel it


def _method(transport: object, name: str) -> Callable[..., Any] | None:
    """The plugin's own method of that name. None if it has none, or only the base class's."""
    method = getattr(transport, name, None)
    return None if getattr(method, "__func__", None) is getattr(Transport, name) else method


class _Runner:
    def __init__(
        self,
        transport: Any,
        host: LedgerHost,
        start: Start,
        tasks: asyncio.TaskGroup,
        report: Callable[[Report], None],
    ) -> None:
        self._transport = transport
        self._start = start
        self._tasks = tasks
        self._report = report
        self._host = host
        self._asking: dict[str, asyncio.Task[None]] = {}
        self._listening: asyncio.Task[None] | None = None
        self._next_try: asyncio.TimerHandle | None = None
        self._pause = _FIRST_RELISTEN_SECONDS
        self._is_retired = False

    def obey(self, order: Order) -> None:
        match order:
            case messages.Ask(prompt):
                self.listen()
                self._asking[prompt.id] = self._tasks.create_task(self._ask(prompt))
            case messages.Withdraw(prompt_id):
                self._withdraw(prompt_id)
            case messages.Settle(prompt, outcome):
                self._tasks.create_task(self._settle(prompt, outcome))
            case messages.Notify(number, notice):
                self.listen()
                self._tasks.create_task(self._notify(number, notice))
            case messages.StopListening():
                self._is_retired = True
                if self._listening:
                    self._listening.cancel()

    def listen(self) -> None:
        """Listen once this process is elected. A failed listener is restarted by each prompt and notice."""
        is_listening = self._listening is not None and not self._listening.done()
        if _method(self._transport, "listen") and not (is_listening or self._is_retired):
            self._listening = self._tasks.create_task(self._listen())

    async def _listen(self) -> None:
        try:
            async with elected(
                _home(self._start), self._start.name, self._start.options, lambda: bool(self._asking)
            ):
                await self._transport.listen(self._host)
        except Exception as error:
            cause = _explain(error)
            log.warning("stopped listening: %s", cause)
            # No answer can come, and the person should know.
            for prompt_id in self._asking:
                if self._withdraw(prompt_id):
                    self._report(messages.Ended(prompt_id, error=cause))
        if self._start.takes_replies:
            if self._next_try:
                self._next_try.cancel()
            self._next_try = asyncio.get_running_loop().call_later(self._pause, self.listen)
            self._pause = min(self._pause * 2, _LONGEST_RELISTEN_SECONDS)

    def _withdraw(self, prompt_id: str) -> bool:
        """False if its `ask` was already over."""
        task = self._asking.get(prompt_id)
        return bool(task and not task.cancelling() and task.cancel())

    async def _ask(self, prompt: Prompt) -> None:
        self._report(messages.Began(prompt.id))
        try:
            await self._host.note_latest(prompt.session_id, is_notice=False)
            ended = messages.Ended(prompt.id, _as_answer(await _call(self._transport.ask, prompt)))
        except asyncio.CancelledError:
            if (task := asyncio.current_task()) and task.cancelling():
                raise
            ended = messages.Ended(prompt.id, error="Its `ask` was cancelled.")
        except Exception as error:
            ended = messages.Ended(prompt.id, error=_explain(error))
        self._report(ended)

    async def _notify(self, number: int, notice: Notice) -> None:
        try:
            if not (notify := _method(self._transport, "notify")):
                raise TransportError("It has no `notify`. Take it out of `notifications.transports`.")
            await self._host.note_latest(notice.session_id, is_notice=True)
            await _call(notify, notice)
            self._report(messages.Notified(number))
        except Exception as error:
            self._report(messages.Notified(number, _explain(error)))

    async def _settle(self, prompt: Prompt, outcome: Outcome) -> None:
        try:
            await asyncio.wait([self._asking.pop(prompt.id)], timeout=_CLEAN_UP_SECONDS)
            self._host.drop_old_notes()
            if settled := _method(self._transport, "settled"):
                await _call(settled, prompt, outcome)
        except Exception as error:
            log.warning("could not show an outcome: %s", _explain(error))
        finally:
            self._report(messages.Settled(prompt.id))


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
    return text[:10_000].encode(errors="replace").decode() or type(error).__name__


def _home(start: Start) -> Home:
    return Home(Path(start.config_dir), Path(start.state_dir))
