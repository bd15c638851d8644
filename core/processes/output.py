"""A command's output, kept within a fixed size however much there is."""

import re

_TERMINAL_CODES = re.compile(r"\x1b\[[0-?]*[ -/]*[@-~]|\x1b\][^\x07\x1b]*(?:\x07|\x1b\\)")


class CappedOutput:
    """Keeps the start, which says what began, and the end, which says how it went."""

    def __init__(self, head: int = 10_000, tail: int = 20_000) -> None:
        self._head_size, self._tail_size = head, tail
        self._kept = bytearray()
        self.total = 0

    def add(self, data: bytes) -> None:
        self.total += len(data)
        self._kept += data
        del self._kept[self._head_size : -self._tail_size]

    def text(self) -> str:
        kept = self._kept
        if left_out := self.total - len(kept):
            note = f"\n[... {left_out:,} bytes of output left out ...]\n".encode()
            kept = kept[: self._head_size] + note + kept[self._head_size :]
        return _TERMINAL_CODES.sub("", kept.decode(errors="replace")).replace("\r\n", "\n")
