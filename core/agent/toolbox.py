"""Carries out the model's tool calls. Whatever is wrong with a call goes back to the model as its result."""

from collections.abc import Iterable
from typing import Any

import msgspec

from core.agent.tool import Step, Tool
from core.agent.tools.edit import EDIT_FILE, WRITE_FILE
from core.agent.tools.fetch import FETCH
from core.agent.tools.read_file import READ_FILE
from core.agent.tools.search import SEARCH
from core.agent.tools.terminal import JOB, TERMINAL
from core.errors import SaysoError
from core.models.messages import ToolCall, ToolResult
from core.text.display import valid_unicode

_BUILT_IN: tuple[Tool[Any], ...] = (TERMINAL, READ_FILE, WRITE_FILE, EDIT_FILE, SEARCH, FETCH, JOB)


class Toolbox:
    """The tools that every agent has, and `more`, such as those of MCP servers."""

    def __init__(self, more: Iterable[Tool[Any]] = ()) -> None:
        self._tools = {tool.name: tool for tool in (*_BUILT_IN, *more)}
        self.specs = [tool.spec for tool in self._tools.values()]

    async def call(self, call: ToolCall, step: Step) -> ToolResult:
        tool = self._tools.get(call.name)
        if tool is None:
            return _reject(
                call, step, f"There is no tool {call.name!r}. Use one of: {', '.join(self._tools)}."
            )
        try:
            given = msgspec.json.decode(call.arguments, type=dict[str, Any])
            arguments = msgspec.convert(given, tool.arguments, strict=False)
        except (msgspec.DecodeError, RecursionError) as error:
            return _reject(
                call, step, f"The arguments of {call.name} are not valid, so nothing ran: {error}."
            )
        step.open_card(tool.title(arguments), tool.kind, given)
        try:
            result = ToolResult(call.id, await tool.run(arguments, step), images=step.images)
        except SaysoError as error:
            result = ToolResult(call.id, valid_unicode(str(error)), failed=True)
        await step.gate.end_step(step.id)
        step.session.steps.finish(step.id, result.text, succeeded=not result.failed)
        return result


def _reject(call: ToolCall, step: Step, problem: str) -> ToolResult:
    step.open_card(f"Invalid call of {call.name}", "other", {})
    step.session.steps.finish(step.id, problem, succeeded=False)
    return ToolResult(call.id, f"ERROR: {problem}", failed=True)
