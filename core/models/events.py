"""The data of server-sent events.

httpx2 can read these too, but slowly enough to set the pace of a reply, which is one event a token.
"""

from core.lines import LineSplitter, Oversized
from core.models.messages import ModelError

_EVENT_BYTES = 32 * 2**20


class EventReader:
    def __init__(self) -> None:
        self._lines = LineSplitter(_EVENT_BYTES)
        self._data = bytearray()

    def feed(self, received: bytes) -> list[str]:
        """The events that `received` completes. Those without data, such as keep-alives, are left out."""
        events = []
        for line in self._lines.feed(received):
            if isinstance(line, Oversized) or len(self._data) > _EVENT_BYTES:
                raise ModelError(f"The model server sent an event of over {_EVENT_BYTES >> 20} MiB.")
            if line.startswith(b"data:"):
                self._data += line[5:].removeprefix(b" ").removesuffix(b"\r") + b"\n"
            elif self._data and line in (b"", b"\r"):
                events.append(self._data[:-1].decode(errors="replace"))
                self._data.clear()
        return events
