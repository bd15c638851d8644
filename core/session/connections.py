"""The connections of one confined command: consent for each host, its record, and what the model is told."""

from collections.abc import Awaitable, Callable
from functools import partial

import anyio
from anyio.abc import TaskGroup
from msgspec import Struct, field
from msgspec.structs import replace

from core.errors import SaysoError
from core.gate.context import new_call_id
from core.gate.describe import describe, title_of
from core.gate.for_model import explain_refused_connection
from core.gate.prompter import Subject
from core.gate.session import SessionGate
from core.policy.actions import Connect, describe_destination
from core.policy.verdicts import Verdict
from core.prompts import Outcome
from core.sandbox.command import ConfinedCommand
from core.sandbox.dialling import Dialler, Link, RefusedError
from core.sandbox.proxy import Target
from core.session.steps import Card, Steps

# The breaker counts a command only once it has ended, so this bounds the prompts of one that goes on.
_MOST_REFUSALS = 3
_MOST_HOSTS = 1000
_MOST_NOTES = 10


class _Consent(Struct):
    """The decision on one host or port: an approval, or else why there is none."""

    is_decided: anyio.Event = field(default_factory=anyio.Event)
    approval: Outcome | None = None
    refusal: str = "The command has ended."


class Connections:
    """Decides once on each host and port that a command connects to, however often it tries."""

    def __init__(
        self,
        command: ConfinedCommand,
        gate: SessionGate,
        steps: Steps,
        dialler: Dialler,
        tasks: TaskGroup,
        unused: dict[Connect, Outcome],
    ) -> None:
        """Prompts wait in `tasks`. A yes that comes after the command's end is left in `unused`."""
        self.command = command
        self._gate = gate
        self._steps = steps
        self._dialler = dialler
        self._tasks = tasks
        self._unused = unused
        self._consents: dict[str, _Consent] = {}
        # The ids of the approvals that were used, and the reasons of the refusals after one.
        self._recorded: set[str] = set()
        self._refusals: list[tuple[Connect, Outcome]] = []
        self._asking = anyio.Lock(fast_acquire=True)
        self._has_ended = False

    async def to_host(self, target: Target) -> Link:
        """Raises SaysoError."""
        dial = partial(self._dialler.to_host, target.host, target.port, plain_http=target.plain_http)
        return await self._open(target.host, dial)

    async def to_port(self, port: int) -> Link:
        """Raises SaysoError."""
        return await self._open(str(port), partial(self._dialler.to_port, port))

    def note(self, sentence: str) -> None:
        """Tell the model, once."""
        if sentence not in self.command.notes and len(self.command.notes) < _MOST_NOTES:
            self.command.notes.append(sentence)

    def forget_refusals(self) -> None:
        """Let a background job try again in a new turn."""
        for action, _ in self._refusals:
            self._consents.pop(action.destination, None)
        self._refusals.clear()

    async def finish(self) -> None:
        """If the command failed, wait for its open prompt, and count one refusal against the session."""
        self._has_ended = True
        if self.command.exit_code != 0:
            for consent in list(self._consents.values()):
                await consent.is_decided.wait()
            if self._refusals:
                action, outcome = (self._refused_prompts() or self._refusals)[0]
                self._gate.prompter.count_refusal(title_of(action), outcome)
                if outcome.status == "expired":
                    self._gate.expired.add_command(action.command)

    async def _open(self, destination: str, dial: Callable[[], Awaitable[Link]]) -> Link:
        action = Connect(destination, self.command.text, asker=self.command.asker)
        try:
            return await self._dial_on_record(action, await self._approval_of(action), dial)
        except SaysoError as error:
            self.note(str(error))
            raise

    async def _dial_on_record(
        self, action: Connect, approval: Outcome, dial: Callable[[], Awaitable[Link]]
    ) -> Link:
        try:
            link = await dial()
        except RefusedError as error:
            if str(error) not in self._recorded:
                self._recorded.add(str(error))
                await self._record(action, "user-deny", "address", str(error))
            raise
        try:
            if approval.id not in self._recorded:
                await self._gate.services.gate.state.ledger.mark_ran(approval.id)
                self._recorded.add(approval.id)
        except BaseException:
            await anyio.aclose_forcefully(link.stream)
            raise
        return link

    async def _approval_of(self, action: Connect) -> Outcome:
        """The prompt waits in a task of its own, since a tool may give up on this connection and try anew."""
        if not (consent := self._consents.get(action.destination)):
            if len(self._consents) >= _MOST_HOSTS:
                raise RefusedError(f"A command may connect to at most {_MOST_HOSTS:,} hosts.")
            consent = self._consents[action.destination] = _Consent()
            self._tasks.start_soon(self._decide, action, consent)
        await consent.is_decided.wait()
        if consent.approval is None:
            raise RefusedError(consent.refusal)
        return consent.approval

    async def _decide(self, action: Connect, consent: _Consent) -> None:
        try:
            outcome = await self._outcome_of(action)
            if not outcome.approved:
                self._refusals.append((action, outcome))
                raise RefusedError(explain_refused_connection(action.destination, outcome))
            consent.approval = outcome
            if self._has_ended and outcome.was_asked:
                self._unused[action] = outcome
                name = describe_destination(action.destination)
                self.note(f"The user allowed {name} after the command had stopped waiting. Run it again.")
        except SaysoError as error:
            consent.refusal = str(error)
            self.note(consent.refusal)
        finally:
            consent.is_decided.set()

    async def _outcome_of(self, action: Connect) -> Outcome:
        verdict = self._gate.decide(action).verdict
        if verdict != "allow" and action.destination in self.command.confinement.destinations:
            return await self._record(action, "allow", "named", "It was allowed with its command.")
        if verdict != "ask-approval":
            return await self._gate.settle(action, await self._subject(action))
        if late := self._unused.pop(action, None):
            return late
        async with self._asking:
            if self._has_ended or len(self._refused_prompts()) >= _MOST_REFUSALS:
                reason = "Nobody was asked, since this command has had other prompts."
                return await self._record(action, "user-deny", "too-many-prompts", reason)
            return await self._ask(action)

    async def _ask(self, action: Connect) -> Outcome:
        """Ask on a card of its own, which may outlive the turn, as a background job does."""
        call_id, title = new_call_id(), title_of(action)
        with self._steps.borrow(call_id, Card(title), draw=True, restore=tuple):
            ending = "Withdrawn"
            try:
                outcome = await self._gate.settle(action, await self._subject(action, call_id))
                ending = "" if outcome.approved else outcome.summary.partition(":")[0]
                return outcome
            finally:
                shown = f"{ending}: {title}" if ending else title
                self._steps.close(call_id, "failed" if ending else "completed", title=shown, content=())

    async def _record(self, action: Connect, verdict: Verdict, rule: str, reason: str) -> Outcome:
        """Record a decision that follows from what the policy cannot see."""
        decision = replace(self._gate.decide(action), verdict=verdict, rule=rule, reason=reason)
        return await self._gate.prompter.by_rule(await self._subject(action), decision)

    async def _subject(self, action: Connect, call_id: str = "") -> Subject:
        return Subject(call_id, await describe(action), self._gate.cwd, is_incidental=True)

    def _refused_prompts(self) -> list[tuple[Connect, Outcome]]:
        return [each for each in self._refusals if not each[1].decided_by.startswith("rule:")]
