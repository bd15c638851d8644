"""Puts on record what the agent did without asking, and stops the turn if that was forbidden."""

import anyio
from anyio.abc import TaskGroup

from acp_server.wrap import edits
from acp_server.wrap.broker import ApprovalBroker
from acp_server.wrap.calls import AgentCall, AgentCalls
from acp_server.wrap.tool_actions import action_of, command_of, is_within_consent
from core.gate.describe import presentable, title_of
from core.jsonrpc.peer import guarded
from core.policy.actions import Action, Edit, Unknown
from core.session.session import Session
from core.store.database import StoreError
from core.text.display import code_span

# Several agents report a call as in progress just before they ask about it.
_TIME_TO_ASK_SECONDS = 1
_RAN_FORBIDDEN = "The agent ran something that a rule forbids, so Sayso stopped the turn."
_NO_EFFECT = ("think", "switch_mode")


class UnaskedCallAuditor:
    """Compares what the agent reports with what it was allowed."""

    def __init__(self, session: Session, broker: ApprovalBroker, calls: AgentCalls) -> None:
        self._session = session
        self._broker = broker
        self._calls = calls
        self._suspected: set[AgentCall] = set()

    async def call_updated(self, call: AgentCall, tasks: TaskGroup) -> None:
        """Check a call after each of the agent's updates to it."""
        if not self._lacks_consent(call):
            return
        if call.has_ended:
            await self._record(call)
        elif call.status == "in_progress" and call not in self._suspected and self._is_forbidden(call):
            self._suspected.add(call)
            tasks.start_soon(lambda: guarded(self._record_unless_asked(call), "session/update"))

    async def turn_ended(self, *, finished: bool) -> None:
        """Record what never reported an end. Some agents give an edit no status at all."""
        started = ("in_progress", "") if finished else ("in_progress",)
        for call in self._calls.all():
            if call.status in started and self._lacks_consent(call):
                await self._record(call)

    def _lacks_consent(self, call: AgentCall) -> bool:
        if call.is_question:
            return False
        match call.approval_state:
            case "new":
                return call.kind not in _NO_EFFECT and bool(call.title or call.input)
            case "refused":
                return call.status == "completed"
            case "allowed":
                return call.allowed is not None and not is_within_consent(
                    call, call.allowed, self._session.gate.cwd
                )
        return False

    def _is_forbidden(self, call: AgentCall) -> bool:
        try:
            return self._session.gate.is_blocked(self._action(call))
        except StoreError:
            return False  # the person hears of this when the call ends and cannot be recorded

    def _action(self, call: AgentCall) -> Action:
        action = action_of(call, self._session.gate.cwd)
        if isinstance(action, Unknown) and call.kind == "other" and not command_of(call):
            return Unknown(action.title, action.detail)  # a guess is reason to ask, but not to accuse
        return action

    async def _record_unless_asked(self, call: AgentCall) -> None:
        while True:
            was_waiting = self._broker.is_waiting
            await anyio.sleep(_TIME_TO_ASK_SECONDS)
            if not (was_waiting or self._broker.is_waiting):  # it may ask about one call at a time
                break
        self._suspected.remove(call)
        if self._lacks_consent(call):
            await self._record(call)

    async def _record(self, call: AgentCall) -> None:
        was_asked = call.approval_state != "new"
        call.advance("ran_unasked")
        action = self._action(call)
        shown = code_span(title_of(action))
        with self._session.log.urgent():
            if self._is_forbidden(call):
                self._session.interrupt("forbidden", _RAN_FORBIDDEN)
                reason = presentable(self._session.gate.decide(action).reason)
                self._session.log.note(
                    f"**Stopped:** the agent ran {shown} without asking, and a rule forbids it. {reason} "
                    "Sayso could not prevent it, and has cancelled the turn."
                )
            elif was_asked:
                self._session.warn(f"The agent reports {shown} as done, although it was not allowed.")
            try:
                if isinstance(action, Edit):
                    action = Edit(action.paths, await edits.as_reported(self._session, call.diffs))
                await self._session.gate.record_unasked(action, call.id)
            except StoreError as error:
                self._session.warn(f"The agent ran {shown} without asking, and it is not on record. {error}")
