"""The background tasks of one session, which end with it."""

import logging
from collections.abc import Awaitable, Callable

import anyio
from anyio.abc import TaskGroup

log = logging.getLogger(__name__)


class BackgroundTasks:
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
