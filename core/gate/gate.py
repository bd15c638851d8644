"""A process's gate: it takes each prompt from its row in the ledger to its one outcome."""

import logging
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import ExitStack, asynccontextmanager, suppress
from functools import partial

import anyio
from anyio.abc import TaskGroup

from core.gate.clock import Clock
from core.gate.race import Race
from core.gate.transport import Route
from core.processes import wakeup
from core.processes.marks import OWNER
from core.prompts import Outcome, Prompt
from core.store.database import StoreError
from core.store.ledger import Entry
from core.store.presence import process_name
from core.store.state import State
from core.tasks import task_group

log = logging.getLogger(__name__)

_POLL_SECONDS = 0.05
# With a wake-up socket, polling is only for a wake-up that was lost.
_FALLBACK_POLL_SECONDS = 0.5
_SETTLED_SECONDS = 30
# How long transports get, at exit, to take their buttons away.
_EXIT_SECONDS = 1


@asynccontextmanager
async def open_gate(state: State, clock: Clock | None = None) -> AsyncIterator["Gate"]:
    with ExitStack() as held:
        async with task_group() as background:
            gate = Gate(state, clock or Clock(), background, held)
            try:
                yield gate
            finally:
                gate.stop_listening()
                background.cancel_scope.deadline = anyio.current_time() + _EXIT_SECONDS


class Gate:
    """Holds this process's open prompts, records their outcomes, and takes answers from other processes."""

    def __init__(self, state: State, clock: Clock, background: TaskGroup, held: ExitStack) -> None:
        self.state = state
        self.clock = clock
        self._background = background
        self._held = held
        self._owner: str | None = None
        self._races: dict[str, Race] = {}
        # For each open prompt, what writes its row.
        self._records: dict[str, Callable[[], Awaitable[None]]] = {}
        self._generation = 0
        self._collecting: anyio.CancelScope | None = None
        self._next_wakeup: wakeup.Wait | None = None
        self._listening = anyio.CancelScope()

    def prepare(self) -> None:
        """Do what is slow only the first time, so that it does not come out of a prompt's window."""
        with suppress(StoreError):  # `hold` meets it again, and reports it
            self._own()

    def stop_listening(self) -> None:
        self._listening.cancel()

    async def hold(
        self, race: Race, entry: Entry, routes: Sequence[Route], report: Callable[[Outcome], None]
    ) -> Outcome:
        """Run a prompt's race on the record. `report` hears the outcome even if the caller is cancelled."""
        record = partial(self._record, entry, race.prompt, [route.name for route in routes])
        try:
            self.state.presence.renew(OWNER)
            await record()
        except StoreError as error:
            report(outcome := race.prompt.outcome("undelivered", "ledger", str(error).rstrip(".")))
            return outcome
        self._enter(race, record)
        try:
            await race.run()
        finally:
            outcome = await self._settle(race)
            self._leave(race)
            report(outcome)
            for route in race.asked:
                self._background.start_soon(_report_outcome, route, race, outcome)
        await anyio.lowlevel.checkpoint_if_cancelled()
        return outcome

    async def _record(self, entry: Entry, prompt: Prompt, routes: Sequence[str]) -> None:
        await self.state.ledger.open(entry, prompt, routes, self._own())

    async def _restore_records(self) -> None:
        """Record the open prompts again, and take the lock again, if somebody has deleted their files."""
        database = self.state.database
        self.state.presence.renew(OWNER)
        await database.connect()
        if self._generation != database.generation or not database.path.exists():
            for record in list(self._records.values()):
                await record()
            self._generation = database.generation

    def _own(self) -> str:
        """Return this process's name in the ledger. Its prompts count as live while it holds that lock."""
        if self._owner is None:
            name = process_name(OWNER)
            self._held.enter_context(self.state.presence.holding(name))
            self._owner = name
            self._background.start_soon(self._close_orphans)
            self._next_wakeup = self._held.enter_context(wakeup.listening(name))
            if self._next_wakeup:
                self._background.start_soon(self._collect_answers, self._next_wakeup, self._listening)
        return self._owner

    async def _close_orphans(self) -> None:
        with suppress(StoreError):
            await self.state.ledger.close_orphans(self.clock.wall())
        self.state.presence.remove_stale(OWNER, self.clock.wall())

    async def _settle(self, race: Race) -> Outcome:
        """Record the race's outcome. A yes that cannot be recorded is not consent."""
        now = self.clock.wall()
        cause = "the ledger was locked"
        # A cancelled turn must end promptly, even when another program has locked the ledger.
        hurried = anyio.current_effective_deadline() <= anyio.current_time()
        with anyio.move_on_after(0.25 if hurried else None, shield=True):
            try:
                await self._restore_records()
                return await self.state.ledger.settle(race.conclude, now, race.winning_submission)
            except StoreError as error:
                cause = str(error).rstrip(".")
        outcome = race.conclude()
        if outcome.approved:
            outcome = race.prompt.outcome("undelivered", "ledger", cause)
        winner = race.winning_submission
        self._background.start_soon(
            self._persist, lambda: self.state.ledger.settle(lambda: outcome, now, winner)
        )
        return outcome

    async def _persist(self, write: Callable[[], Awaitable[object]]) -> None:
        while True:
            with suppress(StoreError):
                await write()
                return
            await self.clock.sleep(1)

    def _enter(self, race: Race, record: Callable[[], Awaitable[None]]) -> None:
        self._races[race.prompt.id], self._records[race.prompt.id] = race, record
        if self._collecting is None:
            self._collecting = anyio.CancelScope()
            pause = _FALLBACK_POLL_SECONDS if self._next_wakeup else _POLL_SECONDS
            self._background.start_soon(
                self._collect_answers, partial(self.clock.sleep, pause), self._collecting
            )

    def _leave(self, race: Race) -> None:
        del self._races[race.prompt.id], self._records[race.prompt.id]
        if self._collecting and not self._races:
            self._collecting.cancel()
            self._collecting = None

    async def _collect_answers(self, wait: wakeup.Wait, while_needed: anyio.CancelScope) -> None:
        """Bring in the answers from other processes, for all the open prompts, each time `wait` returns."""
        with while_needed:
            while True:
                await wait()
                with suppress(StoreError):
                    await self._restore_records()
                    for submitted in await self.state.answers.claim(self._own()):
                        race = self._races.get(submitted.answer.prompt_id)
                        if race and self.clock.wall() < submitted.lapses_at:
                            race.submit(submitted.route, submitted.answer, submitted.id)


async def _report_outcome(route: Route, race: Race, outcome: Outcome) -> None:
    with anyio.move_on_after(_SETTLED_SECONDS):
        try:
            await route.transport.settled(race.prompt, outcome)
        except Exception as error:
            log.warning("transport %s could not show an outcome: %s", route.name, error)
