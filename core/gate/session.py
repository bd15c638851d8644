"""One session's way through the gate: its queue, its grants and its breaker.

The built-in agent and wrapped agents both go through here. To cancel, cancel the calling task.
"""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Protocol

import anyio

from core.config.settings import PromptKind, Settings, Surface
from core.gate.clock import Deadline
from core.gate.describe import describe, describe_questions, presentable, presentable_question
from core.gate.gate import Gate
from core.gate.policy_context import policy_context
from core.gate.race import Race
from core.gate.subject import Subject
from core.gate.transport import Route, Transport
from core.policy.actions import Action, Command
from core.policy.decide import decide
from core.policy.verdicts import Decision, Grant, PolicyContext, SessionMode
from core.prompts import Outcome, Question, Status
from core.store.database import StoreError
from core.store.ledger import Entry

EDITOR = "editor"
_BLOCKS = ("hardline-deny", "user-deny", "plan-deny")
# Deciding on more characters than this can take long enough to hold up other sessions' deadlines.
_LONG_COMMAND = 4000


class DecisionListener(Protocol):
    """The session's own display. It hears of every decision, whoever made it and wherever."""

    def decided(self, call_id: str, title: str, outcome: Outcome) -> None: ...

    def warn(self, text: str) -> None: ...


@dataclass(frozen=True)
class GateServices:
    """What all the sessions of a process share."""

    gate: Gate
    settings: Callable[[], Settings]
    # The routes besides the editor's.
    routes: Callable[[Settings], Sequence[Route]]
    review: Callable[[Settings, str, str, Decision], Awaitable[bool]]
    surface: Surface = "interactive"
    yolo: bool = False


class SessionGate:
    def __init__(
        self,
        setup: GateServices,
        session_id: str,
        cwd: str,
        editor: Transport,
        audience: DecisionListener,
        queue: anyio.Lock | None = None,
    ) -> None:
        """Sessions that share a `queue` show one prompt at a time between them."""
        self.id = session_id
        self.cwd = cwd
        self.additional_dirs: Sequence[str] = ()
        self.mode: SessionMode = "default"
        self.grants: set[Grant] = set()
        # This session's own changes to the settings, such as a timeout picked in the editor.
        self.adjust: Callable[[Settings], Settings] = lambda settings: settings
        # The breaker has tripped: the turn must stop, and nothing more is asked or allowed in it.
        self.tripped = False
        self.refusals = 0
        self._setup = setup
        self._state = setup.gate.state
        self._editor = editor
        self._audience = audience
        self._queue = queue or anyio.Lock()
        self._reviewer_trusted = True

    @property
    def settings(self) -> Settings:
        return self.adjust(self._setup.settings())

    def begin_turn(self) -> None:
        """The count of refusals carries over: only a person's yes or answer resets it."""
        self.tripped = False
        self._reviewer_trusted = True

    def decide(self, action: Action) -> Decision:
        """What the policy says. Nothing is asked or recorded."""
        return decide(action, self._policy_context())

    async def approve(self, action: Action, call_id: str) -> Outcome:
        """Decide on an action, asking a person if need be. Before acting on a yes, call `mark_ran`.

        Raises StoreError, which means no, if the store cannot be used.
        """
        subject = Subject(call_id, describe(action), (isinstance(action, Command) and action.cwd) or self.cwd)
        decision = await self._decide(action)
        if await self._reviewer_clears(subject, decision):
            return await self._unless_blocked(
                action, subject, await self._record(subject, decision, "approved", "reviewer")
            )
        if decision.verdict == "ask-approval":
            waits = self._queue.locked()
            async with self._queue:
                # The answer to the prompt ahead may have granted this one too.
                decision = await self._decide(action) if waits else decision
                if decision.verdict == "ask-approval" and not self.tripped:
                    answered = await self._ask(subject, "approval", decision)
                    outcome = await self._unless_blocked(action, subject, answered)
                    await self._keep_grants(outcome, decision.grants)
                    return outcome
        return await (self._drop(subject, decision) if self.tripped else self._by_rule(subject, decision))

    async def clarify(
        self, questions: Sequence[Question], call_id: str, window: PromptKind = "clarify"
    ) -> Outcome:
        """Put questions to a person. `window` picks the timeout, for those that stand in for an approval."""
        shown = tuple(map(presentable_question, questions))
        subject = Subject(call_id, describe_questions(shown), self.cwd, shown)
        if (surface := self._setup.surface) != "interactive":
            return await self._record(subject, None, "undelivered", f"surface:{surface}", "nobody is present")
        async with self._queue:
            return await (self._drop(subject, None) if self.tripped else self._ask(subject, window, None))

    async def mark_ran(self, outcome: Outcome) -> None:
        """The last step before acting. It raises if the turn is cancelled or the record cannot be written."""
        await anyio.lowlevel.checkpoint_if_cancelled()
        await self._state.ledger.mark_ran(outcome.id)

    async def record_unasked(self, action: Action, call_id: str) -> Decision:
        """Put down what a wrapped agent did without asking, and return what the policy makes of it."""
        decision = self.decide(action)
        outcome = await self._record(
            Subject(call_id, describe(action), self.cwd), decision, "unasked", "agent"
        )
        await self._state.ledger.mark_ran(outcome.id)
        return decision

    def _policy_context(self) -> PolicyContext:
        return policy_context(
            self._state,
            self.settings,
            self.cwd,
            additional_dirs=self.additional_dirs,
            session_grants=self.grants,
            mode=self.mode,
            surface=self._setup.surface,
            yolo=self._setup.yolo,
        )

    async def _decide(self, action: Action) -> Decision:
        if isinstance(action, Command) and len(action.text) > _LONG_COMMAND:
            return await anyio.to_thread.run_sync(
                decide, action, self._policy_context(), abandon_on_cancel=True
            )
        return self.decide(action)

    async def _unless_blocked(self, action: Action, subject: Subject, outcome: Outcome) -> Outcome:
        """While the yes was awaited, a deny rule may have been added, the mode changed or a link moved."""
        if outcome.approved and (now := await self._decide(action)).verdict in _BLOCKS:
            return await self._by_rule(subject, now)
        return outcome

    async def _by_rule(self, subject: Subject, decision: Decision) -> Outcome:
        status: Status = "approved" if decision.verdict == "allow" else "denied"
        return await self._record(subject, decision, status, f"rule:{decision.rule}", decision.reason)

    async def _reviewer_clears(self, subject: Subject, decision: Decision) -> bool:
        if not (decision.reviewable and self._reviewer_trusted):
            return False
        cleared = await self._setup.review(self.settings, subject.shown.detail, subject.cwd, decision)
        return cleared and self._reviewer_trusted

    async def _ask(self, subject: Subject, window: PromptKind, decision: Decision | None) -> Outcome:
        settings, gate = self.settings, self._setup.gate
        timeout = settings.timeout_for(window)
        gate.prepare()
        deadline = Deadline(gate.clock, timeout)
        entry = self._entry(subject, decision)
        prompt = subject.prompt(entry, decision, timeout, deadline.expires_at)
        routes = [*self._editor_route(settings), *self._setup.routes(settings)]
        race = Race(prompt, deadline, routes, gate.clock, self._audience.warn)
        outcome = await gate.hold(
            race, entry, routes, partial(self._audience.decided, subject.call_id, prompt.title)
        )
        self._count(outcome, settings.approvals.denial_breaker_threshold)
        return outcome

    def _editor_route(self, settings: Settings) -> list[Route]:
        chosen = settings.transport(EDITOR)
        return [Route(EDITOR, self._editor, chosen.after)] if chosen.enabled else []

    def _count(self, outcome: Outcome, threshold: int) -> None:
        if outcome.status in ("approved", "answered"):
            self.refusals = 0
        elif outcome.status != "deferred":
            self.refusals += 1
            self._reviewer_trusted = False
            self.tripped = 0 < threshold <= self.refusals

    async def _keep_grants(self, outcome: Outcome, grants: Sequence[Grant]) -> None:
        if outcome.choice == "session":
            self.grants.update(grants)
        elif outcome.choice == "always":
            try:
                await self._state.grants.add(grants, self._setup.gate.clock.wall(), outcome.id)
            except StoreError as error:
                self._audience.warn(f"Allowed this once only: the grant was not saved. {error}")

    async def _drop(self, subject: Subject, decision: Decision | None) -> Outcome:
        return await self._record(subject, decision, "cancelled", "breaker", "too many prompts got no yes")

    async def _record(
        self, subject: Subject, decision: Decision | None, status: Status, decided_by: str, reason: str = ""
    ) -> Outcome:
        entry = self._entry(subject, decision)
        outcome = Outcome(
            id=entry.id, kind=subject.kind, status=status, decided_by=decided_by, reason=presentable(reason)
        )
        await self._state.ledger.record(entry, outcome)
        if status == "denied":
            self._reviewer_trusted = False
        self._audience.decided(subject.call_id, entry.title, outcome)
        return outcome

    def _entry(self, subject: Subject, decision: Decision | None) -> Entry:
        return subject.entry(decision, self.id, self._setup.surface, self._setup.gate.clock.wall())
