"""Puts a session's commands and servers in its sandbox, and its file tools in step with them."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from msgspec.structs import replace

from core.gate.context import new_call_id
from core.policy.actions import Action
from core.policy.confinement import Confinement
from core.policy.verdicts import Decision
from core.processes.spec import CommandSpec
from core.sandbox.command import ConfinedCommand
from core.session.session import Session
from core.session.steps import Card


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
