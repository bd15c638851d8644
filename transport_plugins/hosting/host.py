"""The `Host` that a plugin gets: its way to the prompts and sessions of every Sayso process."""

import math
from collections.abc import Awaitable
from contextlib import suppress

import msgspec
from msgspec.structs import replace

from core.away.sessions import RETRY, LiveSessions
from core.errors import SaysoError
from core.files.atomic import make_private_dir, write_atomically
from core.gate.inbox import Inbox, Receipt
from core.prompts import Answer, Outcome, Prompt
from core.session.reports import send_or_report
from core.store.database import StoreError
from core.store.ledger import Filter
from core.store.live import LiveSession
from core.store.state import State
from transport_plugins.hosting.messages import Start


class LedgerHost:
    """A `Host` on the store. Each session checks for itself whether it may take a transport's messages."""

    def __init__(self, state: State, start: Start) -> None:
        self.takes_replies = start.takes_replies
        self._shows_tasks = start.gets_notices
        self._route = start.name
        self._state = state
        self._ledger = state.ledger
        self._inbox = Inbox(state)
        self._live = LiveSessions(state)
        self._notes = state.home.state_dir / "notes" / start.name
        self._latest = self._notes.with_name(f"{start.name}.latest")

    async def pending(self) -> list[Prompt]:
        return [self._as_allowed(prompt) for prompt in await self._inbox.pending(self._route)]

    async def prompt(self, prompt_id: str) -> Prompt | None:
        record = self._ledger.get(prompt_id)
        is_ours = record and self._route in (record.routes or ())
        return self._as_allowed(record.prompt) if is_ours and record and record.prompt else None

    async def outcome(self, prompt_id: str) -> Outcome | None:
        await self.pending()  # which cancels the prompts of processes that died
        record = self._ledger.get(prompt_id)
        return record.to_outcome() if record and self._route in (record.routes or ()) else None

    async def submit(self, answer: Answer) -> Receipt:
        try:
            return await self._inbox.submit(checked(answer), self._route)
        except TypeError:
            return Receipt("invalid", "That is not an answer, so nothing changed.")
        except StoreError as error:
            return Receipt("invalid", f"The answer was not recorded. {error}")

    async def remember(self, prompt: Prompt, note: str) -> None:
        draft = make_private_dir(self._notes) / f"{prompt.id}.new"
        draft.touch(0o600)
        draft.write_text(note, "utf-8")
        draft.replace(self._notes / prompt.id)

    async def recall(self, prompt: Prompt) -> str:
        with suppress(FileNotFoundError):
            return (self._notes / prompt.id).read_text("utf-8")
        return ""

    def drop_old_notes(self) -> None:
        for note in self._notes.glob("*"):
            record = self._ledger.get(note.stem)
            if not record or record.outcome:
                note.unlink(missing_ok=True)

    async def sessions(self) -> list[LiveSession]:
        with suppress(StoreError):
            return await self._live.all() if self.takes_replies else []
        return []

    async def latest_session_id(self) -> str:
        with suppress(OSError, ValueError):
            return self._latest.read_text("utf-8")
        return ""

    async def note_latest(self, session_id: str, *, is_notice: bool) -> None:
        """Record which session the person heard from. A prompt does not displace a live session's notice."""
        if not (self.takes_replies and session_id):
            return
        if is_notice or not await self._session(await self.latest_session_id()):
            with suppress(SaysoError):
                write_atomically(self._latest, session_id.encode())

    async def send(self, session_id: str, text: str, *, by: str = "", key: str = "") -> Receipt:
        return await _recorded(send_or_report(self._state, session_id, text, self._route, by=by, key=key))

    async def ask_again(
        self, session_id: str, *, by: str = "", key: str = "", as_of: float | None = None
    ) -> Receipt:
        if (session := await self._session(session_id)) and not self._has_undone_step(session, as_of):
            return Receipt("late", "Nothing from then is left to ask about, so nothing was done.")
        return await self.send(session_id, RETRY, by=by, key=key)

    async def stop(
        self, session_id: str, *, by: str = "", key: str = "", as_of: float | None = None
    ) -> Receipt:
        # While a turn runs, `updated_at` is when it began.
        if as_of is not None and (session := await self._session(session_id)) and session.updated_at > as_of:
            return Receipt("late", "That turn is over, so nothing was stopped.")
        return await _recorded(self._live.stop(session_id, self._route, by=by, key=key))

    def _as_allowed(self, prompt: Prompt) -> Prompt:
        return prompt if self._shows_tasks else replace(prompt, task="")

    async def _session(self, session_id: str) -> LiveSession | None:
        return next((each for each in await self.sessions() if each.session_id == session_id), None)

    def _has_undone_step(self, session: LiveSession, as_of: float | None) -> bool:
        """False only if every undone step is known to have first expired after `as_of`."""
        first_asked: dict[str, float] = {}
        for record in self._ledger.history(Filter(session_id=session.session_id, outcome="expired")):
            first_asked[record.title] = min(record.created_at, first_asked.get(record.title, math.inf))
        return any(as_of is None or first_asked.get(title, 0) <= as_of for title in session.expired)


async def _recorded(delivery: Awaitable[Receipt]) -> Receipt:
    try:
        return await delivery
    except StoreError as error:
        return Receipt("invalid", f"The message was not recorded. {error}")


def checked(answer: object) -> Answer:
    """Raises TypeError unless this is an Answer through and through, which its constructor does not check."""
    if isinstance(answer, Answer):
        with suppress(msgspec.MsgspecError, TypeError, ValueError):
            return msgspec.json.decode(msgspec.json.encode(answer), type=Answer)
    raise TypeError("not an answer")
