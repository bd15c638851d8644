"""`fetch`: a web page as text. Each host on the way passes the gate."""

from typing import Annotated

from msgspec import Meta, Struct

from core.agent.tool import Step, Tool, about
from core.tasks import preload


class Arguments(Struct, forbid_unknown_fields=True):
    url: Annotated[str, Meta(max_length=4000)]
    offset: Annotated[int, Meta(ge=0), about("How many characters to skip, in a long page.")] | None = None


async def _run(arguments: Arguments, step: Step) -> str:
    await preload("core.agent.web")
    from core.agent import web

    return await web.fetch(arguments.url, arguments.offset or 0, step)


FETCH = Tool(
    "fetch",
    "Get a web page as readable text, with a plain GET. No script runs, and no login is sent. "
    "The user may be asked to approve its host.",
    kind="fetch",
    arguments=Arguments,
    title=lambda arguments: f"Fetch {arguments.url}",
    run=_run,
)
