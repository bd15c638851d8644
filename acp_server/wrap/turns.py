"""A session's turns and open prompts, and how they stop whatever the agent does."""

from collections.abc import AsyncIterator, Iterator
from contextlib import ExitStack, asynccontextmanager, contextmanager
from dataclasses import dataclass, field
from typing import Literal

import anyio

from acp_server.wire.peer import Peer
from acp_server.wrap.calls import Call
from acp_server.wrap.desk import SharedDesk

# The person stopped it; Sayso did, to hear from the person; the agent ran something forbidden.
Stop = Literal["cancelled", "paused", "forbidden"]

# How long the agent gets to end a turn that was stopped.
GRACE_SECONDS = 3


@dataclass(eq=False)
class Turn:
    stop: Stop | None = None
    # The wait for the agent's reply.
    patience: anyio.CancelScope = field(default_factory=anyio.CancelScope)
    ended: anyio.Event = field(default_factory=anyio.Event)


@dataclass(eq=False)
class _Wait:
    call: Call
    is_sub_agents: bool
    scope: anyio.CancelScope = field(default_factory=anyio.CancelScope)
    ended: anyio.Event = field(default_factory=anyio.Event)


class Turns:
    """Some agents take a message in mid-turn, so turns can overlap. They then share one turn of the desk."""

    def __init__(self, desk: SharedDesk, agent: Peer) -> None:
        self._desk = desk
        self._agent = agent
        self._turns: list[Turn] = []
        self._at_desk = 0
        self._desk_turn = ExitStack()
        self._waits: list[_Wait] = []
        # The editor has been told that a turn is over, but the agent has not said so.
        self.abandoned = False

    @property
    def is_running(self) -> bool:
        return bool(self._turns)

    @property
    def is_waiting(self) -> bool:
        return bool(self._waits)

    @property
    def is_stopping(self) -> bool:
        return self.abandoned or any(turn.stop for turn in self._turns[-1:])

    @asynccontextmanager
    async def take(self) -> AsyncIterator[Turn]:
        """A turn that follows a stopped one waits for it."""
        turn, stopped = Turn(), [earlier for earlier in self._turns if earlier.stop]
        self._turns.append(turn)
        try:
            for earlier in stopped:
                await earlier.ended.wait()
            self.abandoned = False
            with self._desk_in_turn():
                yield turn
        finally:
            self._turns.remove(turn)
            turn.ended.set()

    @contextmanager
    def waiting(self, call: Call, *, is_sub_agents: bool = False) -> Iterator[None]:
        """For the agent's request while it is at the gate. Withdrawing it skips the rest of the block."""
        wait = _Wait(call, is_sub_agents)
        self._waits.append(wait)
        if self.is_stopping:
            wait.scope.cancel()
        try:
            with self._desk.updates.speaking(), wait.scope:
                yield
        finally:
            self._waits.remove(wait)
            wait.ended.set()

    def stop(self, why: Stop, *, agent_knows: bool = False) -> None:
        if not agent_knows:
            self._agent.notify("session/cancel", {"sessionId": self._desk.gate.id})
        for wait in self._waits:
            wait.scope.cancel()
        for turn in self._turns:
            turn.stop = turn.stop if turn.stop == "forbidden" else why
            turn.patience.deadline = min(turn.patience.deadline, anyio.current_time() + GRACE_SECONDS)

    def withdraw(self, calls: list[Call]) -> None:
        for wait in self._waits:
            if wait.call in calls:
                wait.scope.cancel()

    async def withdraw_leftovers(self) -> None:
        """The agent ended its turn, so it has stopped waiting. A sub-agent may still be at work."""
        if self._at_desk > 1:
            return
        left = [wait for wait in self._waits if wait.scope.cancel_called or not wait.is_sub_agents]
        for wait in left:
            wait.call.is_given_up |= not wait.scope.cancel_called
            wait.scope.cancel()
        for wait in left:
            await wait.ended.wait()

    @contextmanager
    def _desk_in_turn(self) -> Iterator[None]:
        if not self._at_desk:
            self._desk_turn.enter_context(self._desk.turn())
        self._at_desk += 1
        try:
            yield
        finally:
            self._at_desk -= 1
            if not self._at_desk:
                self._desk_turn.close()
