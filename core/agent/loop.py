"""The agent's loop, which asks the model and runs its calls. A sub-agent has one of its own."""

import itertools
from collections.abc import Iterable, Sequence
from contextlib import nullcontext
from typing import Any

from core.agent.context import AgentContext
from core.agent.conversation import interrupted
from core.agent.instructions import instructions
from core.agent.mcp.servers import McpServers
from core.agent.model_calls import ModelCalls
from core.agent.project.project import Project
from core.agent.tool import Requested, Step, Tool
from core.agent.toolbox import Toolbox
from core.gate.expired import ExpiredStep
from core.models.messages import Reply, ToolCall, ToolResult
from core.session.steps import is_refusal
from core.tasks import task_group


class Loop:
    """Carries one conversation on, within the session's gate and the turn's limits."""

    def __init__(
        self, agent: AgentContext, project: Project, mcp: McpServers, own_tools: Sequence[Tool[Any]] = ()
    ) -> None:
        """`own_tools` are those that not every agent has."""
        self._agent = agent
        self._session = agent.session
        self._gate = agent.session.gate
        self._conversation = agent.conversation
        self._project = project
        self._mcp = mcp
        self._own_tools = own_tools
        self.model = ModelCalls(agent)
        # The person chose to answer a question in their next message.
        self.awaits_answer = False
        # The calls of the latest `run` that got no yes.
        self.refused: list[ToolCall] = []

    async def run(self) -> Reply | None:
        """Work until a reply has no call to run, and return it. None if the gate or the person came first."""
        self.refused = []
        while not self._must_stop():
            toolbox = await self.toolbox()
            await self._gate.check_mode()
            self._agent.checkers.follow_mode()
            self._conversation.instruct(instructions(self._agent, self._project))
            reply = await self.model.next_reply(toolbox.specs)
            if reply.cut_short or not reply.message.calls:
                return reply
            for are_sub_agents, calls in itertools.groupby(
                reply.message.calls, lambda call: call.name == "agent"
            ):
                if are_sub_agents and not self._must_stop():
                    await self._take_steps_at_once(toolbox, list(calls))
                else:
                    await self._take_steps(toolbox, calls)
        if self.awaits_answer:
            self._session.interrupt("needs_person")
        return None

    async def toolbox(self, *, with_mcp: bool = True) -> Toolbox:
        return Toolbox([*self._own_tools, *(await self._mcp.tools() if with_mcp else ())])

    async def call(self, toolbox: Toolbox, call: ToolCall, *, by_model: bool) -> ToolResult:
        requested = Requested(call.name, call.arguments, by_model)
        step = Step(requested, self._agent)
        with nullcontext() if call.name == "agent" else self._session.limits.in_call():
            result = await toolbox.call(call, step)
        if step.outcome is None and self._gate.expired.all():  # it failed before the gate, as a retry would
            self._gate.expired.remove(ExpiredStep.of(requested))
        if step.outcome and is_refusal(step.outcome):
            self.refused.append(call)
        self.awaits_answer = bool(step.outcome and step.outcome.status == "deferred")
        return result

    async def _take_step(self, toolbox: Toolbox, call: ToolCall) -> ToolResult:
        limits = self._session.limits
        await limits.go_on()
        result = await self.call(toolbox, call, by_model=True)
        if not (call.name == "job" and self._agent.jobs.has_running):
            limits.count_call((call.name, call.arguments), (result.text, result.images), self._conversation)
        limits.check_time()
        return result

    async def _take_steps(self, toolbox: Toolbox, calls: Iterable[ToolCall]) -> None:
        for call in calls:
            if not self._must_stop():
                self._conversation.add(await self._take_step(toolbox, call))

    async def _take_steps_at_once(self, toolbox: Toolbox, calls: Sequence[ToolCall]) -> None:
        """The results join the conversation in the order of their calls, also after a stop."""
        results = list(map(interrupted, calls))

        async def take(index: int) -> None:
            results[index] = await self._take_step(toolbox, calls[index])

        self._conversation.call_started(len(calls))
        try:
            await self._conversation.save()
            async with task_group() as tasks:
                for index in range(len(calls)):
                    tasks.start_soon(take, index)
        finally:
            for result in results:
                self._conversation.add(result)

    def _must_stop(self) -> bool:
        return self._gate.tripped or self.awaits_answer
