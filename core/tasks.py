"""Running tasks and threads beside the event loop's other work."""

from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from typing import TypeVar

import anyio
from anyio.abc import TaskGroup

T = TypeVar("T")

_LARGE = 4000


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
