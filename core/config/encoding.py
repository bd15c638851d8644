"""Text files as editors save them: with a BOM, as UTF-16, with CRLF. They are written back the same way."""

from typing import NamedTuple

from core.errors import SaysoError

_BOM = "\ufeff"
# UTF-32 comes first, as its little-endian BOM starts with UTF-16's.
_WIDE = ("utf-32-le", "utf-32-be", "utf-16-le", "utf-16-be")


class TextFile(NamedTuple):
    # With the line ends that `newline` names turned into "\n".
    text: str = ""
    encoding: str = "utf-8"
    bom: str = ""
    newline: str = "\n"

    @classmethod
    def decode(cls, data: bytes) -> "TextFile":
        """Never fails: bytes that are not Unicode are read as Latin-1."""
        for encoding in (*(wide for wide in _WIDE if _starts_as(data, wide)), "utf-8", "latin-1"):
            try:
                text = data.decode(encoding)
                break
            except UnicodeDecodeError:
                continue
        bom = next((mark for mark in (_BOM, _BOM.encode().decode("latin-1")) if text.startswith(mark)), "")
        newline = "\r\n" if 0 < text.count("\r\n") == text.count("\n") else "\n"
        return cls(text.removeprefix(bom).replace(newline, "\n"), encoding, bom, newline)

    def encode(self, text: str) -> bytes:
        try:
            return (self.bom + text.replace("\n", self.newline)).encode(self.encoding)
        except UnicodeEncodeError as error:
            raise SaysoError(
                f"{error.object[error.start]!a} cannot be stored in a file saved as {self.encoding}."
            ) from None


def _starts_as(data: bytes, encoding: str) -> bool:
    first = data[: len("a".encode(encoding))].decode(encoding, errors="ignore")
    return first == _BOM or "\0" < first < "\x80"
