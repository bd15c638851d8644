"""Running tasks and threads beside the event loop's other work."""

import importlib
import logging
import os
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import asynccontextmanager
from typing import TypeVar

import anyio
from anyio.abc import TaskGroup

log = logging.getLogger(__name__)

T = TypeVar("T")

_LARGE = 4000
_loaded: set[str] = set()


@asynccontextmanager
async def task_group() -> AsyncIterator[TaskGroup]:
    """Like anyio's, but a lone exception comes out as itself and not in a group."""
    try:
        async with anyio.create_task_group() as group:
            yield group
    except BaseExceptionGroup as errors:
        if len(errors.exceptions) > 1:
            raise
        raise errors.exceptions[0] from errors.exceptions[0].__cause__


async def off_loop_if_large(size: int, work: Callable[[], T]) -> T:
    """Run `work` in a thread if its input has so many characters that it could hold up a deadline."""
    return await anyio.to_thread.run_sync(work, abandon_on_cancel=True) if size > _LARGE else work()


async def preload(module: str) -> None:
    """Import a large library in a thread, so that deadlines and other sessions keep running."""
    if module not in _loaded:
        await anyio.to_thread.run_sync(importlib.import_module, module, abandon_on_cancel=True)
        _loaded.add(module)


class BackgroundTasks:
    """The background tasks of one owner, such as a session, which end with it."""

    def __init__(self, group: TaskGroup) -> None:
        self._group = group
        self._running: dict[anyio.CancelScope, anyio.Event] = {}

    def start(self, task: Callable[[], Awaitable[None]]) -> anyio.CancelScope:
        """Cancel the returned scope to end this task alone."""
        scope = anyio.CancelScope()
        self._running[scope] = anyio.Event()
        self._group.start_soon(self._run, task, scope)
        return scope

    async def end_all(self) -> None:
        for scope in self._running:
            scope.cancel()
        await self.wait_for_all()

    async def wait_for_all(self) -> None:
        for ended in list(self._running.values()):
            await ended.wait()

    async def _run(self, task: Callable[[], Awaitable[None]], scope: anyio.CancelScope) -> None:
        try:
            with scope:
                await task()
        except Exception:  # it must not take the other sessions down
            log.exception("a background task failed")
        finally:
            self._running.pop(scope).set()


def backoff(first: float, longest: float) -> Iterator[float]:
    """Yield pauses in seconds that double up to `longest`, with jitter so that clients fall out of step."""
    pause = first
    while True:
        yield pause * (1 + os.urandom(1)[0] / 1024)  # `random` is slow to import
        pause = min(pause * 2, longest)
