"""Puts a wrapped agent's steps and questions to the gate, on the cards of their tool calls."""

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field

import anyio
from msgspec import Struct
from msgspec.structs import replace

from acp_server.wire.acp import Json
from acp_server.wrap.calls import AgentCall
from acp_server.wrap.json_access import list_at
from core.config.settings import PromptKind
from core.gate.approval import Approval
from core.gate.describe import (
    describe_questions,
    presentable_input,
    presentable_question,
    presentable_title,
    title_of,
)
from core.gate.expired import ExpiredStep
from core.policy.actions import Action, Command
from core.prompts import Outcome, Question
from core.session.events import FileDiff, Verbatim
from core.session.session import Session
from core.session.steps import Card

_KINDS = ("read", "edit", "delete", "move", "search", "execute", "think", "fetch", "switch_mode")
_GIVEN_UP = "The agent stopped waiting for your answer. Send `/retry` to be asked again."


class Questions(Struct, frozen=True, tag=True):
    """Questions for the person, and which of the two timeouts they get."""

    asked: tuple[Question, ...]
    window: PromptKind

    def as_text(self, answered: int = 0) -> str:
        blocks = ("\n".join([q.question, "", *(f"- {c}" for c in q.choices)]) for q in self.asked[answered:])
        return "\n\n".join(block.strip() for block in blocks)


Subject = Action | Questions


class Step(Struct, frozen=True):
    """What one request of the agent's asks for. The session saves it for `/retry` if its prompt expires."""

    subject: Subject
    # Of its tool call.
    fields: Json
    # They stand in for the prompt's own text, so they must show the whole action.
    diffs: Sequence[FileDiff] = ()

    @property
    def title(self) -> str:
        if isinstance(self.subject, Questions):
            return describe_questions(self.subject.asked).title
        return title_of(self.subject)


@dataclass(eq=False)
class _Wait:
    call: AgentCall
    from_sub_agent: bool
    scope: anyio.CancelScope = field(default_factory=anyio.CancelScope)
    ended: anyio.Event = field(default_factory=anyio.Event)


class ApprovalBroker:
    """Holds the agent's requests at the session's gate, and withdraws them whatever the agent does.

    Each request has a task of its own, so cancelling a turn does not end it. The gate keeps the approvals.
    """

    def __init__(self, session: Session) -> None:
        self._session = session
        self._steps = session.steps
        self._gate = session.gate
        self._waits: list[_Wait] = []
        # The turn is over, but the agent has not said so.
        self.is_abandoned = False
        # The card of each step that `/retry` got a yes for, with its approval.
        self._retried: dict[str, tuple[str, Subject]] = {}

    @property
    def is_waiting(self) -> bool:
        return bool(self._waits)

    @property
    def is_stopping(self) -> bool:
        """Whether the agent has been told to stop, and so is allowed nothing."""
        return self.is_abandoned or bool(self._session.turn and self._session.turn.stop_cause)

    @contextmanager
    def waiting(self, call: AgentCall, *, from_sub_agent: bool) -> Iterator[None]:
        """Hold a request of the agent's at the gate. Withdrawing it skips the rest of the block.

        The call counts as refused unless the block allows it.
        """
        call.advance("ask")
        wait = _Wait(call, from_sub_agent)
        self._waits.append(wait)
        if self.is_stopping:
            wait.scope.cancel()
        try:
            with self._session.log.urgent(), wait.scope:
                yield
        finally:
            call.advance("refuse")
            self._waits.remove(wait)
            wait.ended.set()

    def pause_if_tripped(self) -> None:
        """Stop the turn if the breaker says that the person must be heard first."""
        if self._gate.tripped:
            self._session.interrupt("needs_person")

    def withdraw(self, calls: list[AgentCall] | None = None) -> None:
        """Withdraw the requests about these calls, or else all of them."""
        for wait in self._waits:
            if calls is None or wait.call in calls:
                wait.scope.cancel()

    async def withdraw_leftovers(self) -> None:
        """Withdraw the prompts of a turn that the agent has ended. A sub-agent's stay open."""
        left = [wait for wait in self._waits if wait.scope.cancel_called or not wait.from_sub_agent]
        for wait in left:
            wait.call.is_given_up |= not wait.scope.cancel_called
            wait.scope.cancel()
        for wait in left:
            await wait.ended.wait()

    def keep(self, step: Step, call: AgentCall, outcome: Outcome) -> None:
        """Keep a yes from `/retry` for the agent's next request. Its card waits until the turn ends."""
        self._gate.one_use.keep(_as_approval(step.subject), outcome)
        if not isinstance(step.subject, Questions):
            self._retried[call.id] = step.title, _as_approval(step.subject)
            self._steps.keep_open(call.id, Card(presentable_title(step.title), call.kind))

    def end_turn(self) -> None:
        """Drop the approvals that were not used."""
        for call_id, (title, approval) in self._retried.items():
            if self._gate.one_use.take(approval):
                self._steps.close(call_id, "failed", title=f"Approved, but not run: {title}", kind="other")
            else:
                self._steps.close(call_id, "completed")
        self._retried.clear()
        self._gate.one_use.clear()

    async def ask(self, subject: Subject, call: AgentCall, diffs: Sequence[FileDiff] = ()) -> Outcome:
        """Get a decision, from an earlier `/retry` or from the gate. Before acting on it, call `mark_ran`."""
        if earlier := self.reuse(_as_approval(subject), subject):
            is_change = isinstance(earlier, Approval) and earlier.call_id
            return replace(earlier, call_id=call.id) if is_change else earlier  # its step is now this call's
        step = Step(subject, call.fields, diffs)
        try:
            return await self._put_to_gate(step, call)
        except anyio.get_cancelled_exc_class():
            if call.is_given_up:
                self._gate.expired.add(ExpiredStep.of(step, step.title, _shown(subject)))
                self._session.log.note(_GIVEN_UP)
            raise

    def reuse(self, approval: object, subject: Subject) -> Outcome | None:
        """Use up a one-use approval for `subject`. It is void if a rule now blocks that."""
        outcome = self._gate.one_use.take(approval)
        if outcome and not isinstance(subject, Questions) and self._gate.is_blocked(subject):
            return None
        return outcome

    async def mark_ran(self, outcome: Outcome) -> None:
        """Record that a step runs. Raises after a cancel, since some agents act on a yes that follows one."""
        await self._gate.mark_ran(outcome)
        await anyio.lowlevel.checkpoint_if_cancelled()

    async def _put_to_gate(self, step: Step, call: AgentCall) -> Outcome:
        subject = step.subject
        if isinstance(subject, Questions):
            with self._on_card(call, call.title or subject.asked[0].question):
                return await self._gate.clarify(subject.asked, call.id, subject.window, request=step)
        if (await self._gate.decide_without_blocking(subject)).verdict == "allow":
            return await self._gate.approve(subject, call.id, request=step)
        with self._on_card(call, step.title, step.diffs):
            return await self._gate.approve(subject, call.id, request=step)

    def _on_card(
        self, call: AgentCall, title: str, diffs: Sequence[FileDiff] = ()
    ) -> AbstractContextManager[None]:
        """Use the call's card for a prompt."""
        kind = call.kind if call.kind in _KINDS else "other"
        card = Card(presentable_title(title), kind, diffs, presentable_input(call.input), form=call.form)
        draw, call.needs_card = call.needs_card, False
        return self._steps.borrow(
            call.id, card, draw=draw, restore=lambda: [*map(Verbatim, list_at(call.fields, "content"))]
        )


def as_run_by_agent(action: Action) -> Action:
    """A command that did not come through a hook will not be confined, whatever the mode."""
    if isinstance(action, Command):
        return replace(action, unconfined="The agent runs it outside the sandbox.")
    return action


def _shown(subject: Subject) -> object:
    """What the gate knows a step by."""
    return tuple(map(presentable_question, subject.asked)) if isinstance(subject, Questions) else subject


def _as_approval(subject: Subject) -> Subject:
    """A model that tries a command again may word its reason for leaving the sandbox differently."""
    return (
        replace(subject, unconfined="yes") if isinstance(subject, Command) and subject.unconfined else subject
    )
