"""Gives each of a session's decisions its outcome: from a person, under a deadline, or at once."""

import os
from functools import partial

from msgspec import Struct

from core.config.settings import PromptKind
from core.gate.approval import Approval
from core.gate.clock import Deadline
from core.gate.describe import Description, presentable
from core.gate.race import Race
from core.gate.services import GateOwner, GateState
from core.gate.transport import EDITOR, Route, Transport
from core.policy.confinement import how_confined
from core.policy.verdicts import Decision
from core.prompts import Choice, Outcome, Prompt, Question, Status
from core.store.ledger import Entry


class Subject(Struct, frozen=True):
    """An action, which has a decision of the policy, or questions, which have none."""

    call_id: str
    shown: Description
    cwd: str
    questions: tuple[Question, ...] = ()
    # A running command wants it, and may do without. A refusal counts only if that command fails.
    is_incidental: bool = False

    @property
    def kind(self) -> PromptKind:
        return "clarify" if self.questions else "approval"


class Prompter:
    """Asks a person or records an outcome that needs none, and tells the ledger, breaker and session."""

    def __init__(self, gate: GateState, owner: GateOwner, editor: Transport) -> None:
        self.is_waiting = False
        self._gate = gate
        self._services = gate.services
        self._breaker = gate.breaker
        self._owner = owner
        self._editor = editor

    async def ask(self, subject: Subject, window: PromptKind, decision: Decision | None) -> Outcome:
        """Put a prompt to every transport, and wait for its outcome. `window` picks the timeout."""
        if self._breaker.tripped:
            return await self.drop(subject, decision)
        if self._breaker.stopped_waiting:
            reason = "nobody answered the prompts before it"
            return await self.record(subject, decision, "expired", "breaker", reason)
        settings, gate = self._gate.settings, self._services.gate
        timeout = settings.timeout_for(window)
        gate.prepare()
        deadline = Deadline(gate.clock, timeout)
        entry = self._entry(subject, decision)
        prompt = self._prompt(subject, entry, decision, timeout, deadline)
        editor = settings.transport(EDITOR)
        routes = [Route(EDITOR, self._editor, editor.after)] if editor.enabled else []
        routes += self._services.routes(settings)
        race = Race(prompt, deadline, routes, gate.clock, self._owner.warn)
        self._set_waiting(True)
        try:
            outcome = await gate.hold(race, entry, routes, partial(self._report, subject, prompt.title))
        finally:
            self._set_waiting(False)
        if outcome.approved or not subject.is_incidental:
            self._count(outcome)
        return outcome

    async def by_rule(self, subject: Subject, decision: Decision) -> Approval:
        """Record a verdict that allows or blocks."""
        status: Status = "approved" if decision.verdict == "allow" else "denied"
        outcome = await self.record(subject, decision, status, f"rule:{decision.rule}", decision.reason)
        return Approval.of(outcome, decision)

    async def drop(self, subject: Subject, decision: Decision | None) -> Outcome:
        """Record that the breaker has stopped the turn before this was decided."""
        return await self.record(subject, decision, "cancelled", "breaker", "too many prompts got no yes")

    async def record(
        self, subject: Subject, decision: Decision | None, status: Status, decided_by: str, reason: str = ""
    ) -> Outcome:
        """Record an outcome for which nobody was asked. Raises StoreError."""
        entry = self._entry(subject, decision)
        outcome = Outcome(
            id=entry.id, kind=subject.kind, status=status, decided_by=decided_by, reason=presentable(reason)
        )
        await self._services.gate.state.ledger.record(entry, outcome)
        if status == "denied":
            self._breaker.trusts_reviewer = False
        self._report(subject, entry.title, outcome)
        return outcome

    def count_refusal(self, title: str, outcome: Outcome) -> None:
        """Treat the refusal of something incidental like that of a step, now that it has mattered."""
        self._owner.decided("", title, outcome)
        if outcome.was_asked:
            self._count(outcome)

    def _count(self, outcome: Outcome) -> None:
        threshold = self._gate.settings.approvals.denial_breaker_threshold
        self._breaker.count(outcome, threshold, works_alone=self._gate.mode == "auto")

    def _report(self, subject: Subject, title: str, outcome: Outcome) -> None:
        if outcome.approved or not subject.is_incidental:
            self._owner.decided(subject.call_id, title, outcome)

    def _set_waiting(self, is_waiting: bool) -> None:
        self.is_waiting = is_waiting
        self._owner.gate_changed()

    def _entry(self, subject: Subject, decision: Decision | None) -> Entry:
        session = self._gate.context
        return Entry(
            id=os.urandom(16).hex(),
            created_at=self._services.gate.clock.wall(),
            session_id=session.id,
            project=presentable(session.cwd),
            agent=session.agent,
            cwd=presentable(subject.cwd),
            surface=self._services.surface,
            action=subject.shown.action,
            title=subject.shown.title,
            detail=subject.shown.detail,
            risk=decision.risk if decision else "",
            rule=decision.rule if decision else "",
            confined=decision is not None and how_confined(decision.confinement) is True,
            call_id=subject.call_id,
            is_secret_free=bool(decision and _is_secret_free(decision)),
        )

    def _prompt(
        self, subject: Subject, entry: Entry, decision: Decision | None, timeout: float, deadline: Deadline
    ) -> Prompt:
        grants = decision.grants if decision else ()
        choices: tuple[Choice, ...] = ("deny", "once", "session", "always") if grants else ("deny", "once")
        asker = f"{subject.shown.asker} asks. " if subject.shown.asker else ""
        return Prompt(
            id=entry.id,
            kind=subject.kind,
            title=entry.title,
            detail=entry.detail,
            syntax=subject.shown.syntax,
            reason=presentable(asker + decision.reason) if decision else "",
            risk=entry.risk,
            choices=choices if decision else (),
            scope=presentable(", ".join(dict.fromkeys(grant.label for grant in grants))),
            offers_all_edits=bool(decision and decision.all_edits),
            questions=subject.questions,
            timeout_seconds=timeout,
            expires_at=deadline.expires_at,
            session_id=entry.session_id,
            call_id=subject.call_id,
            cwd=entry.cwd,
            agent=entry.agent,
            task=self._owner.task,
        )


def _is_secret_free(decision: Decision) -> bool:
    """Whether a step cannot show a secret that Sayso knows of. Unconfined, any program could read one."""
    is_contained = decision.confinement is not None or decision.risk == "read-only"
    return is_contained and not decision.names_secret
