"""Puts a wrapped agent's steps and questions to the gate, and remembers what `/retry` needs."""

from collections.abc import Sequence
from typing import NamedTuple

import anyio

from acp_server.wrap.calls import Call
from acp_server.wrap.desk import SharedDesk
from acp_server.wrap.shapes import diffs_of, paths_of
from core.config.settings import PromptKind
from core.gate.describe import describe
from core.policy.actions import Action, Edit
from core.prompts import Outcome, Question


class Questions(NamedTuple):
    asked: tuple[Question, ...]
    window: PromptKind

    def as_text(self, answered: int = 0) -> str:
        blocks = ("\n".join([q.question, "", *(f"- {c}" for c in q.choices)]) for q in self.asked[answered:])
        return "\n\n".join(block.strip() for block in blocks)


Subject = Action | Questions


class Consent:
    def __init__(self, desk: SharedDesk) -> None:
        self._cards = desk.cards
        self._gate = desk.gate
        self.last_expired: tuple[Subject, Call] | None = None
        # What `/retry` got a yes or an answer for. It settles the agent's next request for just that.
        self.in_advance: tuple[Subject, Outcome] | None = None

    def is_forbidden(self, action: Action) -> bool:
        return self._gate.decide(action).verdict in ("hardline-deny", "user-deny")

    async def ask(self, subject: Subject, call: Call) -> Outcome:
        """Before acting on a yes, call `mark_ran`."""
        if self.in_advance and self.in_advance[0] == subject:
            (_, outcome), self.in_advance = self.in_advance, None
            if isinstance(subject, Questions) or not self.is_forbidden(subject):
                return outcome
        try:
            outcome = await self._put_to_gate(subject, call)
        except anyio.get_cancelled_exc_class():
            if call.is_given_up:
                self.last_expired = subject, call
                self._cards.updates.note(
                    "The agent stopped waiting for your answer. Send `/retry` to be asked again."
                )
            raise
        if outcome.status == "expired":
            self.last_expired = subject, call
        elif outcome.status not in ("cancelled", "undelivered") and self._is_last_expired(subject):
            self.last_expired = None
        return outcome

    def _is_last_expired(self, subject: Subject) -> bool:
        return self.last_expired is not None and self.last_expired[0] == subject

    async def mark_ran(self, outcome: Outcome) -> None:
        """Raises if the turn was cancelled meanwhile: some agents act on a yes that follows a cancel."""
        await self._gate.mark_ran(outcome)
        await anyio.lowlevel.checkpoint_if_cancelled()

    async def _put_to_gate(self, subject: Subject, call: Call) -> Outcome:
        if isinstance(subject, Questions):
            with self._cards.borrowed(call, call.title or subject.asked[0].question):
                return await self._gate.clarify(subject.asked, call.id, subject.window)
        if self._gate.decide(subject).verdict == "allow":
            return await self._gate.approve(subject, call.id)
        with self._cards.borrowed(call, describe(subject).title, _whole_diff(subject, call)):
            return await self._gate.approve(subject, call.id)


def _whole_diff(action: Action, call: Call) -> Sequence[dict[str, object]]:
    diffs = diffs_of(call)
    is_whole = isinstance(action, Edit) and {diff.get("path") for diff in diffs} >= set(paths_of(call))
    return diffs if is_whole else ()
