"""Saves one open session as it goes, in batches.

Nothing that fails to be written is dropped: it waits in memory, the person is told, and it is tried again.
A process claims a session only for a turn, so a session can be open in two and still has one writer.
"""

import time
from collections.abc import AsyncIterator, Callable
from contextlib import ExitStack, asynccontextmanager

import anyio

from core.errors import SaysoError
from core.store.database import StoreError
from core.store.sessions import Header, Sessions, Track

# A piece of streamed text, with its kind. Neighbours of one kind are saved as one.
Text = tuple[str, str]

_BATCH_SECONDS = 0.2
_RETRY_SECONDS = 1


class SessionDeletedError(SaysoError):
    def __init__(self) -> None:
        super().__init__("This session was deleted in another window. Start a new one.")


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
        self._claim: ExitStack | None = None
        self._in_turn = False
        self._failing = False

    def add(self, track: Track, entry: object) -> None:
        self._unsaved[track].append(entry)
        self._changed.set()

    def add_text(self, track: Track, kind: str, text: str) -> None:
        entries = self._unsaved[track]
        if entries and isinstance(last := entries[-1], tuple) and last[0] == kind:
            entries[-1] = kind, last[1] + text
        else:
            self.add(track, (kind, text))

    def save_header(self) -> None:
        self._changed.set()

    @asynccontextmanager
    async def turn(self) -> AsyncIterator[bool]:
        """Yields whether another process has added to the session meanwhile.

        Raises SessionBusyError, SessionDeletedError or StoreError, and then no turn may start.
        """
        moved_on = False if self._claim else await self._begin()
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

    async def try_to_save(self, timeout: float = 0, *, claim: bool = True) -> None:
        """Save now, even in a cancelled task. With no `timeout`, a locked store is left to the next batch."""
        with anyio.move_on_after(timeout, shield=True) as waiting:
            await self._save_or_tell(claim=claim)
        if waiting.cancelled_caught and timeout:
            self._tell(f"Another program keeps {self._sessions.path} locked. Close that program.")

    async def save(self, *, claim: bool = True) -> None:
        """Raises StoreError. With `claim` off, a claim that is still due is left to the next batch."""
        adds = any(self._unsaved.values())
        if claim and (adds or self._in_turn):
            self._take_claim()
        if not self._changed.is_set():
            return
        if adds:
            self.header.updated_at = time.time()
        await self._sessions.save(self.header, self._unsaved, create=adds or not self._revision)
        # Nothing else has run since the write, so all of this is in it.
        if self._unsaved["display"]:
            self._revision = self._sessions.revision(self.header.id)
        for entries in self._unsaved.values():
            entries.clear()
        if claim:  # or else the next batch must come, to take it
            self._changed = anyio.Event()
        self._failing = False
        self._let_go()

    def close(self) -> None:
        if self._claim:
            self._claim.close()
            self._claim = None

    async def _save_or_tell(self, *, claim: bool = True) -> None:
        try:
            await self.save(claim=claim)
        except StoreError as error:
            self._tell(str(error))

    def _tell(self, problem: str) -> None:
        if not self._failing:
            self._failing = True
            self._warn(f"This session is not being saved. {problem} Sayso keeps trying while it runs.")

    async def _begin(self) -> bool:
        """An empty session is claimed with its first batch, as loading the lock would delay the answer."""
        session_id = self.header.id
        if self._sessions.revision(session_id):
            await self._sessions.wait_until_idle(session_id)
            self._take_claim()
        seen, revision = self._revision, self._sessions.revision(session_id)
        if seen and not revision:
            self.close()
            raise SessionDeletedError
        self._revision = revision
        return revision != seen

    def _take_claim(self) -> None:
        if not self._claim:
            claim = ExitStack()
            claim.enter_context(self._sessions.claim(self.header.id))
            self._claim = claim

    def _let_go(self) -> None:
        if not (self._in_turn or any(self._unsaved.values())):
            self.close()
