"""One session's way through the gate: its queue, its grants and its breaker.

The built-in agent and wrapped agents both go through here. To cancel, cancel the calling task.
"""

from collections.abc import Callable, Sequence

import anyio
from msgspec.structs import replace

from core.config.settings import PromptKind, SessionMode, Settings
from core.gate.approval import Approval
from core.gate.breaker import Breaker
from core.gate.context import SessionContext
from core.gate.describe import describe, describe_questions, presentable_question
from core.gate.expired import ExpiredSteps
from core.gate.one_use import OneUseApprovals
from core.gate.policy_context import decide_off_loop, policy_context, without_scans
from core.gate.prompter import Prompter, Subject
from core.gate.safeguards import Safeguards
from core.gate.services import GateOwner, GateServices
from core.gate.transport import Transport
from core.policy.actions import Action, Command, Connect, Edit, McpCall, Unknown
from core.policy.decide import decide
from core.policy.verdicts import Decision, Grant, PolicyContext
from core.prompts import Outcome, Question
from core.store.database import StoreError

Amend = Callable[[Decision], Decision]

_BLOCKS = ("hardline-deny", "user-deny", "plan-deny")


def _may_change_files(action: Action, decision: Decision) -> bool:
    return decision.risk != "read-only" and isinstance(action, Command | Edit | McpCall | Unknown)


def _edited(action: Action) -> tuple[str, ...]:
    return action.paths if isinstance(action, Edit) else ()


def _as_decided(decision: Decision) -> Decision:
    return decision


class SessionGate:
    """Decides on one session's actions, and asks a person where the policy says to.

    outcome = await gate.approve(Command("make install"), call_id)
    if outcome.approved:
        await gate.mark_ran(outcome)
        ...
    """

    def __init__(
        self,
        services: GateServices,
        context: SessionContext,
        owner: GateOwner,
        editor: Transport,
        safeguards: Safeguards,
        queue: anyio.Lock | None = None,
    ) -> None:
        """Sessions that share a `queue` show one prompt at a time between them."""
        self.services = services
        self.context = context
        self.grants: set[Grant] = set()
        self.breaker = Breaker()
        self.expired = ExpiredSteps(owner.gate_changed)
        self.one_use = OneUseApprovals()
        self.prompter = Prompter(self, owner, editor)
        self._safeguards = safeguards
        self._state = services.gate.state
        self._owner = owner
        self._queue = queue or anyio.Lock()

    @property
    def id(self) -> str:
        return self.context.id

    @property
    def cwd(self) -> str:
        return self.context.cwd

    @property
    def additional_dirs(self) -> tuple[str, ...]:
        return self.context.additional_dirs

    @property
    def mode(self) -> SessionMode:
        """The mode in force: lower than the one picked while `auto` lacks its sandbox or a checkpoint."""
        return self._safeguards.mode_in_force(self.context.mode)

    @property
    def settings(self) -> Settings:
        """The settings in force for this session."""
        return self.context.override(self.services.settings(self.cwd))

    @property
    def has_proxy(self) -> bool:
        """Whether the commands of `auto` reach the network through Sayso's proxy."""
        return self._safeguards.has_proxy and not self.context.has_own_sandbox

    @property
    def is_waiting(self) -> bool:
        """Whether a prompt is open."""
        return self.prompter.is_waiting

    @property
    def tripped(self) -> bool:
        """Whether the breaker has stopped the turn."""
        return self.breaker.tripped

    @property
    def runs_everything_unasked(self) -> bool:
        approvals, surface = self.settings.approvals, self.services.surface
        if self.services.yolo or approvals.mode == "off" or self.context.agent_stops_asking:
            return True
        return surface != "interactive" and getattr(approvals, f"{surface}_mode") == "approve"

    def update(self, context: SessionContext) -> None:
        """Replace the session's context. The new one holds at once, even in the middle of a turn."""
        self.context = context

    def decide(self, action: Action, mode: SessionMode | None = None) -> Decision:
        """Return what the policy says, in `mode` or else the session's own. Nothing is asked or recorded."""
        return decide(action, self._policy_context(mode))

    async def decide_without_blocking(self, action: Action, mode: SessionMode | None = None) -> Decision:
        """Like `decide`, for an action that may be large, or may have the policy look through folders."""
        await self._state.database.connect()
        return await decide_off_loop(action, self._policy_context(mode))

    def is_blocked(self, action: Action, mode: SessionMode | None = None) -> bool:
        """Whether a hardline rule, a deny rule or plan mode forbids the action, whatever a person said."""
        return decide(action, without_scans(self._policy_context(mode), lambda _: [])).verdict in _BLOCKS

    async def approve(
        self, action: Action, call_id: str, request: object = None, amend: Amend = _as_decided
    ) -> Approval:
        """Decide on an action, asking a person if need be. Before acting on a yes, call `mark_ran`.

        If the prompt expires, `request` (or else the action) is kept in `expired`. Raises StoreError,
        which means no, if the store cannot be used. `amend` may change how a verdict to ask is carried out.
        """
        cwd = (isinstance(action, Command) and action.cwd) or self.cwd
        subject = Subject(call_id, await describe(action), cwd)
        await self.end_step(call_id)  # a wrapped agent may ask about one call twice
        outcome = await self.settle(action, subject, amend)
        if not outcome.approved:
            self._safeguards.checkpointing.forgo_save()
        self.expired.follow(request or action, subject.shown.title, action, outcome)
        is_change = _may_change_files(action, outcome.decision)
        return replace(outcome, call_id=call_id, edited=_edited(action)) if is_change else outcome

    async def clarify(
        self,
        questions: Sequence[Question],
        call_id: str,
        window: PromptKind = "clarify",
        request: object = None,
    ) -> Outcome:
        """Put questions to a person. `window` picks the timeout, for those that stand in for an approval."""
        shown = tuple(map(presentable_question, questions))
        subject = Subject(call_id, describe_questions(shown), self.cwd, shown)
        if (surface := self.services.surface) != "interactive":
            decided_by = f"surface:{surface}"
            return await self.prompter.record(subject, None, "undelivered", decided_by, "nobody is present")
        async with self._queue:
            outcome = await self.prompter.ask(subject, window, None)
        self.expired.follow(request or shown, subject.shown.title, shown, outcome)
        return outcome

    async def confirm(
        self, title: str, detail: str, reason: str, call_id: str, *, needs_person: bool = False
    ) -> Outcome:
        """Ask about something that Sayso itself is about to do for the person, such as an undo.

        With `needs_person`, no setting that approves everything answers for them.
        """
        action = Unknown(title, detail, ask_reason=reason if needs_person else "")
        subject, decision = Subject(call_id, await describe(action), self.cwd), self.decide(action, "default")
        if decision.verdict == "unattended-deny":
            decision = replace(decision, reason="Nobody is present to confirm it.")
        if decision.verdict != "ask-approval":
            return await self.prompter.by_rule(subject, decision)
        async with self._queue:
            return await self.prompter.ask(
                subject, "approval", replace(decision, rule="confirm", reason=reason)
            )

    async def check_mode(self) -> None:
        """Bring `mode` up to date. In `auto`, this starts and tests the sandbox the first time."""
        if self.context.mode == "auto":
            problem = self.context.cannot_confine
            if self.context.has_own_sandbox and self._safeguards.checkpointing.unsaved:
                problem = problem or "the agent's own sandbox cannot protect what no checkpoint holds"
            await self._safeguards.check_sandbox(self.context.folders, self.settings.sandbox, problem)

    async def mark_ran(self, outcome: Outcome) -> None:
        """The last step before acting. It raises if the turn is cancelled or the record cannot be written."""
        await anyio.lowlevel.checkpoint_if_cancelled()
        if isinstance(outcome, Approval) and outcome.call_id:
            await self._safeguards.checkpointing.begin_step(outcome)
        await self._state.ledger.mark_ran(outcome.id)
        if isinstance(outcome, Approval):
            self._owner.running(outcome)

    async def end_step(self, call_id: str) -> None:
        """The first step after acting. What changes from now on is not this call's."""
        await self._safeguards.checkpointing.end_step(call_id)

    async def record_unasked(self, action: Action, call_id: str) -> Decision:
        """Record what a wrapped agent did without asking, and return what the policy makes of it."""
        subject = Subject(call_id, await describe(action), self.cwd)
        decision = await self.decide_without_blocking(action)
        outcome = await self.prompter.record(subject, replace(decision, confinement=None), "unasked", "agent")
        await self._state.ledger.mark_ran(outcome.id)
        self._owner.running(Approval.of(outcome, decision))
        if _may_change_files(action, decision):
            await self._safeguards.checkpointing.record_step(_edited(action))
        return decision

    async def settle(self, action: Action, subject: Subject, amend: Amend = _as_decided) -> Approval:
        """Get an outcome from a rule, the reviewer or a person. No expired step is kept."""
        decision = amend(await self._decide_with_safeguards(action))
        if await self._reviewer_clears(subject, decision):
            decision = replace(decision, confinement=decision.if_cleared)
            cleared = await self.prompter.record(subject, decision, "approved", "reviewer")
            return await self._unless_blocked(action, subject, Approval.of(cleared, decision))
        if decision.verdict == "ask-approval":
            waits = self._queue.locked()
            async with self._queue:
                if waits:  # the answer to the prompt ahead may have granted this one too
                    decision = amend(await self._decide_with_safeguards(action))
                if decision.verdict == "ask-approval" and not self.tripped:
                    answered = Approval.of(await self.prompter.ask(subject, "approval", decision), decision)
                    outcome = await self._unless_blocked(action, subject, answered)
                    await self._keep_grants(outcome, decision)
                    if answered.status in ("denied", "expired", "undelivered"):
                        self.breaker.refused_destinations.update(decision.unlisted)
                    return outcome
        if self.tripped:
            return Approval.of(await self.prompter.drop(subject, decision), decision)
        return await self.prompter.by_rule(subject, decision)

    async def _decide_with_safeguards(self, action: Action) -> Decision:
        """Decide, and provide the sandbox or checkpoint that this counts on. If one fails, decide again."""
        if isinstance(action, Connect):  # it counts on neither, and may come between turns
            return await self.decide_without_blocking(action)
        await self.check_mode()
        decision = await self.decide_without_blocking(action)
        if decision.verdict in _BLOCKS:
            return decision
        safeguards, counted_on = self._safeguards, self._protections()
        if decision.confinement and self.mode != "auto":
            await safeguards.start_sandbox(self.context.folders, self.settings.sandbox, watches=False)
        if _may_change_files(action, decision):
            if self.context.mode in ("auto", "accept_edits"):
                await safeguards.checkpointing.save(_edited(action))
            elif decision.verdict == "ask-approval" and not _edited(action):
                safeguards.checkpointing.save_soon(for_prompt=True)
        return decision if counted_on == self._protections() else await self._decide_with_safeguards(action)

    def _protections(self) -> object:
        """All that a decision may count on and that providing a safeguard can change."""
        safeguards = self._safeguards
        return self.mode, safeguards.may_confine, safeguards.may_undo, safeguards.checkpointing.unsaved

    def _policy_context(self, mode: SessionMode | None = None) -> PolicyContext:
        safeguards = self._safeguards
        context = policy_context(self._state, self.settings, self.cwd, self.additional_dirs, self.grants)
        repositories = safeguards.sandbox.repositories if self.has_proxy else None
        loopback = safeguards.sandbox.loopback if self.has_proxy else None
        inside = loopback.listening_ports if loopback else list
        return replace(
            context,
            mode=mode or self.mode,
            surface=self.services.surface,
            yolo=self.services.yolo,
            temporary=str(safeguards.temporary.path),
            can_confine=safeguards.may_confine and not self.context.cannot_confine,
            can_undo=safeguards.may_undo,
            has_proxy=self.has_proxy,
            is_outside_service=lambda port: port not in inside() and context.is_outside_service(port),
            refused_destinations=frozenset(self.breaker.refused_destinations),
            unsaved=safeguards.checkpointing.unsaved,
            has_own_commits=bool(repositories and repositories.own_commits),
        )

    async def _unless_blocked(self, action: Action, subject: Subject, outcome: Approval) -> Approval:
        """While the yes was awaited, a deny rule may have been added, the mode changed or a link moved."""
        if outcome.approved and (now := await self.decide_without_blocking(action)).verdict in _BLOCKS:
            return await self.prompter.by_rule(subject, now)
        return outcome

    async def _reviewer_clears(self, subject: Subject, decision: Decision) -> bool:
        if not (decision.reviewable and self.breaker.trusts_reviewer):
            return False
        cleared = await self.services.review(self.settings, subject.shown.detail, subject.cwd, decision)
        if cleared and decision.if_cleared:
            # Only now, so that a command which goes to the person does not wait for the sandbox to start.
            cleared = await self._safeguards.prepare_for_review(self.context.folders, self.settings.sandbox)
        return cleared and self.breaker.trusts_reviewer

    async def _keep_grants(self, outcome: Outcome, decision: Decision) -> None:
        grants = decision.grants
        if outcome.choice == "session":
            self.grants.update(grants)
        elif outcome.choice == "edits" and decision.all_edits:
            self.grants.add(decision.all_edits)
        elif outcome.choice == "always":
            try:
                folder = self.services.settings(self.cwd).grant_folder(self.cwd)
                await self._state.grants.add(grants, self.services.gate.clock.wall(), outcome.id, folder)
            except StoreError as error:
                self._owner.warn(f"Allowed this once only: the grant was not saved. {error}")
