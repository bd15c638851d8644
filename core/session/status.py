"""A session as other processes see it: its status, and the messages that it takes from them."""

import time
from contextlib import suppress

from msgspec.structs import replace

from core.away.sessions import COMMAND_LINE, NOT_RUNNING, RETRY, no_messages_from
from core.errors import SaysoError
from core.session.events import Changed, Closed, Event, TurnBegan, TurnEnded
from core.session.overview import status_of
from core.session.session import Session
from core.session.slash import is_command
from core.session.summary import Summary
from core.session.turn import UserInput
from core.store.database import StoreError
from core.store.live import LiveSession, Message, SessionState


class Status:
    """The subscriber that keeps a session's row on the board current, and its `Recipient` there."""

    def __init__(self, session: Session) -> None:
        self._session = session
        self._updated_at = time.time()

    def __call__(self, event: Event) -> None:
        if isinstance(event, TurnBegan | TurnEnded):
            self._updated_at = time.time()
        if isinstance(event, TurnBegan | TurnEnded | Changed):
            self._session.runtime.board.refresh()
        elif isinstance(event, Closed):
            self._session.runtime.board.remove(self._session.id)

    def status(self) -> LiveSession:
        session = self._session
        status = status_of(session.runtime.state.home, session.journal.header, session.summary, self._state())
        with suppress(StoreError):
            # An undo from elsewhere outdates these.
            if (status.check or status.changes) and session.journal.is_behind():
                saved = session.journal.summary(Summary) or Summary()
                status = replace(status, check=saved.check, changed=saved.changed, changes=saved.changes)
        pause = session.turn.pauses[-1] if session.turn and session.turn.pauses else None
        return replace(status, pause=pause, updated_at=self._updated_at)

    def refusal(self, message: Message) -> str:
        """A message is never consent, so from elsewhere it cannot change a mode or run a command."""
        session, gate = self._session, self._session.gate
        try:
            settings = gate.settings
        except SaysoError as error:
            return str(error)
        is_transport = message.route != COMMAND_LINE
        if is_transport and not settings.notifications.takes_replies_from(message.route):
            return no_messages_from(message.route)
        if message.text is None:
            return "" if session.can_stop else NOT_RUNNING
        if message.text.strip() == RETRY:
            return "" if session.is_busy or gate.expired.all() else "Nothing is left to ask again about."
        if is_command(message.text):
            return f"/stop, {RETRY}, /changes and /usage are the only slash commands that work from here."
        if is_transport and gate.runs_everything_unasked:
            return f"This session's approvals are off, so from here it takes only {RETRY} and a stop."
        return ""

    def take(self, message: Message) -> None:
        if message.text is None:
            self._session.stop()
        else:
            self._session.submit(UserInput(message.text, message.route))

    def _state(self) -> SessionState:
        session = self._session
        if session.gate.is_waiting:
            return "waiting"
        if session.is_busy:
            return "working"
        if session.summary.has_failed:
            return "failed"
        return "stalled" if session.gate.expired.all() else "idle"
