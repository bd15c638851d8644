"""`agent`: hand a task to a sub-agent, which has a conversation of its own and all else of the session's."""

from functools import partial
from typing import Annotated

import anyio
from msgspec import Meta, Struct

from core.agent.compaction import clip
from core.agent.loop import Loop
from core.agent.mcp.servers import McpServers
from core.agent.project.project import Project
from core.agent.tool import Step, Tool, ToolError, about
from core.gate.describe import presentable_title
from core.models.messages import ModelError, UserMessage
from core.text.display import one_line

_AT_ONCE = 4
_NAME_CHARACTERS = 40
_REPORT_CHARACTERS = 50_000
_DESCRIPTION = (
    "Give a search or a side task to a sub-agent with a fresh context, and get its report. Calls that stand "
    "together in one reply run at once, so give them different files to change."
)


class Arguments(Struct, forbid_unknown_fields=True):
    task: Annotated[
        str, Meta(pattern=r"\S"), about("All that it must know: it cannot see this conversation.")
    ]
    name: Annotated[str, about("Two or three words by which the user will know it.")] | None = None

    @property
    def shown_name(self) -> str:
        return one_line(presentable_title(" ".join((self.name or self.task).split())), _NAME_CHARACTERS)


def sub_agent_tool(project: Project, mcp: McpServers) -> Tool[Arguments]:
    """The tool for one session, whose sub-agents run a few at a time."""
    run = partial(_run, project, mcp, anyio.Semaphore(_AT_ONCE))
    return Tool(
        "agent", _DESCRIPTION, "think", Arguments, lambda given: f"Sub-agent: {given.shown_name}", run
    )


async def _run(
    project: Project, mcp: McpServers, slots: anyio.Semaphore, arguments: Arguments, step: Step
) -> str:
    agent = step.agent.for_sub_agent(arguments.shown_name)
    agent.conversation.add(UserMessage(arguments.task))
    loop = Loop(agent, project, mcp)
    async with slots:
        step.session.steps.update(step.id, "in_progress")
        try:
            reply = await loop.run()
        except ModelError as error:
            raise ToolError(f"{error} The sub-agent may have done part of its task.") from error
    refused = "".join(
        f"\n[This call of its got no yes, so do not repeat it: {call.name} {clip(call.arguments, 400)}]"
        for call in loop.refused
    )
    report = clip(agent.conversation.last_reply if reply else "", _REPORT_CHARACTERS) + refused
    if reply is None or reply.cut_short:
        raise ToolError(f"{report}\n[The sub-agent had to stop before it was done.]".lstrip())
    return report
