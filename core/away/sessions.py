"""The live sessions of every Sayso process, and the way to send them a message from outside."""

import hashlib
import os
import time
from contextlib import suppress

import anyio

from core.gate.inbox import Receipt
from core.processes import wakeup
from core.processes.marks import started_by_agent
from core.store.database import StoreError
from core.store.live import LiveSession, Message
from core.store.state import State
from core.text.display import valid_unicode

# The route of `sayso send` and `sayso stop`, which needs no `notifications.replies`.
COMMAND_LINE = "cli"
RETRY, STOP = "/retry", "/stop"
CLOSED = "That session is no longer open, so nothing was done."
AGENTS_MAY_NOT = "An agent started this process, so it may not do that. Use your own terminal."
NOT_RUNNING = "No turn is running, so nothing was stopped."
# A message that its session has not taken by then lapses, so it cannot take effect much later.
_LAPSE_SECONDS = 5
_LAPSED = "The session did not take it in time, so nothing was done."


def no_messages_from(route: str) -> str:
    return (
        f"Sessions take no messages from {route}. To allow them, add it to "
        "`notifications.transports`, and turn `notifications.replies` on."
    )


class LiveSessions:
    """Lists live sessions, and hands them messages. The session itself decides whether to take one."""

    def __init__(self, state: State) -> None:
        self._state = state

    async def all(self) -> list[LiveSession]:
        """Every live session, the one with the latest news first."""
        await self._state.database.connect()
        sessions = (session for _, session in self._state.live.sessions().values())
        return sorted(sessions, key=lambda session: session.updated_at, reverse=True)

    async def send(self, session_id: str, text: str, route: str, *, by: str = "", key: str = "") -> Receipt:
        """Queue `text` after the running turn. A second message with the same `key` on a route is dropped."""
        if not text.strip():
            return Receipt("invalid", "The message is empty, so nothing was sent.")
        if text.strip() == STOP:
            return await self.stop(session_id, route, by=by, key=key)
        return await self._deliver(
            Message(session_id, valid_unicode(text), route, by), key, "The session has it."
        )

    async def stop(self, session_id: str, route: str, *, by: str = "", key: str = "") -> Receipt:
        """Cancel the session's turn, and the messages that wait behind it."""
        return await self._deliver(Message(session_id, None, route, by), key, "The turn was stopped.")

    async def _deliver(self, message: Message, key: str, success: str) -> Receipt:
        live = self._state.live
        if message.route == COMMAND_LINE and started_by_agent(self._state.home):
            return Receipt("invalid", AGENTS_MAY_NOT)
        await self._state.database.connect()
        if message.session_id not in (sessions := live.sessions()):
            return Receipt("late", CLOSED)
        owner, lapses_at = sessions[message.session_id][0], time.time() + _LAPSE_SECONDS
        message_id = hashlib.sha256(ascii((message.route, key or os.urandom(16))).encode()).hexdigest()
        if not await live.add_message(message_id, owner, message, lapses_at):
            return Receipt("late", "That was sent already, so nothing more was done.")
        wakeup.wake(owner)
        try:
            while live.refusal_of(message_id) is None and time.time() < lapses_at:  # noqa: ASYNC110
                await anyio.sleep(0.01)
        finally:
            if live.refusal_of(message_id) is None:
                with anyio.CancelScope(shield=True), suppress(StoreError):  # it lapses all the same
                    await live.settle_message(message_id, _LAPSED)
        refusal = live.refusal_of(message_id)
        if refusal is None or refusal == _LAPSED:
            return Receipt("late", _LAPSED)
        return Receipt("invalid", refusal) if refusal else Receipt("accepted", success)
