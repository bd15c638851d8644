"""Saves one open session as it goes, in batches.

Nothing that fails to be written is dropped: it waits in memory, the person is told, and it is tried again.
A process claims a session only for a turn, so a session can be open in two and still has one writer.
"""

import time
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager

import anyio

from core.errors import SaysoError
from core.store.database import StoreError
from core.store.sessions import Header, Sessions, Track

# A piece of streamed text, with its kind. Neighbours of one kind are saved as one.
Text = tuple[str, str]

# How long the end of a turn waits for a locked store. A cancel must still feel prompt.
SAVE_SECONDS = 0.25
_BATCH_SECONDS = 0.2
_RETRY_SECONDS = 1


class SessionDeletedError(SaysoError):
    def __init__(self) -> None:
        super().__init__("This session was deleted, in another window or with `state.db`. Start a new one.")


class Journal:
    """The unsaved part of one open session, and the claim that lets this process add to it."""

    def __init__(self, sessions: Sessions, header: Header, warn: Callable[[str], None]) -> None:
        self.header = header
        self._sessions = sessions
        self._warn = warn
        self._unsaved: dict[Track, list[object]] = {"model": [], "display": []}
        self._changed = anyio.Event()
        # How much of the session this process has seen.
        self._revision = sessions.revision(header.id)
        # The header as this process last saved or read it.
        self._known = sessions.get(header.id)
        # The saves under way. They may have read an entry already, so then none is changed.
        self._saves = 0
        self._is_claimed = False
        self._in_turn = False
        self._failing = False

    def add(self, track: Track, entry: object) -> None:
        self._unsaved[track].append(entry)
        self._changed.set()

    def add_text(self, track: Track, kind: str, text: str) -> None:
        entries = self._unsaved[track]
        if entries and not self._saves and isinstance(last := entries[-1], tuple) and last[0] == kind:
            entries[-1] = kind, last[1] + text
        else:
            self.add(track, (kind, text))

    def save_header(self) -> None:
        self._changed.set()

    @asynccontextmanager
    async def turn(self) -> AsyncIterator[bool]:
        """Claim the session, and yield whether another process has added to it meanwhile.

        Raises SessionBusyError, SessionDeletedError or StoreError, and then no turn may start.
        """
        moved_on = False if self._is_claimed else await self._begin()
        self._in_turn = True
        try:
            yield moved_on
        finally:
            self._in_turn = False
            self._let_go()

    async def keep_saving(self) -> None:
        """Runs for as long as the session is open."""
        while True:
            await self._changed.wait()
            await anyio.sleep(_RETRY_SECONDS if self._failing else _BATCH_SECONDS)
            await self._save_or_tell()

    async def try_to_save(self, timeout: float = 0) -> None:
        """Save now, even in a cancelled task. With no `timeout`, a locked store is left to the next batch."""
        with anyio.move_on_after(timeout, shield=True) as waiting:
            await self._save_or_tell()
        if waiting.cancelled_caught and timeout:
            self._tell(f"Another program keeps {self._sessions.path} locked. Close that program.")

    async def save(self) -> None:
        """Raises StoreError."""
        if not self._changed.is_set():
            return
        if adds := any(self._unsaved.values()):
            self.header.updated_at = time.time()
        create = adds or not self._revision
        self._saves += 1
        try:
            saved = await self._sessions.save(self.header, self._unsaved, create=create, known=self._known)
        finally:
            self._saves -= 1
        self._known = saved.header
        if saved.counts["display"]:
            self._revision = self._sessions.revision(self.header.id)
        # A large batch is written in a thread, and more may have been added meanwhile.
        for track, count in saved.counts.items():
            del self._unsaved[track][:count]
        is_complete = self.header == saved.header and not any(self._unsaved.values())
        if is_complete and self._changed.is_set():  # or another save has renewed it, and that one is awaited
            self._changed = anyio.Event()
        self._failing = False
        self._let_go()

    def close(self) -> None:
        if self._is_claimed:
            self._sessions.release(self.header.id)
            self._is_claimed = False

    async def _save_or_tell(self) -> None:
        try:
            await self.save()
        except StoreError as error:
            self._tell(str(error))

    def _tell(self, problem: str) -> None:
        if not self._failing:
            self._failing = True
            self._warn(f"This session is not being saved. {problem} Sayso keeps trying while it runs.")

    async def _begin(self) -> bool:
        session_id = self.header.id
        await self._sessions.claim(session_id)
        self._is_claimed = True
        try:
            seen, self._revision = self._revision, self._sessions.revision(session_id)
            if seen and not self._revision:
                self._revision = seen
                raise SessionDeletedError
            self._take_up_picks()
        except SaysoError:
            self.close()
            raise
        return self._revision != seen

    def _take_up_picks(self) -> None:
        """Adopt the options that another window has picked, unless this one has newer picks to save."""
        stored, known = self._sessions.get(self.header.id), self._known
        if stored and known and self.header.options == known.options:
            self.header.options.clear()
            self.header.options.update(stored.options)
            known.options = stored.options

    def _let_go(self) -> None:
        if not (self._in_turn or any(self._unsaved.values())):
            self.close()
