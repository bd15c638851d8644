"""`terminal` and `job`: run a shell command, and follow one that runs in the background."""

from typing import Annotated

from msgspec import Meta, Struct

from core.agent.tool import Step, Tool, ToolError, about
from core.config.hosts import parse_host, parse_port
from core.policy.actions import Command
from core.session.shell import prepare_launch, run_in_shell

# Long enough to see a job fail at once.
_FIRST_OUTPUT_SECONDS = 1
_LONGEST_WAIT_SECONDS = 600
_AT_MOST_TEN = Meta(max_length=10)


class Arguments(Struct, forbid_unknown_fields=True):
    command: Annotated[str, Meta(pattern=r"\S")]
    cwd: Annotated[str, about("The folder to run it in, if not the project folder.")] | None = None
    timeout: (
        Annotated[float, Meta(gt=0), about("Seconds, to stop it sooner than the user's limit.")] | None
    ) = None
    background: Annotated[bool, about("Keep it running, as for a server. See `job`.")] | None = None
    unconfined: Annotated[str, about("Why it must run outside the sandbox, if there is one.")] | None = None
    hosts: Annotated[list[str], _AT_MOST_TEN, about("Hosts to ask for first.")] | None = None
    ports: Annotated[list[int], _AT_MOST_TEN, about("The user's ports to ask for.")] | None = None


class JobArguments(Struct, forbid_unknown_fields=True):
    id: int | None = None
    stop: bool | None = None
    wait: Annotated[float, Meta(ge=0), about("Seconds to wait first, unless it ends sooner.")] | None = None


async def _run(arguments: Arguments, step: Step) -> str:
    jobs, folder = step.agent.jobs, _folder(arguments, step)
    if arguments.background:
        jobs.check_room()
    cwd = None if folder == step.gate.cwd else folder
    hosts = (parse_host(host, wildcard=False) for host in arguments.hosts or ())
    destinations = (*hosts, *(parse_port(str(port)) for port in arguments.ports or ()))
    unconfined = (arguments.unconfined or "").strip()
    command = Command(arguments.command, cwd, unconfined, destinations, asker=step.agent.asker)
    approval = await step.permit(command)
    if arguments.background:
        launch = prepare_launch(step.session, command, approval, step.id, is_job=True)
        job = jobs.start(command.text, launch, timeout=arguments.timeout)
        return await job.report(_FIRST_OUTPUT_SECONDS)
    limit = step.gate.settings.terminal.timeout
    limit = min(arguments.timeout or limit, limit)
    has_succeeded, output = await run_in_shell(step.session, command, approval, step.id, limit)
    if not has_succeeded:
        raise ToolError(output)
    return output


def _folder(arguments: Arguments, step: Step) -> str:
    place = step.agent.documents.locate(arguments.cwd or ".")
    if not place.real.is_dir():
        raise ToolError(f"There is no folder {place.name}, so nothing ran.")
    return place.in_editor


async def _follow_job(arguments: JobArguments, step: Step) -> str:
    if arguments.id is None:
        lines = (f"[job {job.number}: {job.status}] {job.command[:400]}" for job in step.agent.jobs.all)
        return "\n".join(lines) or "There are no jobs."
    job = step.agent.jobs.get(arguments.id)
    if arguments.stop:
        await job.stop()
    return await job.report(min(arguments.wait or 0, _LONGEST_WAIT_SECONDS))


TERMINAL = Tool(
    "terminal",
    "Run a bash command and get its output. Each call starts a new shell with no input, and whatever it "
    "starts with & ends with it. The user may be asked to approve the command first.",
    kind="execute",
    arguments=Arguments,
    title=lambda arguments: arguments.command,
    run=_run,
)

JOB = Tool(
    "job",
    "Get the new output and the status of a background command, or stop it. With no id, list them.",
    kind="other",
    arguments=JobArguments,
    title=lambda given: (
        f"{'Stop' if given.stop else 'Check'} job {given.id}" if given.id else "List the jobs"
    ),
    run=_follow_job,
)
