"""`terminal`: run a shell command."""

from functools import partial
from typing import Annotated

from msgspec import Meta, Struct

from core.agent.step import Step, Tool, ToolError, parameters
from core.models.messages import ToolSpec
from core.policy.actions import Command
from core.processes.runner import run_command
from core.processes.spec import shell_command
from core.time_format import format_duration


class Arguments(Struct, forbid_unknown_fields=True):
    command: Annotated[str, Meta(pattern=r"\S")]
    cwd: str | None = None
    timeout: Annotated[float, Meta(gt=0)] | None = None


async def _run(arguments: Arguments, step: Step) -> str:
    folder = _folder(arguments, step)
    await step.permit(Command(arguments.command, None if folder == step.gate.cwd else folder))
    settings = step.gate.settings
    limit = min(arguments.timeout or settings.terminal.timeout, settings.terminal.timeout)
    workspace, finished = step.workspace, None
    spec = shell_command(arguments.command, folder, step.gate.context.folders, settings.secret_variables)
    if workspace.terminal:
        finished = await workspace.terminal.run(step.id, spec, limit)
    finished = finished or await run_command(
        workspace.supervisor, spec, timeout=limit, on_output=partial(step.view.step_running, step.id)
    )
    output = finished.output.rstrip() or "(no output)"
    match finished.exit_code:
        case 0:
            return output
        case None:
            raise ToolError(f"{output}\n[stopped at its time limit of {format_duration(limit)}]")
        case code if code < 0:
            raise ToolError(f"{output}\n[ended by signal {-code}]")
        case code:
            raise ToolError(f"{output}\n[exit code {code}]")


def _folder(arguments: Arguments, step: Step) -> str:
    place = step.workspace.documents.locate(arguments.cwd or ".")
    if not place.real.is_dir():
        raise ToolError(f"There is no folder {place.name}, so nothing ran.")
    return place.in_editor


TERMINAL = Tool(
    ToolSpec(
        "terminal",
        "Run a bash command and get its output. Each call starts a new shell with no "
        "input, and background jobs end with it. The user may be asked to approve the command first.",
        parameters(
            {"command": {"type": "string"}},
            cwd={"type": "string", "description": "The folder to run it in, if not the project folder."},
            timeout={"type": "number", "description": "Seconds, to stop it sooner than the user's limit."},
        ),
    ),
    kind="execute",
    arguments=Arguments,
    title=lambda arguments: arguments.command,
    run=_run,
)
