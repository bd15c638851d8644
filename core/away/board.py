"""Publishes what this process's sessions are doing, and brings them the messages that are sent to them."""

import time
from collections.abc import AsyncIterator
from contextlib import ExitStack, asynccontextmanager, suppress
from typing import Protocol

import anyio
from anyio.abc import TaskGroup

from core.away.sessions import CLOSED
from core.processes import wakeup
from core.store.database import StoreError
from core.store.live import LiveSession, Message
from core.store.presence import process_name
from core.store.state import State
from core.tasks import task_group

_LIVE = "live-"
# With a wake-up socket, polling is only for a wake-up that was lost. A message lapses after 5 seconds.
_POLL_SECONDS = 2 if wakeup.IS_SUPPORTED else 0.5
# A turn's first words go out before its status is written.
_PUBLISH_DELAY_SECONDS = 0.02


class Recipient(Protocol):
    """A live session, as the board sees it."""

    def status(self) -> LiveSession: ...

    def refusal(self, message: Message) -> str:
        """Why it will not take the message. Empty if it will."""

    def take(self, message: Message) -> None: ...


@asynccontextmanager
async def open_board(state: State) -> AsyncIterator["Board"]:
    with ExitStack() as held:
        async with task_group() as tasks:
            yield (board := Board(state, tasks, held))
            tasks.cancel_scope.cancel()
        await board.withdraw_all()


class Board:
    """One process's rows in `live_sessions`. They count for as long as it holds its lock."""

    def __init__(self, state: State, tasks: TaskGroup, held: ExitStack) -> None:
        self._state = state
        self._tasks = tasks
        self._held = held
        self._owner = process_name(_LIVE)
        self._sessions: dict[str, Recipient] = {}
        self._published: dict[str, LiveSession] = {}
        self._generation = 0
        self._news = anyio.Event()
        self._is_started = False

    def add(self, session_id: str, session: Recipient) -> None:
        self._sessions[session_id] = session
        if not self._is_started:
            self._is_started = True
            self._tasks.start_soon(self._run)
        self.refresh()

    def remove(self, session_id: str) -> None:
        self._sessions.pop(session_id, None)
        self.refresh()

    def refresh(self) -> None:
        """Have every changed status published soon."""
        self._news.set()

    async def withdraw_all(self) -> None:
        """Show the sessions as closed now. The process lives on for a moment, to send its last notices."""
        with suppress(StoreError), anyio.move_on_after(1):
            for session_id in self._published:
                await self._state.live.withdraw(self._owner, session_id)

    async def _run(self) -> None:
        if next_wakeup := self._held.enter_context(wakeup.listening(self._owner)):
            self._tasks.start_soon(self._follow_wakeups, next_wakeup)
        is_present = False
        while True:
            with anyio.move_on_after(_POLL_SECONDS):
                await self._news.wait()
                await anyio.sleep(_PUBLISH_DELAY_SECONDS)
            self._news = anyio.Event()
            with suppress(StoreError):  # the sessions report it, and this is tried again
                if not is_present:
                    self._held.enter_context(self._state.presence.holding(self._owner))
                    is_present = True
                    await self._forget_dead()
                await self._exchange()

    async def _follow_wakeups(self, next_wakeup: wakeup.Wait) -> None:
        while True:
            await next_wakeup()
            self.refresh()

    async def _forget_dead(self) -> None:
        await self._state.database.connect()
        await self._state.live.forget_dead()
        self._state.presence.remove_stale(_LIVE, time.time())

    async def _exchange(self) -> None:
        live, database = self._state.live, self._state.database
        self._state.presence.renew()
        await database.connect()
        for message_id, message in live.waiting_messages(self._owner, time.time()):
            session = self._sessions.get(message.session_id)
            refusal = session.refusal(message) if session else CLOSED
            if await live.settle_message(message_id, refusal) and session and not refusal:
                session.take(message)
        if self._generation != database.generation or not database.path.exists():
            self._published.clear()
        for session_id in self._published.keys() - self._sessions.keys():
            await live.withdraw(self._owner, session_id)
            del self._published[session_id]
        for session_id, session in list(self._sessions.items()):
            if (status := session.status()) != self._published.get(session_id):
                await live.publish(self._owner, status)
                self._published[session_id] = status
        self._generation = database.generation
