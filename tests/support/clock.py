"""A clock that moves only when a test moves it."""

import anyio

from core.gate.clock import Clock


class FakeClock(Clock):
    def __init__(self):
        self._monotonic, self._wall = 0.0, 1_800_000_000.0
        self._moved = anyio.Event()

    def monotonic(self):
        return self._monotonic

    def wall(self):
        return self._wall

    async def sleep(self, seconds):
        wake_at = self._monotonic + seconds
        while self._monotonic < wake_at:
            await self._moved.wait()

    def advance(self, seconds):
        self._monotonic += seconds
        self._wall += seconds
        self._moved.set()
        self._moved = anyio.Event()

    def jump_wall(self, seconds):
        """As when a laptop wakes up, or someone sets the time. Nothing is woken."""
        self._wall += seconds


async def let_tasks_run():
    """Enough turns of the event loop for whatever can go on without the clock to do so."""
    for _ in range(30):
        await anyio.lowlevel.checkpoint()
