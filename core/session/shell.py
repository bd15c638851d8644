"""Runs a session's approved commands and its servers, in its sandbox or not, with its file tools in step."""

from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from functools import partial

from msgspec.structs import replace

from core.gate.approval import Approval
from core.gate.context import new_call_id
from core.policy.actions import Action, Command
from core.policy.confinement import Confinement, how_confined
from core.policy.verdicts import Decision
from core.processes.programs import path_without
from core.processes.runner import Finished, run_command
from core.processes.spec import CommandSpec, shell_command
from core.sandbox.command import ConfinedCommand
from core.session.session import Session
from core.session.steps import Card
from core.text.display import code_block, visible
from core.text.time_format import format_duration

Start = Callable[[CommandSpec], Awaitable[Finished]]
# Runs a permitted command by the given means, confined or not. Returns how it ended, and notes for the model.
Launch = Callable[[Start], Awaitable[tuple[Finished, str]]]


def prepare_launch(
    session: Session, command: Command, approval: Approval, step_id: str, *, is_job: bool = False
) -> Launch:
    """Return how to run a command that is on record as run, on the terms of its approval."""
    gate, workspace = session.gate, session.gate.context.folders
    spec = shell_command(command.text, command.cwd or gate.cwd, workspace, gate.settings.secret_variables)
    confinement = approval.decision.confinement
    if confinement or gate.mode == "auto":
        session.steps.show_confinement(step_id, is_confined=how_confined(confinement))
    if not confinement and gate.mode == "auto" and not approval.was_asked:
        # A rule lets `git` out, and not a program of that name that a confined command has left on PATH.
        spec = replace(spec, env={**spec.env, "PATH": path_without(workspace)})

    async def launch(start: Start) -> tuple[Finished, str]:
        async with session.checkpointing.running(step_id):
            return await as_approved(start)

    async def as_approved(start: Start) -> tuple[Finished, str]:
        if not confinement:
            async with session.safeguards.temporary.for_unconfined(command.text) as variables:
                return await start(replace(spec, env={**spec.env, **variables})), ""
        confined = ConfinedCommand(command.text, spec, confinement, command.asker, is_job=is_job)
        async with confining(session, confined):
            finished = await start(confined.spec)
            confined.exit_code, confined.output = finished.exit_code, finished.output
        return finished, confined.report

    return launch


async def run_in_shell(
    session: Session, command: Command, approval: Approval, step_id: str, limit: float
) -> tuple[bool, str]:
    """Run a command for up to `limit` seconds. Returns whether it succeeded, and what the model reads."""
    launch = prepare_launch(session, command, approval, step_id)
    finished, notes = await launch(partial(_in_foreground, session, step_id, limit))
    output = finished.output.rstrip() or "(no output)"
    if finished.exit_code == 0:
        return True, output + notes
    return False, f"{output}\n[{_ending(finished, limit)}]{notes}"


async def _in_foreground(session: Session, step_id: str, limit: float, spec: CommandSpec) -> Finished:
    def show(output: str) -> None:
        session.steps.show_output(step_id, code_block(visible(output.rstrip())))

    terminal = session.clients.terminal
    finished = await terminal.run(step_id, spec, limit) if terminal else None
    return finished or await run_command(session.runtime.supervisor, spec, timeout=limit, on_output=show)


def _ending(finished: Finished, limit: float) -> str:
    if finished.exit_code is None:
        return f"stopped at its time limit of {format_duration(limit)}"
    return (
        f"ended by signal {-finished.exit_code}"
        if finished.exit_code < 0
        else f"exit code {finished.exit_code}"
    )


@asynccontextmanager
async def confining(session: Session, command: ConfinedCommand) -> AsyncIterator[None]:
    """Confine a command that runs within the block. Raises SaysoError, and then it must not run."""
    gate = session.gate
    for_git = _GitConsent(session, command) if gate.mode == "auto" else None
    unsaved = set(session.checkpointing.unsaved).difference(command.confinement.overwrites)
    command.confinement = replace(command.confinement, read_only=tuple(unsaved))
    command.unsaveable = lambda: session.checkpointing.unsaveable
    async with (
        session.network.serving(command),
        session.safeguards.sandbox.confining(command, gate.context.folders, gate.settings.sandbox, for_git),
    ):
        yield


async def confine_server(session: Session, spec: CommandSpec) -> CommandSpec:
    """Wrap a server, which gets no network and no git. Raises SaysoError."""
    gate = session.gate
    return await session.safeguards.sandbox.confine(
        spec, gate.context.folders, gate.settings.sandbox, Confinement()
    )


def locate(session: Session, path: str) -> str:
    """Return where a file tool finds an absolute path, which for `/tmp` may be the session's own folder."""
    return session.safeguards.temporary.locate(path, takes_new=session.gate.context.mode == "auto")


class _GitConsent:
    """Lets a command's confined git ask the gate. See `core.sandbox.private_git.session.Consent`."""

    def __init__(self, session: Session, command: ConfinedCommand) -> None:
        self._session = session
        self._command = command

    def decide(self, action: Action) -> Decision:
        return self._session.gate.decide(action)

    async def agrees(self, title: str, detail: str, reason: str, *, needs_person: bool = False) -> bool:
        gate, steps, call_id = self._session.gate, self._session.steps, new_call_id()
        if asker := self._command.asker:
            reason = f"{asker} asks. {reason}"
        with steps.borrow(call_id, Card(title), draw=True, restore=tuple):
            outcome = await gate.confirm(title, detail, reason, call_id, needs_person=needs_person)
            if outcome.approved:
                await gate.mark_ran(outcome)
                steps.close(call_id, "completed")
        if outcome.status == "expired":
            gate.expired.add_command(self._command.text)
        return outcome.approved

    def warn(self, text: str) -> None:
        self._session.warn(text)
