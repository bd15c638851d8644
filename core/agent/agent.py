"""The turn loop: ask the model, run its calls, and go on until it is done or must stop."""

from collections.abc import Sequence
from typing import Literal

from core.agent.instructions import system_prompt
from core.agent.step import Step
from core.agent.toolbox import Toolbox
from core.agent.view import View
from core.gate.session import SessionGate
from core.models.catalog import HOW_TO_SET_UP, Models
from core.models.messages import AssistantMessage, Message, Reply, Request, ToolCall, ToolResult, UserMessage
from core.processes.supervisor import Supervisor
from core.text import code_span

Ending = Literal["finished", "failed", "out_of_tokens", "out_of_steps"]

_INTERRUPTED = (
    "CANCELLED: the turn was stopped during this call. If it was approved, it may have run in part."
)
_DROPPED = "CANCELLED: the turn ended before this call, so it did not run."


class Agent:
    """One session's conversation. It stays valid for the model however a turn ends."""

    def __init__(self, gate: SessionGate, view: View, models: Models, supervisor: Supervisor) -> None:
        self._gate = gate
        self._view = view
        self._models = models
        self._supervisor = supervisor
        self._toolbox = Toolbox()
        self._history: list[Message] = []
        self._last_expired: ToolCall | None = None
        # The person chose to answer a question in their next message.
        self._awaits_answer = False

    async def respond(self, text: str) -> Ending:
        """Take a turn on the person's message. Raises ModelError."""
        is_answer, self._awaits_answer = self._awaits_answer, False
        if self._gate.settings.model.name:
            self._history.append(UserMessage(text))
            return await self._work()
        self._view.note(f"Answer: {code_span(text, 400)}" if is_answer else HOW_TO_SET_UP)
        return "finished" if is_answer else "failed"

    async def call_directly(self, call: ToolCall) -> Ending:
        """Make a call for the person, with no model. The model hears of it with the next message."""
        self._awaits_answer = False
        result = await self._call(call)
        report = f"[The user called {call.name} {call.arguments}. Its result:]\n{result.text}"
        self._history.append(UserMessage(report))
        return "failed" if result.failed else "finished"

    async def retry(self) -> Ending:
        """Ask again about the last call that expired. If it was the model's, the model then goes on."""
        call, self._last_expired = self._last_expired, None
        if call is None:
            self._view.note("Nothing has expired in this session, so there is nothing to retry.")
            return "finished"
        ending = await self.call_directly(call)
        was_the_models = any(isinstance(m, AssistantMessage) and call in m.calls for m in self._history)
        return await self._work() if was_the_models and not self._last_expired else ending

    async def _work(self) -> Ending:
        limit = self._gate.settings.agent.max_steps
        for _ in range(limit):
            if self._must_stop():
                return "finished"
            reply = await self._ask_model()
            if reply.cut_short:
                return "out_of_tokens"
            if not reply.message.calls:
                return "finished"
            await self._run_calls(reply.message.calls)
        self._view.note(f"Stopped after {limit} steps (`agent.max_steps`). Send a message to go on.")
        return "out_of_steps"

    def _must_stop(self) -> bool:
        return self._gate.tripped or self._awaits_answer

    async def _ask_model(self) -> Reply:
        model = self._models.get(self._gate.settings.model)
        heard = _Heard(self._view)
        try:
            reply = await model.complete(
                Request(system_prompt(self._gate.cwd), self._history, self._toolbox.specs), heard
            )
        except BaseException:
            if heard.said:  # the person has read it, so the model should remember it
                self._history.append(AssistantMessage("".join(heard.said)))
            raise
        if reply.message.text or reply.message.calls:
            self._history.append(reply.message)
        return reply

    async def _run_calls(self, calls: Sequence[ToolCall]) -> None:
        results = [ToolResult(call.id, _DROPPED, failed=True) for call in calls]
        try:
            for index, call in enumerate(calls):
                if not self._must_stop():
                    results[index] = ToolResult(call.id, _INTERRUPTED, failed=True)
                    results[index] = await self._call(call)
        finally:
            self._history += results

    async def _call(self, call: ToolCall) -> ToolResult:
        step = Step(self._gate, self._view, self._supervisor)
        result = await self._toolbox.call(call, step)
        status = step.outcome and step.outcome.status
        if status == "expired":
            self._last_expired = call
        self._awaits_answer = status == "deferred"
        return result


class _Heard:
    """Passes a reply on to the view, and remembers it in case it is interrupted."""

    def __init__(self, view: View) -> None:
        self.said: list[str] = []
        self.think = view.think
        self._view = view

    async def say(self, text: str) -> None:
        self.said.append(text)
        await self._view.say(text)
