"""Time as the gate sees it."""

import time

import anyio

# The monotonic clock stops while a laptop sleeps, so long waits look at the wall clock this often.
_CHECK_SECONDS = 1.0


class Clock:
    """The system's clocks. Tests replace it with a fake."""

    def monotonic(self) -> float:
        return time.monotonic()

    def wall(self) -> float:
        return time.time()

    async def sleep(self, seconds: float) -> None:
        await anyio.sleep(seconds)


class Deadline:
    """A moment that has passed as soon as the wall clock or the monotonic clock says so, and stays passed."""

    def __init__(self, clock: Clock, seconds: float) -> None:
        self._clock = clock
        self._monotonic_end = clock.monotonic() + seconds
        self._passed = False
        self.expires_at = clock.wall() + seconds

    def remaining(self) -> float:
        left = min(self._monotonic_end - self._clock.monotonic(), self.expires_at - self._clock.wall())
        self._passed = self._passed or left <= 0
        return 0 if self._passed else left

    def has_passed(self) -> bool:
        return self.remaining() == 0

    async def wait(self) -> None:
        while left := self.remaining():
            await self._clock.sleep(min(left, _CHECK_SECONDS))
