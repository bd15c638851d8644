"""Under any order of events a prompt has exactly one outcome, and nothing runs without a timely allow."""

import tempfile
from contextlib import ExitStack
from pathlib import Path

import anyio.from_thread
import msgspec
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, precondition, rule

from core.config.home import Home
from tests.support.clock import let_tasks_run
from tests.support.gate import WINDOW, open_bench

ROUTES = st.sampled_from(["editor", "phone"])
CHOICES = st.sampled_from(["once", "deny"])
# Events come in bursts, with no turn of the event loop inside one, so that they can tie.
EVENTS = st.one_of(
    st.tuples(st.just("answer"), ROUTES, CHOICES),
    st.tuples(st.just("answer_from_outside"), CHOICES),
    st.tuples(st.just("answer_wrongly"), ROUTES, st.sampled_from(["prompt_id", "digest", "reply"])),
    st.tuples(st.just("disconnect"), ROUTES),
    st.tuples(st.just("advance"), st.sampled_from([0.5, 0.5, 6, WINDOW - 1, WINDOW])),
    st.tuples(st.just("jump"), st.sampled_from([-2 * WINDOW, WINDOW / 2, 2 * WINDOW])),
    st.tuples(st.just("cancel")),
)


class GateMachine(RuleBasedStateMachine):
    @initialize(phone_after=st.sampled_from([0, 5]), wakeups_are_lost=st.booleans())
    def open(self, **options):
        self.stack = ExitStack()
        folder = Path(self.stack.enter_context(tempfile.TemporaryDirectory()))
        self.loop = self.stack.enter_context(anyio.from_thread.start_blocking_portal())
        opening = open_bench(Home(folder, folder), denial_breaker_threshold=0, **options)
        self.bench = self.stack.enter_context(self.loop.wrap_async_context_manager(opening))
        self.asked_at = {}
        self.allowed, self.cancelled_unrun, self.receipts = set(), set(), []
        self.loop.call(self._ask)

    def teardown(self):
        if hasattr(self, "stack"):
            with self.stack:
                self.loop.call(self.bench.wait, 3 * WINDOW)
                assert len(self.bench.outcomes) == len(self.asked_at), "a prompt outlived its deadline"
                self.check()

    @precondition(lambda self: len(self.bench.outcomes) == len(self.asked_at))
    @rule()
    def ask_again(self):
        self.loop.call(self._ask)

    @rule(events=st.lists(EVENTS, min_size=1, max_size=3))
    def burst(self, events):
        async def happen():
            for name, *arguments in events:
                getattr(self, f"_{name}")(*arguments)
            ran_before = len(self.bench.ran)
            await let_tasks_run()
            assert len(self.bench.ran) == ran_before or not self._is_overdue()

        self.loop.call(happen)

    @invariant()
    def check(self):
        bench, records = self.bench, self.loop.call(lambda: list(self.bench.state.ledger.history()))
        reported = {outcome.id: outcome for outcome in bench.outcomes}
        assert len(reported) == len(bench.outcomes)
        assert {r.id: r.to_outcome() for r in records if r.outcome} == reported
        assert {r.id for r in records if r.ran} == set(bench.ran)
        assert len(set(bench.ran)) == len(bench.ran)
        assert set(bench.ran) <= self.allowed - self.cancelled_unrun
        for transport in (bench.editor, bench.phone):
            assert transport.heard == [reported[p.id] for p in transport.shown if p.id in reported]
            assert not transport.is_asking or transport.shown[-1].id not in reported
        accepted = [receipt.outcome for receipt in self.receipts if receipt.status == "accepted"]
        assert all(reported[outcome.id] == outcome and accepted.count(outcome) == 1 for outcome in accepted)

    async def _ask(self):
        await self.bench.want()
        self.prompt = self.bench.editor.shown[-1]
        self.asked_at[self.prompt.id] = self.bench.clock.monotonic()

    def _note(self, choice):
        if choice == "once":
            self.allowed.add(self.prompt.id)

    def _is_overdue(self):
        clock = self.bench.clock
        return (
            clock.monotonic() >= self.asked_at[self.prompt.id] + WINDOW
            or clock.wall() >= self.prompt.expires_at
        )

    def _answer(self, route, choice):
        if getattr(self.bench, route).give(self.prompt.answer(choice)):
            self._note(choice)

    def _answer_from_outside(self, choice):
        async def submit(answer):
            self.receipts.append(await self.bench.inbox.submit(answer, "phone"))

        self._note(choice)
        self.bench.tasks.start_soon(submit, self.prompt.answer(choice))

    def _answer_wrongly(self, route, field):
        getattr(self.bench, route).give(
            msgspec.structs.replace(self.prompt.answer("once"), **{field: "answer"})
        )

    def _disconnect(self, route):
        getattr(self.bench, route).give(ConnectionError("gone"))

    def _advance(self, seconds):
        self.bench.clock.advance(seconds)

    def _jump(self, seconds):
        self.bench.clock.jump_wall(seconds)

    def _cancel(self):
        self.cancelled_unrun |= {self.prompt.id} - set(self.bench.ran)
        self.bench.cancel()


TestGate = GateMachine.TestCase
TestGate.settings = settings(max_examples=150, stateful_step_count=15)
