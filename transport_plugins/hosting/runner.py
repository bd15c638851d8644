"""Inside a plugin's process: loads the plugin and carries out Sayso's orders.

This is plain asyncio, so a plugin is cancelled once, as its author expects, and may clean up afterwards.
"""

import asyncio
import inspect
import logging
import math
import os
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
from transport_plugins.api import TransportError
from transport_plugins.hosting import messages
from transport_plugins.hosting.listening import LedgerHost, checked, elected
from transport_plugins.hosting.messages import Order, Report, Start
from transport_plugins.retry import max_outage

log = logging.getLogger(__name__)

# How long a cancelled `ask` may clean up before `settled` is called all the same.
_CLEAN_UP_SECONDS = 10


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

    def read() -> None:
        for line in orders:
            loop.call_soon_threadsafe(queue.put_nowait, msgspec.json.decode(line, type=Order))
        os._exit(0)  # Sayso has gone

    threading.Thread(target=read, daemon=True).start()
    async with asyncio.TaskGroup() as tasks:
        runner = _Runner(transport, start, tasks, report)
        if not hasattr(transport, "listen"):
            report(messages.NeverListens())
        runner.listen()
        while True:
            runner.obey(await queue.get())
            await asyncio.sleep(0)  # a new task starts before the next order can cancel it


class _Runner:
    def __init__(
        self, transport: Any, start: Start, tasks: asyncio.TaskGroup, report: Callable[[Report], None]
    ) -> None:
        self._transport = transport
        self._start = start
        self._tasks = tasks
        self._report = report
        self._host = LedgerHost(State(_home(start)), start.name)
        self._asking: dict[str, asyncio.Task[None]] = {}
        self._listening: asyncio.Task[None] | None = None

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
                self._tasks.create_task(self._notify(number, notice))
            case messages.StopListening() if self._listening:
                self._listening.cancel()

    def listen(self) -> None:
        """Stand for election. A listener that failed gets another try with each prompt."""
        if hasattr(self._transport, "listen") and (self._listening is None or self._listening.done()):
            self._listening = self._tasks.create_task(self._listen())

    async def _listen(self) -> None:
        try:
            async with elected(_home(self._start), self._start.name, self._start.options):
                await self._transport.listen(self._host)
        except Exception as error:
            cause = _explain(error)
            log.warning("stopped listening: %s", cause)
            # No answer can come, and the person should know.
            for prompt_id in self._asking:
                if self._withdraw(prompt_id):
                    self._report(messages.Ended(prompt_id, error=cause))

    def _withdraw(self, prompt_id: str) -> bool:
        """False if its `ask` was already over."""
        task = self._asking.get(prompt_id)
        return bool(task and not task.cancelling() and task.cancel())

    async def _ask(self, prompt: Prompt) -> None:
        self._report(messages.Began(prompt.id))
        try:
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
            if hasattr(self._transport, "notify"):
                await _call(self._transport.notify, notice)
            self._report(messages.Notified(number))
        except Exception as error:
            self._report(messages.Notified(number, _explain(error)))

    async def _settle(self, prompt: Prompt, outcome: Outcome) -> None:
        try:
            await asyncio.wait([self._asking.pop(prompt.id)], timeout=_CLEAN_UP_SECONDS)
            self._host.drop_old_notes()
            if hasattr(self._transport, "settled"):
                await _call(self._transport.settled, prompt, outcome)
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
