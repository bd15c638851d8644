"""A file as the person sees it: the editor's buffer where there is one, else what is on the disk."""

import hashlib
import os
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import anyio

from core.agent.conversation import Conversation
from core.errors import SaysoError
from core.files import no_follow
from core.files.text_file import TextFile
from core.session.session import Session
from core.session.shell import locate
from core.tasks import off_loop_if_large
from core.text.display import valid_unicode

LARGEST_BYTES = 8 * 2**20
# A network drive can hang.
_DISK_SECONDS = 30


class BinaryFileError(SaysoError):
    """The file is not text."""


class Place(NamedTuple):
    # With every link followed. This is the file that is decided on, shown and changed.
    real: Path
    # For people and the model: relative, where it is inside the session's folder.
    name: str
    # Absolute, as the editor knows it. The session's folder may itself be a link.
    in_editor: str
    # The path as it was given, if links lead from there to the file.
    link: str = ""


class Document(NamedTuple):
    """A file as it was when it was opened."""

    place: Place
    # None if there is no such file.
    file: TextFile | None
    # A fingerprint of the bytes on the disk.
    on_disk: int
    through_editor: bool = False
    # Why it cannot be changed, if it cannot.
    obstacle: str = ""
    # `file` holds only its start.
    is_huge: bool = False


class _Sighting(NamedTuple):
    """Fingerprints of a file's two texts, when they were last looked at."""

    buffer: str
    disk: str


class Documents:
    """Opens and saves files for one conversation, which remembers what its model has seen of them."""

    def __init__(self, session: Session, conversation: Conversation) -> None:
        self._session = session
        self._cwd = session.gate.cwd
        self._conversation = conversation
        self._clients = session.clients
        self._sightings: dict[Path, _Sighting] = {}

    def for_conversation(self, conversation: Conversation) -> "Documents":
        """The same files for a sub-agent, which must also know when a buffer lags behind the disk."""
        documents = Documents(self._session, conversation)
        documents._sightings = self._sightings
        return documents

    @property
    def visited_folders(self) -> set[Path]:
        """The folders of the files that the model has read or written."""
        root = os.path.realpath(self._cwd)
        return {Path(root, folder) for folder in set(map(os.path.dirname, self._conversation.seen_files))}

    def locate(self, path: str) -> Place:
        if path.startswith("file://"):  # editors link to files this way
            path = _path_in(path)
        if "\0" in path:
            raise SaysoError("A path cannot hold a NUL character.")
        given = locate(self._session, str(Path(self._cwd, os.path.expanduser(path))))  # noqa: PTH111
        real, root = Path(os.path.realpath(given)), os.path.realpath(self._cwd)
        name = str(real.relative_to(root) if real.is_relative_to(root) else real)
        if name != valid_unicode(name):
            raise SaysoError(f"{name!a} is not a Unicode name, so it can be reached only by `terminal`.")
        in_editor = str(Path(self._cwd, name))
        link = "" if given == in_editor else given
        return Place(real, f"./{name}" if name.startswith("~") else name, in_editor, link)

    async def open(self, place: Place) -> Document:
        """Read a file. Raises SaysoError if it is not text."""
        saved = await _from_disk(place)
        # Editors hand other encodings over with losses, and would write them back as UTF-8.
        if not (buffers := self._clients.buffers) or saved.is_huge or (saved.file and not saved.file.is_utf8):
            return saved
        buffer = await buffers.read(place.in_editor)
        if saved.file is None and not buffer:  # some editors answer "" for a missing file
            return saved._replace(through_editor=buffer is not None or place.name != str(place.real))
        return saved if buffer is None else self._choose(saved, TextFile.decode(buffer.encode()))

    async def save(self, document: Document, data: bytes) -> None:
        """Write a document's new content to where the document came from."""
        place = document.place
        if not await anyio.Path(self._cwd).is_dir():  # or it would be made again, with this one file in it
            raise SaysoError(f"The project folder {self._cwd} is gone. Open the session where it is now.")
        if (buffers := self._clients.buffers) and document.through_editor:
            no_follow.make_folder_for(place.real)
            if await buffers.write(place.in_editor, data.decode()):
                with suppress(SaysoError):  # the editor may have formatted it
                    self.shown_to_model(await self.open(place))
                return
        await anyio.to_thread.run_sync(no_follow.write_bytes, place.real, data)
        written = await off_loop_if_large(len(data), lambda: _fingerprint(TextFile.decode(data)))
        self._conversation.saw_file(place.name, written)

    def shown_to_model(self, document: Document) -> None:
        self._conversation.saw_file(document.place.name, _fingerprint(document.file))

    def changed_behind_model(self, document: Document) -> bool:
        now = _fingerprint(document.file)
        return (
            document.file is not None and self._conversation.seen_files.get(document.place.name, now) != now
        )

    def _choose(self, saved: Document, buffer: TextFile) -> Document:
        place, now = saved.place, _Sighting(_fingerprint(buffer), _fingerprint(saved.file))
        last = self._sightings.get(place.real, now)
        if now.buffer != now.disk and now.buffer == last.buffer and now.disk != last.disk:
            # Something wrote to the disk, and the editor has not caught up.
            if last.buffer == last.disk:
                return saved
            obstacle = (
                f"{place.name} has unsaved changes and has also changed on disk. Ask the user to save it."
            )
            return saved._replace(file=buffer, obstacle=obstacle)
        self._sightings[place.real] = now
        if now.buffer == now.disk and buffer != saved.file:
            return saved  # the editor hides a BOM or the line ends, and may not put them back
        return saved._replace(file=buffer, through_editor=True)


def _path_in(address: str) -> str:
    from urllib.parse import urlsplit
    from urllib.request import url2pathname

    try:
        return url2pathname(urlsplit(address).path)
    except (ValueError, OSError) as error:
        raise SaysoError(f"{address} is not a valid file address.") from error


async def _from_disk(place: Place) -> Document:
    with anyio.move_on_after(_DISK_SECONDS):
        return await anyio.to_thread.run_sync(_read, place, abandon_on_cancel=True)
    raise SaysoError(f"The disk did not deliver {place.name} within {_DISK_SECONDS} seconds.")


def _read(place: Place) -> Document:
    data = no_follow.read_bytes(place.real, LARGEST_BYTES + 1)
    if data is None:
        return Document(place, None, hash(data))
    file = TextFile.decode(data[:LARGEST_BYTES])
    if file.is_binary:
        raise BinaryFileError(f"{place.name} is a binary file, so it cannot be read or edited as text.")
    if len(data) <= LARGEST_BYTES:
        return Document(place, file, hash(data))
    obstacle = f"{place.name} is over {LARGEST_BYTES >> 20} MiB, which is too large to edit."
    return Document(place, file, hash(data), obstacle=obstacle, is_huge=True)


def _fingerprint(file: TextFile | None) -> str:
    return hashlib.sha256(file.text.replace("\r\n", "\n").encode()).hexdigest()[:16] if file else ""
