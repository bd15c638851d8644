"""A wrapped agent as a session's driver, with the sub-agents that it starts."""

from collections.abc import Mapping

import anyio
import msgspec
from anyio.abc import TaskGroup

from acp_server.wire.acp import Json, text_block
from acp_server.wrap.broker import ApprovalBroker, Questions, Step
from acp_server.wrap.calls import AgentCall, AgentCalls
from acp_server.wrap.direction import RelayDirection, RelayedRequest, Reply
from acp_server.wrap.hooks.session import SessionHook
from acp_server.wrap.json_access import list_at, text_at
from acp_server.wrap.modes import Modes
from acp_server.wrap.tool_actions import is_same_step
from acp_server.wrap.unasked import UnaskedCallAuditor
from acp_server.wrap.usage import UsageReports
from core.config.settings import SessionMode
from core.errors import SaysoError
from core.gate.context import new_call_id
from core.gate.describe import describe, presentable
from core.gate.expired import ExpiredStep
from core.gate.for_model import about_git, about_network
from core.jsonrpc.frames import REQUEST_CANCELLED, RpcError
from core.prompts import Outcome, format_value
from core.session.driver import SlashCommand
from core.session.events import Content, Verbatim
from core.session.retries import Retries
from core.session.session import Session
from core.session.steps import confinement_line
from core.session.turn import Ending, Turn, UserInput
from core.text.display import code_block, code_span

# How long the agent gets to end a turn that was stopped.
_GRACE_SECONDS = 3
_REFUSALS_TOLD = 10
_LEFT_AUTO = "You no longer work alone: commands are asked about again."
_NOT_REFUSED = "Your request expired because I was away; I did not refuse it."
_AFTER_PAUSE = "Your model's server failed for a while. Go on where you were, and repeat no step that ran."
# An argument by which a call names a background job.
_JOB_KEYS = {"task_id", "bash_id", "shell_id"}
_EARLY_ENDINGS: dict[str, Ending] = {
    "max_tokens": "out_of_tokens",
    "max_turn_requests": "out_of_steps",
    "refusal": "refusal",
}


class AcpDriver:
    """The `Driver` of an ACP agent. It sends the prompts, and tracks the tool calls that come back."""

    def __init__(self, session: Session, to_agent: RelayDirection) -> None:
        self.session = session
        self.gate = session.gate
        self.commands: Mapping[str, SlashCommand] = {}
        self.calls = AgentCalls()
        self.broker = ApprovalBroker(session)
        self.usage = UsageReports(session)
        self.modes = Modes(session, to_agent.target)
        self.hook = SessionHook(session, self.broker, self.calls)
        # Until the next message, the agent's updates are history that it replays.
        self.is_replaying = False
        self._to_agent = to_agent
        self._auditor = UnaskedCallAuditor(session, self.broker, self.calls)
        # The wait for the agent's reply, which outlasts the cancellation of its turn.
        self._reply_scope = anyio.CancelScope()
        # For the model, which the protocol tells only of a plain no: why each step was refused.
        self._refusals: list[str] = []
        self._knows_sandbox = False
        # It has got somewhere since the last prompt, so a failure of its model is a new one.
        self._has_ended_call = False

    @property
    def id(self) -> str:
        return self.session.id

    @property
    def cwd(self) -> str:
        return self.gate.cwd

    @property
    def is_in_step(self) -> bool:
        running = (call for call in self.calls.all() if not (call.has_ended or call.is_left_over))
        return self.broker.is_waiting or any(
            call.kind != "think" and call.approval_state != "refused" for call in running
        )

    @property
    def has_exited(self) -> bool:
        return self._to_agent.failure is not None

    def begin_turn(self) -> None:
        self.is_replaying = False

    async def run(self, turn: Turn, message: UserInput | None) -> Ending:
        if self.hook.failure:
            raise SaysoError(self.hook.failure)
        retries = Retries(self.session)
        while True:
            self.session.limits.begin_step()
            await self._save_for_unasked_steps()
            await anyio.lowlevel.checkpoint_if_cancelled()  # a prompt must not follow its own cancel
            self.broker.is_abandoned = self._has_ended_call = False
            self.hook.agent_mode = self.modes.agent_mode
            relayed, params = self._request_for(turn, message)
            with anyio.CancelScope(shield=True):
                reply = await self._exchange(turn, relayed, params)
            if reply is None or turn.stop_cause:
                return "stopped"
            failure = self.usage.transient(reply.error) if reply.error else None
            if failure or turn.check:  # the turn goes on, so the agent's next frames cannot wait for its end
                relayed.released.set()
            if not failure:
                return self._ending(turn, reply)
            retries = Retries(self.session) if self._has_ended_call else retries
            await retries.wait(failure)
            self.session.tell_agent(_AFTER_PAUSE)
            message = None

    async def repeat(self, step: ExpiredStep) -> bool:
        """The agent's request is closed, so a yes becomes news for it, and a one-use approval."""
        asked = msgspec.convert(step.request, Step)
        subject, call = asked.subject, AgentCall(fields=asked.fields)
        self.broker.is_abandoned = False
        self._refusals.clear()
        outcome = await self.broker.ask(subject, call, asked.diffs)
        if is_settled := outcome.status in ("approved", "answered"):
            self.broker.keep(asked, call, outcome)
            self.session.tell_agent(f"{_NOT_REFUSED} {await _go_ahead(asked, outcome)}")
        elif isinstance(subject, Questions) and outcome.status == "deferred":
            self.after_refusal(outcome, subject)
        self.session.steps.close_drawn()
        return is_settled

    async def set_mode(self, mode: SessionMode) -> None:
        await self.modes.follow(mode)

    def interrupt(self) -> None:
        self._to_agent.target.notify("session/cancel", {"sessionId": self.id})
        self.broker.withdraw()
        is_closing = self.session.turn and self.session.turn.stop_cause == "closed"
        deadline = anyio.current_time() + (0 if is_closing else _GRACE_SECONDS)
        self._reply_scope.deadline = min(self._reply_scope.deadline, deadline)

    def restore(self) -> None:
        """The agent keeps its conversation itself."""

    def end_turn(self) -> None:
        self.broker.end_turn()
        self.hook.end_turn()
        # A step that outlasts its turn, as a sub-agent's may, is covered like a background job.
        running = {call.id for call in self.calls.all() if call.status == "in_progress"}
        self.session.checkpointing.jobs.update(running.intersection(self.session.checkpointing.steps))
        self.calls.forget_past()

    async def call_updated(self, session_id: str, update: Json, tasks: TaskGroup) -> None:
        """Take in a `tool_call` or `tool_call_update`, which the clients have been sent."""
        if self.is_replaying:
            return
        call_id = text_at(update, "toolCallId")
        call = self.calls.get(session_id, call_id)
        # Some models give every call the same id.
        if call is None or (call.has_ended and update["sessionUpdate"] == "tool_call"):
            call = self.calls.add(session_id, call_id, AgentCall(call_id))
        had_ended = call.has_ended
        call.merge(update)
        if call.has_ended and not had_ended and self.session.turn and self.session.turn.state == "working":
            self._count(call, update.get("rawOutput"))
        if session_id == self.id:
            call.needs_card = False
            self.session.steps.hand_over(call.id)
        if call.has_ended and call.approval_state == "asking":  # the agent has given up waiting
            call.advance("refuse")
            call.is_given_up = not self.broker.is_stopping
            self.broker.withdraw([call])
        if call.status == "completed":
            self.hook.saw_step(call)
        if call.has_ended and call.is_confined is not None and session_id == self.id:
            result = list_at(update, "content") or list_at(call.fields, "content")
            content: list[Content] = [*map(Verbatim, result), confinement_line(call.is_confined)]
            self.session.steps.show_confinement(call.id, is_confined=call.is_confined, content=content)
        if call.has_ended:
            await self._end_step(call)
        await self._auditor.call_updated(call, tasks)

    def call_asked_about(self, session_id: str, fields: Json) -> AgentCall:
        """The call that a request is about, with what the request adds."""
        call_id = text_at(fields, "toolCallId") or new_call_id()
        call = self.calls.get(session_id, call_id)
        if call is None or call.has_ended or call.is_replaced_by(fields):
            call = AgentCall(call_id, needs_card=call is None)
            call.merge(fields)
            call = self.calls.add(session_id, call_id, self.announced_as(call) or call)
        call.merge(fields)
        return call

    def announced_as(self, call: AgentCall) -> AgentCall | None:
        """The same step under another id, which the agent has announced but not got a yes for."""
        unsettled = (c for c in self.calls.all() if c.approval_state == "new" and not c.has_ended)
        return next((other for other in unsettled if is_same_step(call, other, self.cwd)), None)

    def explain_later(self, title: str, outcome: Outcome, explanation: str) -> None:
        """Tell the model with the next message that a no was an expiry, or what reason came with it."""
        if outcome.status == "expired" or (outcome.status == "denied" and outcome.reason):
            self._refusals.append(f"About {code_span(presentable(title), 200)}: {explanation}")

    def after_refusal(self, outcome: Outcome, questions: Questions | None = None) -> None:
        """Once the agent has its no, end the turn if the person must be heard first."""
        if questions and outcome.status == "deferred":
            left = questions.as_text(len(outcome.values))
            self.session.log.note(f"{left}\n\nReply here with your answer.")
            pairs = zip(questions.asked, outcome.values, strict=False)
            given = "".join(f"{q.question}\nAnswer: {format_value(value)}\n\n" for q, value in pairs)
            self.session.tell_agent(f"I did not skip your question. {given}This message answers: {left}")
        if outcome.status == "deferred":
            self.session.interrupt("needs_person")
        else:
            self.broker.pause_if_tripped()

    def _ending(self, turn: Turn, reply: Reply) -> Ending:
        if reply.error:
            raise reply.error
        stop_reason = text_at(reply.result, "stopReason")
        if stop_reason in _EARLY_ENDINGS:
            turn.failure = f"The agent ended the turn early: {stop_reason}."
        return _EARLY_ENDINGS.get(stop_reason, "finished")

    def _count(self, call: AgentCall, output: object) -> None:
        """Count a call that has ended. Once none is left, the agent turns to its model again."""
        self._has_ended_call = True
        if not call.input.keys() & _JOB_KEYS:
            self.session.limits.count_call((call.title, call.input), output or call.fields.get("content"))
        if not self.is_in_step:
            self.session.limits.begin_step()

    async def _end_step(self, call: AgentCall) -> None:
        """Tell the checkpoints. With no call left all steps end, since one may be reported under a new id."""
        checkpointing, calls = self.session.checkpointing, self.calls.all()
        if not call.is_followed:
            checkpointing.jobs.discard(call.id)
            if call.approval_state == "allowed" and call.is_job:
                checkpointing.jobs.add(call.id)
        is_last = all(each.has_ended or each.approval_state not in ("asking", "allowed") for each in calls)
        for call_id in checkpointing.steps:
            if call_id == call.id or (is_last and call_id not in checkpointing.jobs):
                await checkpointing.end_step(call_id)

    async def _save_for_unasked_steps(self) -> None:
        """Without a hook, Sayso may hear of a step only after it has run."""
        if self.gate.context.agent_stops_asking or self.modes.person_accepts_edits:
            await self.session.checkpointing.save_lightly()
        elif not self.hook.in_use and self.gate.mode != "plan":
            self.session.checkpointing.save_soon()

    def _request_for(self, turn: Turn, message: UserInput | None) -> tuple[RelayedRequest, Json | None]:
        """The request to send, which is the editor's own if that is unused, and the params to give it."""
        relayed = turn.message.prepared
        if not isinstance(relayed, RelayedRequest) or relayed.is_sent:
            relayed = self._to_agent.own_request("session/prompt", {"sessionId": self.id})
        if message is None:
            return relayed, relayed.params | {"prompt": [text_block("\n\n".join(self._take_news()))]}
        # An agent takes all that follows a slash command of its own for the command's arguments.
        news = [] if message.text.lstrip().startswith("/") else self._take_news()
        if relayed is message.prepared and not news:
            return relayed, None
        blocks = [*(message.content or [text_block(message.text)])]
        blocks += [text_block("".join(f"\n\n[{each.strip('[]')}]" for each in news))] if news else []
        return relayed, relayed.params | {"prompt": blocks}

    def _take_news(self) -> list[str]:
        """What the model has yet to hear."""
        news = [*self._refusals[-_REFUSALS_TOLD:], *self.session.take_news()]
        self._refusals.clear()
        if self.hook.in_use and self._knows_sandbox != (self.gate.mode == "auto"):
            self._knows_sandbox = not self._knows_sandbox
            lead = "The user lets you work alone."
            about = self.hook.in_use.about_sandbox
            if not self.hook.in_use.has_own_sandbox:
                network = about_network(self.gate.settings.sandbox, has_proxy=self.gate.has_proxy)
                about += f" {about_git(is_confined=self.gate.has_proxy)} {network}"
            news.append(f"{lead} {about}" if self._knows_sandbox else _LEFT_AUTO)
        return news

    async def _exchange(self, turn: Turn, relayed: RelayedRequest, params: Json | None) -> Reply | None:
        """Send a prompt, and return the reply. None if the agent was stopped and did not answer in time."""
        reply = None
        try:
            with anyio.CancelScope() as self._reply_scope:
                reply = await relayed.forward(params)
        except RpcError:
            self.interrupt()
            self.broker.is_abandoned = True
            raise
        finally:
            await self.broker.withdraw_leftovers()
            await self._auditor.turn_ended(finished=bool(reply and reply.result and not turn.stop_cause))
        self.usage.replied(reply.result if reply else None)
        if reply is None:
            self._abandon(turn)
        elif turn.stop_cause and reply.error and reply.error.code != REQUEST_CANCELLED:
            failure = code_span(presentable(str(reply.error)), 200)
            self.session.warn(f"The agent failed while it stopped ({failure}), and may need a new session.")
        return reply

    def _abandon(self, turn: Turn) -> None:
        self.broker.is_abandoned = True
        ignored = f"The agent did not stop within {_GRACE_SECONDS} seconds"
        if turn.stop_cause == "forbidden":
            self._to_agent.target.close()
            self.session.warn(f"{ignored}, so Sayso has ended it.")
        elif turn.stop_cause != "closed":
            self.session.warn(
                f"{ignored} and may still be working. Until your next message, it is allowed nothing."
            )


async def _go_ahead(step: Step, outcome: Outcome) -> str:
    """What to tell the agent once a step that had expired has its yes or its answers."""
    if isinstance(step.subject, Questions):
        pairs = zip(step.subject.asked, outcome.values, strict=True)
        answers = "\n\n".join(f"{q.question}\nAnswer: {format_value(v) or '(left blank)'}" for q, v in pairs)
        return f"I have now answered. If you need this through a tool, call it again.\n\n{answers}"
    shown = await describe(step.subject)
    return f"I have now approved it. Do exactly this again:\n\n{code_block(shown.detail, shown.syntax)}"
