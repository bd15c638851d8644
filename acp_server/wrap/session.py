"""One session of the wrapped agent, with the sub-agents that it starts."""

import os

from anyio.abc import TaskGroup

from acp_server.editor.approvals_report import approvals_report
from acp_server.editor.client import Client
from acp_server.runtime import Runtime
from acp_server.wire.acp import Json, StopReason, text_block
from acp_server.wire.frames import REQUEST_CANCELLED, RpcError
from acp_server.wire.peer import Peer
from acp_server.wrap import slash
from acp_server.wrap.calls import Call, Calls
from acp_server.wrap.consent import Consent, Questions
from acp_server.wrap.desk import SharedDesk
from acp_server.wrap.lane import Passage, Reply
from acp_server.wrap.loose import overlaid, text_at
from acp_server.wrap.modes import Modes
from acp_server.wrap.shapes import is_same_step
from acp_server.wrap.slash import PromptRequest
from acp_server.wrap.turns import GRACE_SECONDS, Stop, Turn, Turns
from acp_server.wrap.unasked import Witness
from core.gate.describe import presentable
from core.prompts import Outcome, format_value
from core.text import code_span

_STOP_REASONS: dict[Stop, StopReason] = {
    "cancelled": "cancelled",
    "paused": "end_turn",
    "forbidden": "cancelled",
}


class Session:
    def __init__(self, runtime: Runtime, client: Client, agent: Peer, session_id: str, cwd: str) -> None:
        self.id = session_id
        self.desk = SharedDesk(runtime, client, session_id, cwd)
        self.calls = Calls()
        self.consent = Consent(self.desk)
        self.turns = Turns(self.desk, agent)
        self.modes = Modes(self.desk.cards)
        # What was allowed in this turn, and has not yet been carried out through the editor.
        self.just_allowed: list[Call] = []
        # Until the next message, the agent's tool calls are history that it replays.
        self.is_replaying = False
        self._runtime = runtime
        self._agent = agent
        self._witness = Witness(self.desk, self.consent, self.turns, self.calls)
        # Tells the agent which question the next message answers.
        self._deferred = ""

    @property
    def cwd(self) -> str:
        return self.desk.gate.cwd

    async def prompt(self, passage: Passage, request: PromptRequest) -> Reply | Json:
        passage.on_withdrawal = lambda: self.turns.stop("cancelled", agent_knows=True)
        self.is_replaying = False
        async with self.turns.take() as turn:
            reply = await self._take_turn(turn, passage, request)
        if reply and reply.error and not turn.stop:
            return reply
        theirs = (reply and reply.result) or {}
        ours = self.desk.reply(_STOP_REASONS[turn.stop or "paused"], failed=turn.stop == "forbidden")
        # codex ends its turn on a no and calls that cancelled, which a client takes for the person's doing.
        ended_by_refusal = theirs.get("stopReason") == "cancelled" and self.desk.cards.refusals
        if reply and not (turn.stop or ended_by_refusal):
            del ours["stopReason"]
        result: Json = overlaid(theirs, ours)
        return reply.with_result(result) if reply and theirs else result

    async def call_updated(self, session_id: str, update: Json, tasks: TaskGroup) -> None:
        """Take in a `tool_call` or `tool_call_update`, which the editor has been sent."""
        if self.is_replaying:
            return
        call_id = text_at(update, "toolCallId")
        call = self.calls.get(session_id, call_id)
        # Some models give every call the same id.
        if call is None or (call.has_ended and update["sessionUpdate"] == "tool_call"):
            call = self.calls.add(session_id, call_id, Call(call_id))
        call.merge(update)
        if session_id == self.id:
            call.needs_card = False
            self.desk.cards.taken_over(call)
        if call.has_ended and call.standing == "asking":  # the agent has given up waiting
            call.standing, call.is_given_up = "refused", True
            self.turns.withdraw([call])
        await self._witness.saw(call, tasks)

    def call_asked_about(self, session_id: str, fields: Json) -> Call:
        """The call that a request is about, with what the request adds."""
        call_id = text_at(fields, "toolCallId") or f"call_{os.urandom(6).hex()}"
        call = self.calls.get(session_id, call_id)
        if call is None or call.has_ended or call.is_replaced_by(fields):
            call = Call(call_id, needs_card=call is None)
            call.merge(fields)
            call = self.calls.add(session_id, call_id, self.announced_as(call) or call)
        call.merge(fields)
        return call

    def announced_as(self, call: Call) -> Call | None:
        """The same step under another id, which the agent has announced but not got a yes for."""
        unsettled = (c for c in self.calls.all() if c.standing is None and not c.has_ended)
        return next((other for other in unsettled if is_same_step(call, other, self.cwd)), None)

    def after_refusal(self, outcome: Outcome, questions: Questions | None = None) -> None:
        """Once the agent has its no, end the turn if the person must be heard first."""
        if questions and outcome.status == "deferred":
            left = questions.as_text(len(outcome.values))
            self.desk.updates.note(f"{left}\n\nReply here with your answer.")
            pairs = zip(questions.asked, outcome.values, strict=False)
            given = "".join(f"{q.question}\nAnswer: {format_value(value)}\n\n" for q, value in pairs)
            self._deferred = f"\n\n[I did not skip your question. {given}This message answers: {left}]"
        if outcome.status == "deferred" or self.desk.gate.tripped:
            self.turns.stop("paused")

    async def _take_turn(self, turn: Turn, passage: Passage, request: PromptRequest) -> Reply | None:
        """None if the agent was not asked, or did not answer."""
        blocks: list[Json] | None = None
        if request.opening == "/approvals":
            self.desk.updates.note(approvals_report(self.desk.gate, self._runtime.services))
            return None
        if request.opening == "/retry":
            if not (blocks := await slash.retry(self.desk, self.consent, self.turns)):
                return None
        elif self._deferred and not request.opening.startswith("/"):
            blocks, self._deferred = [*passage.params["prompt"], text_block(self._deferred)], ""
        try:
            return None if turn.stop else await self._hear_agent(turn, passage, blocks)
        finally:
            self.consent.in_advance = None
            self.just_allowed.clear()
            self.calls.forget_past()

    async def _hear_agent(self, turn: Turn, passage: Passage, blocks: list[Json] | None) -> Reply | None:
        reply = None
        try:
            with turn.patience:
                reply = await passage.forward(blocks and passage.params | {"prompt": blocks})
        except RpcError:
            self.turns.stop("cancelled")
            await self._wind_down(finished=False)
            self.turns.abandoned = True
            raise
        await self._wind_down(finished=bool(reply and reply.result and not turn.stop))
        if reply is None:
            self._abandon(turn)
        elif turn.stop and reply.error and reply.error.code != REQUEST_CANCELLED:
            failure = code_span(presentable(str(reply.error)), 200)
            self.desk.cards.warn(
                f"The agent failed while it stopped ({failure}), and may need a new session."
            )
        return reply

    async def _wind_down(self, *, finished: bool) -> None:
        await self.turns.withdraw_leftovers()
        await self._witness.turn_ended(finished=finished)

    def _abandon(self, turn: Turn) -> None:
        self.turns.abandoned = True
        ignored = f"The agent did not stop within {GRACE_SECONDS} seconds"
        if turn.stop == "forbidden":
            self._agent.close()
            self.desk.cards.warn(f"{ignored}, so Sayso has ended it.")
        else:
            self.desk.cards.warn(
                f"{ignored} and may still be working. Until your next message, it is allowed nothing."
            )
