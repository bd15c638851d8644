"""Frames waiting to be written, in order.

Adding one never waits, so even a cancelled task can send its last words. Whoever sends much calls `drain`.
"""

from collections.abc import Iterable, Iterator
from itertools import chain

import anyio
from anyio.abc import ByteSendStream

_HIGH_WATER_BYTES = 256 * 1024
_BATCH_BYTES = 2**20


class Outbox:
    def __init__(self, stream: ByteSendStream) -> None:
        self._stream = stream
        self._waiting: list[Iterable[bytes]] = []
        self._unsent_bytes = 0
        self._writing = False
        self._closed = False
        self._added = anyio.Event()
        self._written = anyio.Event()

    @property
    def is_backed_up(self) -> bool:
        """The other side reads too slowly. Updates that a later one replaces can be left out."""
        return self._unsent_bytes > _HIGH_WATER_BYTES

    def add(self, frame: bytes) -> None:
        self.add_parts([frame], len(frame))

    def add_parts(self, parts: Iterable[bytes], size: int) -> None:
        """Add a frame of about `size` bytes, whose parts are taken only as they are written."""
        if not self._closed:
            self._waiting.append(parts)
            self._unsent_bytes += size
            self._added.set()

    async def drain(self) -> None:
        """Let the writing start, and wait while too much is unsent."""
        if self._waiting and not self._writing:
            await anyio.lowlevel.checkpoint()
        while self.is_backed_up:
            await self._written.wait()

    async def flush(self) -> None:
        while self._unsent_bytes:
            await self._written.wait()

    async def run(self) -> None:
        """Write until the other side closes its end."""
        try:
            while True:
                await self._added.wait()
                frames, size = self._waiting, self._unsent_bytes
                self._waiting, self._added = [], anyio.Event()
                self._writing = True
                for batch in _batches(chain.from_iterable(frames)):
                    await self._stream.send(batch)
                self._writing = False
                self._unsent_bytes -= size
                self._written.set()
                self._written = anyio.Event()
        except (anyio.BrokenResourceError, anyio.ClosedResourceError, OSError):
            pass
        finally:
            self._closed, self._waiting, self._unsent_bytes = True, [], 0
            self._written.set()


def _batches(parts: Iterable[bytes]) -> Iterator[bytes]:
    """Join parts into few writes, none of which takes long to put together."""
    batch, size = [], 0
    for part in parts:
        batch.append(part)
        if (size := size + len(part)) >= _BATCH_BYTES:
            yield b"".join(batch)
            batch, size = [], 0
    if batch:
        yield b"".join(batch)
