"""`search`: find files by name, and lines by content."""

import json
import subprocess
import sys
from contextlib import suppress
from typing import Annotated

import anyio
from msgspec import Struct

from core.agent.tool import Step, Tool, ToolError, about
from core.agent.tools.read_file import secret_name
from core.policy.actions import Read
from core.processes.programs import find_program
from core.processes.supervisor import environment_without

_SECONDS = 30
# The project's own `core` must not stand in for Sayso's.
_FINDER = (sys.executable, "-E", "-P", "-m", "core.agent.files.finder")


class Arguments(Struct, forbid_unknown_fields=True):
    pattern: Annotated[str, about("A Python regular expression.")] | None = None
    glob: Annotated[str, about("Only files like this, such as *.py or src/**/test_*.")] | None = None
    path: Annotated[str, about("A folder or file. The default is the project folder.")] | None = None
    ignore_case: bool | None = None


async def _run(arguments: Arguments, step: Step) -> str:
    documents, settings = step.agent.documents, step.gate.settings
    place = documents.locate(arguments.path or ".")
    if secret := secret_name(step, place):
        raise ToolError(f"{secret} holds secrets, which search never shows. `read_file` asks the user.")
    await step.permit(Read(place.name))
    folders = *step.gate.context.folders, str(step.session.safeguards.temporary.path)
    query = {
        "root": str(place.real),
        "cwd": str(documents.locate(".").real),
        "pattern": arguments.pattern or "",
        "glob": arguments.glob or "",
        "ignore_case": bool(arguments.ignore_case),
        # Sayso's config and state can hold secrets.
        "hidden": [str(folder) for folder in step.session.runtime.state.home],
        "ripgrep": find_program("rg", step.gate.context.folders),
        "excepted": [*folders, *settings.sandbox.readable, *settings.sandbox.writable],
    }
    found, exit_code = bytearray(), None
    env = environment_without(settings.secret_variables)
    with anyio.move_on_after(min(_SECONDS, settings.terminal.timeout)):
        async with step.session.runtime.supervisor.spawn(
            _FINDER, env=env, stderr=subprocess.STDOUT
        ) as finder:
            assert finder.stdin
            assert finder.stdout
            with suppress(anyio.BrokenResourceError):
                await finder.stdin.send(json.dumps(query).encode())
                await finder.stdin.aclose()
            async for data in finder.stdout:
                found += data
            exit_code = await finder.wait()
    text = found.decode(errors="replace").rstrip()
    if exit_code is None:
        raise ToolError(
            f"{text}\n[The search took too long. Narrow the path, or simplify the pattern.]".strip()
        )
    if exit_code:
        raise ToolError(text or "The search failed.")
    return text or "Nothing was found. Ignored files and files that hold secrets are left out."


def _title(arguments: Arguments) -> str:
    where = " ".join(filter(None, (arguments.path, arguments.glob)))
    if not arguments.pattern:
        return f"List {where or 'files'}"
    return f"Search for {arguments.pattern}" + (f" in {where}" if where else "")


SEARCH = Tool(
    "search",
    "Find lines (as path:line: text) and file names that match a pattern. With no pattern, list files. "
    "It leaves out what .gitignore does, and files that hold secrets.",
    kind="search",
    arguments=Arguments,
    title=_title,
    run=_run,
)
