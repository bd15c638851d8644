"""One session's sandbox. It starts, and tests itself, when it is first needed."""

import os
from collections.abc import AsyncIterator, Callable, Iterator, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, contextmanager, suppress
from functools import partial
from itertools import filterfalse
from pathlib import Path

import anyio
from msgspec.structs import replace

from core import platform
from core.config.settings import SandboxSettings
from core.errors import SaysoError
from core.files.atomic import make_private_dir, remove_folder
from core.files.placeholders import is_placeholder
from core.policy.confinement import Confinement
from core.processes.programs import find_program
from core.processes.spec import CommandSpec
from core.processes.supervisor import Supervisor
from core.sandbox.backend import Backend
from core.sandbox.bubblewrap import Bubblewrap
from core.sandbox.command import ConfinedCommand
from core.sandbox.hints import hints_for
from core.sandbox.layout import (
    Layout,
    Layouts,
    Mount,
    inherited_variables,
    installation,
    overlaps_own,
    readable_paths,
    writable_folders,
)
from core.sandbox.limits import limited
from core.sandbox.loopback import Loopback
from core.sandbox.paths import existing, is_within
from core.sandbox.prepared import PreparedBubblewrap
from core.sandbox.private_git.abandoned import set_aside
from core.sandbox.private_git.outside import Outside
from core.sandbox.private_git.session import Consent, GitUse, Repositories
from core.sandbox.seatbelt import Seatbelt
from core.sandbox.self_test import check_backend
from core.sandbox.temporary import TemporaryFolder
from core.store.presence import process_name
from core.store.state import State
from core.tasks import BackgroundTasks

# To try in this order. Each gives up something that an older or more restricted system cannot do.
_BACKENDS: dict[str, list[Callable[[Path, Path, Sequence[str]], Backend]]] = {
    "linux": [
        PreparedBubblewrap,
        partial(Bubblewrap, shares=True, replicates=True),
        partial(Bubblewrap, shares=True, replicates=False),
        partial(Bubblewrap, shares=False, replicates=False),
    ],
    "darwin": [Seatbelt],
}

_CLOSING_SECONDS = 10

# A file that makes a program run something, or a repository, with what tells that it has changed.
Watched = dict[str, tuple[int, int]]


class Sandbox:
    """Turns a session's commands into confined ones. Its private files go when its background tasks end."""

    def __init__(
        self,
        state: State,
        supervisor: Supervisor,
        background: BackgroundTasks,
        temporary: TemporaryFolder | None = None,
    ) -> None:
        """A session's `temporary` folder outlives the sandbox."""
        self._temporary = temporary
        self._running: list[ConfinedCommand] = []
        # The resolved workspace, once it is known to overlap nothing.
        self._accepted: list[str] = []
        self._environment = dict(os.environ)
        self._always_shown = [*existing([Path.home(), *state.home]), *installation()]
        self._stray_files: set[str] = set()
        self._state = state
        self._supervisor = supervisor
        self._background = background
        self._layouts = Layouts(state.home)
        self._backend: Backend | None = None
        # None until it has started, and if git is not installed.
        self.repositories: Repositories | None = None
        self._failure = ""
        self._started: anyio.Event | None = None
        # What to do about `problem`, if the person can do anything.
        self.cure = ""

    @property
    def loopback(self) -> Loopback | None:
        """The network that its commands share. None until it has started, and where they share none."""
        return self._backend.loopback if self._backend else None

    async def problem(self, workspace: Sequence[str], settings: SandboxSettings | None = None) -> str:
        """Why commands cannot be confined in this workspace, as a clause. Empty if they can."""
        if overlap := self._overlap(workspace, settings or SandboxSettings()):
            return overlap
        if self._started is None:
            self._started = anyio.Event()
            self._background.start(partial(self._run, workspace, self._started))
        await self._started.wait()
        return self._failure

    @asynccontextmanager
    async def confining(
        self,
        command: ConfinedCommand,
        workspace: Sequence[str],
        settings: SandboxSettings,
        consent: Consent | None = None,
    ) -> AsyncIterator[None]:
        """Confine a command that runs within the block. Raises SaysoError, and then it must not run.

        It can write to git only if there is a gate to ask for `consent`.
        """

        async def confine(spec: CommandSpec, mounts: Sequence[Mount]) -> CommandSpec:
            now = await self._layout(workspace, settings, command.confinement)
            return await self._wrap(spec, replace(now, mounts=mounts), settings)

        async with AsyncExitStack() as services:
            with _refusing_to_run():
                await services.enter_async_context(self._watching(command, workspace, settings))
                layout = await self._layout(workspace, settings, command.confinement)
                if consent and (repositories := self.repositories) and (loopback := self.loopback):
                    use = GitUse(command, confine, consent)
                    await services.enter_async_context(repositories.serving(use, workspace, layout))
                    if command.confinement.outside:
                        outside = Outside(use, repositories, self._supervisor, layout.writable)
                        await services.enter_async_context(outside.serving(loopback))
                    layout = replace(layout, mounts=use.mounts)
                command.spec = await self._wrap(command.spec, layout, settings)
            yield

    async def confine(
        self, spec: CommandSpec, workspace: Sequence[str], settings: SandboxSettings, confinement: Confinement
    ) -> CommandSpec:
        """Raises SaysoError, and then the command must not run."""
        with _refusing_to_run():
            return await self._wrap(spec, await self._layout(workspace, settings, confinement), settings)

    async def guard_jobs(
        self, command: ConfinedCommand, workspace: Sequence[str], settings: SandboxSettings
    ) -> None:
        """Once a command has left the foreground, hide from the jobs its secrets and those that follow."""
        if self._has_only_jobs:
            with anyio.CancelScope(shield=True), suppress(SaysoError):
                await self.confine(command.spec, workspace, settings, Confinement())

    async def watched_files(self, workspace: Sequence[str]) -> Watched:
        """What a confined command could leave behind for another program to run. Raises SaysoError."""

        def look() -> Watched:
            watched: Watched = {}
            for found in self._layouts.scan([os.path.realpath(folder) for folder in workspace]).values():
                for path in (*found.auto_run, *filterfalse(is_placeholder, found.git)):
                    with suppress(OSError):
                        status = Path(path).lstat()
                        watched[path] = status.st_ino, 0 if path in found.git else status.st_ctime_ns
            # A file counts too if only a commit has changed it.
            for path, commits in [*self.repositories.auto_run.items()] if self.repositories else ():
                inode, changed_at = watched.get(path, (0, 0))
                watched[path] = inode, changed_at + commits
            return watched

        return await anyio.to_thread.run_sync(look, abandon_on_cancel=True)

    @asynccontextmanager
    async def _watching(
        self, command: ConfinedCommand, workspace: Sequence[str], settings: SandboxSettings
    ) -> AsyncIterator[None]:
        """Give a command its limits and its temporary files, and afterwards explain what it ran into."""
        folders = writable_folders(workspace, settings)
        async with AsyncExitStack() as held:
            if self._temporary:
                shown = [*folders, *self._always_shown]
                await held.enter_async_context(self._temporary.for_confined(command, shown))
            await held.enter_async_context(
                limited(command, [*folders, str(self._state.home.state_dir)], settings)
            )
            self._running.append(command)
            try:
                yield
            finally:
                self._running = [each for each in self._running if each is not command]
                if not command.is_job:
                    await self.guard_jobs(command, workspace, settings)
        if backend := self._backend:
            strays = backend.stray_files() - self._stray_files
            self._stray_files |= strays
            command.notes += hints_for(
                command, workspace, settings, strays, backend, has_jobs=self._has_only_jobs
            )

    @property
    def _has_only_jobs(self) -> bool:
        """Nothing tells who has made a file, so a new secret counts as the user's only while this holds."""
        return bool(self._running) and all(each.is_job for each in self._running)

    async def _layout(
        self, workspace: Sequence[str], settings: SandboxSettings, confinement: Confinement
    ) -> Layout:
        if (problem := await self.problem(workspace, settings)) or not self._backend:
            raise SaysoError(problem)
        # First, so that the holder sees whatever is saved too late for the scan.
        if self._has_only_jobs:
            await self._backend.guard(
                writable_folders(workspace, settings), readable_paths(workspace, settings)
            )
        else:
            await self._backend.guard([], [])
        make = partial(self._layouts.make, workspace, settings, confinement)
        return await anyio.to_thread.run_sync(make, abandon_on_cancel=True)

    async def _wrap(self, spec: CommandSpec, layout: Layout, settings: SandboxSettings) -> CommandSpec:
        if not self._backend:
            raise SaysoError(self._failure)
        kept = inherited_variables(self._environment, settings, network=layout.network)
        return await self._backend.confine(replace(spec, only=kept), layout)

    def _overlap(self, workspace: Sequence[str], settings: SandboxSettings) -> str:
        folders = [os.path.realpath(folder) for folder in workspace]
        if folders != self._accepted:
            if is_within(os.path.realpath(Path.home()), folders):
                return "the workspace is or holds your home folder"
            if overlaps_own(self._state.home, folders):
                return "the workspace overlaps Sayso's own config or state"
            self._accepted = folders
        if settings.writable and overlaps_own(self._state.home, writable_folders(workspace, settings)):
            return "a folder in `sandbox.writable` overlaps Sayso's own config or state"
        return ""

    async def _run(self, workspace: Sequence[str], started: anyio.Event) -> None:
        name, presence = process_name("sandbox-"), self._state.presence
        folder = self._state.home.sandboxes_dir.resolve() / name
        temporary = self._temporary.path if self._temporary else folder / "tmp"
        self._failure = "there is no sandbox for this system"
        try:
            with presence.holding(name):
                for each in (folder, temporary):
                    make_private_dir(each)
                kept = self._state.home.state_dir / "kept"
                if git := find_program("git", workspace):
                    self.repositories = Repositories(git, folder / "git", kept)
                for stale in [each for each in folder.parent.iterdir() if not presence.is_held(each.name)]:
                    if self.repositories:
                        await anyio.to_thread.run_sync(set_aside, stale / "git", self.repositories.git, kept)
                    await anyio.to_thread.run_sync(remove_folder, stale)
                for make_backend in _BACKENDS.get(platform.NAME, ()):
                    await self._hold(make_backend(folder, temporary, workspace), started)
        except (SaysoError, OSError) as error:
            self._failure = f"the sandbox could not be set up ({error})"
        finally:
            self._backend, self._failure = None, self._failure or "the sandbox has stopped"
            started.set()
            with anyio.CancelScope(shield=True):
                await anyio.to_thread.run_sync(remove_folder, folder)
                await anyio.to_thread.run_sync(_tidy, temporary)

    async def _hold(self, backend: Backend, started: anyio.Event) -> None:
        """Run a backend until the session ends. Returns if it does not pass the self-test."""
        try:
            async with backend.running(self._supervisor):
                await check_backend(backend, self._supervisor)
                self._backend, self._failure = backend, ""
                started.set()
                try:
                    await anyio.sleep_forever()
                finally:
                    await self._let_commands_end()
        except (SaysoError, OSError) as error:
            self._failure = f"the sandbox does not work here ({str(error).rstrip('.')})"
            self.cure = backend.cure

    async def _let_commands_end(self) -> None:
        """The session's jobs are being stopped too, and need the sandbox to hand over their commits."""
        with anyio.move_on_after(_CLOSING_SECONDS, shield=True):
            while self._running:  # noqa: ASYNC110
                await anyio.sleep(0.02)


@contextmanager
def _refusing_to_run() -> Iterator[None]:
    try:
        yield
    except (SaysoError, OSError) as error:
        raise SaysoError(f"The sandbox cannot be used, so this did not run: {error}.") from error


def _tidy(temporary: Path) -> None:
    """Delete the caches in a temporary folder, and the folder itself if it then has no files."""
    if not (caches := temporary / ".caches").is_symlink():
        remove_folder(caches)
    if not any(files for _, _, files in os.walk(temporary)):
        remove_folder(temporary)
