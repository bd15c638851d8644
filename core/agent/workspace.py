"""Where a session's tools do their work."""

from collections.abc import Collection
from pathlib import Path
from typing import Protocol

from msgspec import Struct

from core.agent.diagnostics.checkers import Checkers
from core.agent.files.documents import Documents
from core.agent.jobs import Jobs
from core.processes.runner import Finished
from core.processes.spec import CommandSpec
from core.processes.supervisor import Supervisor


class Terminal(Protocol):
    """A terminal that the person can watch."""

    async def run(self, call_id: str, spec: CommandSpec, timeout: float) -> Finished | None:
        """Run a command. Returns None, with nothing started, if it cannot run here as in a subprocess."""


class Workspace(Struct, frozen=True):
    """What a session's tools work with."""

    supervisor: Supervisor
    documents: Documents
    checkers: Checkers
    jobs: Jobs
    # Sayso's config and state, which can hold secrets and are never searched.
    own_folders: Collection[Path]
    terminal: Terminal | None = None
