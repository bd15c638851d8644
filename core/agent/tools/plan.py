"""`plan`: show the person the steps of the work. It does nothing else, so there is nothing to approve."""

from typing import Annotated

from msgspec import Meta, Struct

from core.agent.tool import Step, Tool
from core.session.events import Planned, Task


class Arguments(Struct, forbid_unknown_fields=True):
    entries: Annotated[list[Task | str], Meta(max_length=100)]


async def _run(arguments: Arguments, step: Step) -> str:
    tasks = [Task(entry) if isinstance(entry, str) else entry for entry in arguments.entries]
    step.session.log.emit(Planned(tasks))
    return f"{sum(task.status == 'completed' for task in tasks)} of {len(tasks)} steps are done."


PLAN = Tool(
    "plan",
    "Show the user your plan. Send the whole list each time, and again as each step starts or ends.",
    kind="think",
    arguments=Arguments,
    title=lambda _: "Update the plan",
    run=_run,
)
