"""The base class of the ways to confine a command."""

from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Iterable, Sequence
from contextlib import asynccontextmanager
from pathlib import Path

from core.processes.spec import CommandSpec
from core.processes.supervisor import Supervisor
from core.sandbox.layout import Layout
from core.sandbox.loopback import Loopback


class Backend(ABC):
    """One session's sandbox. Its own files are in `folder`, and its commands' in `temporary`."""

    # How to get it working, for somebody whose self-test has failed.
    cure = ""
    # The network that its commands share, while it runs. None if they share none.
    loopback: Loopback | None = None
    # Whether its commands can use Unix sockets of their own.
    has_unix_sockets = False
    # Whether its commands can see and signal each other's processes.
    shares_processes = False
    # Whether the system holds a command to its layout's `max_threads`.
    limits_threads = False

    def __init__(self, folder: Path, temporary: Path, workspace: Sequence[str]) -> None:
        self._folder = folder
        self._temporary = temporary
        self._workspace = workspace

    @asynccontextmanager
    async def running(self, supervisor: Supervisor) -> AsyncIterator[None]:
        """Hold whatever the session's commands share. Raises SaysoError."""
        yield

    @abstractmethod
    async def confine(self, spec: CommandSpec, layout: Layout) -> CommandSpec:
        """Wrap `spec` so that it runs confined, or not at all. Raises SaysoError."""

    async def guard(self, folders: Sequence[str], readable: Sequence[str]) -> None:  # noqa: B027
        """From now on, hide a new secret in `folders` from running commands too, if this backend can."""

    def stray_files(self) -> set[str]:
        """What commands have left in their own home folder that is not hidden, and so not a tool's."""
        return set()

    @staticmethod
    def _caches_in(temporary: str, names: Iterable[str]) -> dict[str, str]:
        """Values for these variables that move their caches into the temporary folder."""
        return {name: f"{temporary}/.caches/{name}" for name in names}
