"""One session of the wrapped agent, with the sub-agents that it starts."""

import msgspec
from anyio.abc import TaskGroup

from acp_server.editor.client import Client
from acp_server.editor.session import EditorSession
from acp_server.editor.slash import common_commands, split_command
from acp_server.editor.updates import SessionUpdates
from acp_server.runtime import Runtime
from acp_server.wire.acp import Json, StopReason, text_block
from acp_server.wire.frames import REQUEST_CANCELLED, RpcError
from acp_server.wire.peer import Peer
from acp_server.wrap import slash
from acp_server.wrap.broker import ApprovalBroker, Questions
from acp_server.wrap.calls import ToolCall, ToolCalls, new_call_id
from acp_server.wrap.direction import RelayedRequest, Reply
from acp_server.wrap.edits import Edits
from acp_server.wrap.json_access import merged, text_at
from acp_server.wrap.modes import Modes
from acp_server.wrap.slash import PromptRequest
from acp_server.wrap.tool_actions import is_same_step
from acp_server.wrap.turns import GRACE_SECONDS, Stop, Turn, Turns
from acp_server.wrap.unasked import UnaskedCallAuditor
from core.gate.context import SessionContext
from core.gate.describe import presentable
from core.prompts import Outcome, format_value
from core.text import code_span

_STOP_REASONS: dict[Stop, StopReason] = {
    "cancelled": "cancelled",
    "paused": "end_turn",
    "forbidden": "cancelled",
}


class Session:
    """Runs a session's turns through the agent, and keeps track of the tool calls that it reports."""

    def __init__(self, runtime: Runtime, client: Client, agent: Peer, context: SessionContext) -> None:
        self.id = context.id
        self.editor = EditorSession(runtime, SessionUpdates(client, context.id), context)
        self.gate = self.editor.gate
        self.calls = ToolCalls()
        self.broker = ApprovalBroker(self.editor)
        self.edits = Edits(self.editor)
        self.turns = Turns(self.editor, agent)
        self.modes = Modes(self.editor.cards)
        # Until the next message, the agent's tool calls are history that it replays.
        self.is_replaying = False
        self.commands = common_commands(self.editor)
        self._agent = agent
        self._auditor = UnaskedCallAuditor(self.editor, self.turns, self.calls)
        # Tells the agent which question the next message answers.
        self._deferred = ""

    @property
    def cwd(self) -> str:
        return self.gate.cwd

    async def prompt(self, relayed: RelayedRequest, request: PromptRequest) -> Reply | Json:
        relayed.on_withdrawal = lambda: self.turns.stop("cancelled", agent_knows=True)
        self.is_replaying = False
        async with self.turns.take() as turn:
            reply = await self._take_turn(turn, relayed, request)
        if reply and reply.error and not turn.stop:
            return reply
        theirs = (reply and reply.result) or {}
        stop_reason = _STOP_REASONS[turn.stop or "paused"]
        ours = msgspec.to_builtins(self.editor.reply(stop_reason, failed=turn.stop == "forbidden"))
        # Some agents end the turn on a no and call that cancelled, which reads as the person's doing.
        ended_by_refusal = theirs.get("stopReason") == "cancelled" and self.editor.cards.refusals
        if reply and not (turn.stop or ended_by_refusal):
            del ours["stopReason"]
        result: Json = merged(theirs, ours)
        return reply.with_result(result) if reply and theirs else result

    async def call_updated(self, session_id: str, update: Json, tasks: TaskGroup) -> None:
        """Take in a `tool_call` or `tool_call_update`, which the editor has been sent."""
        if self.is_replaying:
            return
        call_id = text_at(update, "toolCallId")
        call = self.calls.get(session_id, call_id)
        # Some models give every call the same id.
        if call is None or (call.has_ended and update["sessionUpdate"] == "tool_call"):
            call = self.calls.add(session_id, call_id, ToolCall(call_id))
        call.merge(update)
        if session_id == self.id:
            call.needs_card = False
            self.editor.cards.hand_over(call.id)
        if call.has_ended and call.approval_state == "asking":  # the agent has given up waiting
            call.advance("refuse")
            call.is_given_up = True
            self.turns.withdraw([call])
        await self._auditor.call_updated(call, tasks)

    def call_asked_about(self, session_id: str, fields: Json) -> ToolCall:
        """The call that a request is about, with what the request adds."""
        call_id = text_at(fields, "toolCallId") or new_call_id()
        call = self.calls.get(session_id, call_id)
        if call is None or call.has_ended or call.is_replaced_by(fields):
            call = ToolCall(call_id, needs_card=call is None)
            call.merge(fields)
            call = self.calls.add(session_id, call_id, self.announced_as(call) or call)
        call.merge(fields)
        return call

    def announced_as(self, call: ToolCall) -> ToolCall | None:
        """The same step under another id, which the agent has announced but not got a yes for."""
        unsettled = (c for c in self.calls.all() if c.approval_state == "new" and not c.has_ended)
        return next((other for other in unsettled if is_same_step(call, other, self.cwd)), None)

    def after_refusal(self, outcome: Outcome, questions: Questions | None = None) -> None:
        """Once the agent has its no, end the turn if the person must be heard first."""
        if questions and outcome.status == "deferred":
            left = questions.as_text(len(outcome.values))
            self.editor.updates.note(f"{left}\n\nReply here with your answer.")
            pairs = zip(questions.asked, outcome.values, strict=False)
            given = "".join(f"{q.question}\nAnswer: {format_value(value)}\n\n" for q, value in pairs)
            self._deferred = f"\n\n[I did not skip your question. {given}This message answers: {left}]"
        if outcome.status == "deferred" or self.gate.tripped:
            self.turns.stop("paused")

    async def _take_turn(self, turn: Turn, relayed: RelayedRequest, request: PromptRequest) -> Reply | None:
        """Return the agent's reply, or None if it was not asked or did not answer."""
        blocks: list[Json] | None = None
        name, rest = split_command(request.opening)
        if name in self.commands:
            await self.commands[name].run(rest)
            return None
        if name == "retry":
            if not (blocks := await slash.retry(self.editor, self.broker, self.turns)):
                return None
        elif self._deferred and not request.opening.startswith("/"):
            blocks, self._deferred = [*relayed.params["prompt"], text_block(self._deferred)], ""
        try:
            return None if turn.stop else await self._forward_prompt(turn, relayed, blocks)
        finally:
            self.gate.one_use.clear()
            self.calls.forget_past()

    async def _forward_prompt(
        self, turn: Turn, relayed: RelayedRequest, blocks: list[Json] | None
    ) -> Reply | None:
        reply = None
        try:
            with turn.reply_scope:
                reply = await relayed.forward(blocks and relayed.params | {"prompt": blocks})
        except RpcError:
            self.turns.stop("cancelled")
            await self._finish_turn(finished=False)
            self.turns.abandoned = True
            raise
        await self._finish_turn(finished=bool(reply and reply.result and not turn.stop))
        if reply is None:
            self._abandon(turn)
        elif turn.stop and reply.error and reply.error.code != REQUEST_CANCELLED:
            failure = code_span(presentable(str(reply.error)), 200)
            self.editor.cards.warn(
                f"The agent failed while it stopped ({failure}), and may need a new session."
            )
        return reply

    async def _finish_turn(self, *, finished: bool) -> None:
        await self.turns.withdraw_leftovers()
        await self._auditor.turn_ended(finished=finished)

    def _abandon(self, turn: Turn) -> None:
        self.turns.abandoned = True
        ignored = f"The agent did not stop within {GRACE_SECONDS} seconds"
        if turn.stop == "forbidden":
            self._agent.close()
            self.editor.cards.warn(f"{ignored}, so Sayso has ended it.")
        else:
            self.editor.cards.warn(
                f"{ignored} and may still be working. Until your next message, it is allowed nothing."
            )
