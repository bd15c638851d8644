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
        self._after_cr = False

    def feed(self, received: bytes) -> list[str]:
        """The events that `received` completes. Those without data, such as keep-alives, are left out."""
        events = []
        for line in self._lines.feed(self._with_plain_line_ends(received)):
            if isinstance(line, Oversized) or len(self._data) > _EVENT_BYTES:
                raise ModelError(f"The model server sent an event of over {_EVENT_BYTES >> 20} MiB.")
            field, _, value = line.partition(b":")
            if field == b"data":
                self._data += value.removeprefix(b" ") + b"\n"
            elif not line:
                if data := self._data[:-1]:
                    events.append(data.decode(errors="replace"))
                self._data.clear()
        return events

    def _with_plain_line_ends(self, received: bytes) -> bytes:
        """A line may end in CR, LF or both, and the two may arrive apart."""
        rest = received.removeprefix(b"\n") if self._after_cr else received
        self._after_cr = received.endswith(b"\r")
        return rest.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
