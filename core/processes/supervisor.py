"""Starts child processes, and sees that none of their descendants is left behind.

Editors may kill Sayso outright, so the last clean-up can fall to a reaper: a small process that waits for its
pipe from Sayso to close.
"""

import os
import subprocess
import sys
from collections.abc import AsyncIterator, Collection, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from typing import IO, Any, NamedTuple, Self

import anyio
from anyio.abc import Process

from core import platform
from core.config.home import Home
from core.platform import cmd_quoting, process_groups
from core.processes.marks import Marks

Stream = int | IO[Any] | None

# How long a process that is interrupted gets to clean up, and how long all of its ending may take.
_GRACE_SECONDS = 1
_CLEAN_UP_SECONDS = 3
_SWEEP = (sys.executable, "-E", "-P", str(Path(__file__).with_name("sweep.py")))


def environment_without(secrets: Collection[str]) -> dict[str, str]:
    return {name: value for name, value in os.environ.items() if name not in secrets}


class Marked(NamedTuple):
    """What another program must give a process that it starts for Sayso."""

    env: dict[str, str]
    # A bash command to run first.
    prelude: str


class Supervisor:
    """Owns every child process of one Sayso."""

    def __init__(self, home: Home) -> None:
        self._marks = Marks(home)
        # The reaper makes this file if Sayso is killed. A checkpoint then knows when its commands ended.
        self.exit_stamp = home.checkpoints_dir / f"{self._marks.variable}.ended"
        self._groups: set[int] = set()
        self._reaper: subprocess.Popen[bytes] | None = None
        # A child inherits its mark from this whole process, so only one may be starting at a time.
        self._starting = anyio.Lock(fast_acquire=True)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        """End what is left. The reaper would do the same, but it has to start another Python for that."""
        if self._reaper:
            from core.processes.sweep import EXIT_GRACE_SECONDS, sweep

            sweep(self._marks.variable, self._marks.all, self._groups, EXIT_GRACE_SECONDS)
            self._reaper.kill()
            self._reaper.communicate()

    @asynccontextmanager
    async def spawn(
        self,
        argv: Sequence[str],
        *,
        env: Mapping[str, str],
        cwd: str | None = None,
        stdin: Stream = subprocess.PIPE,
        stdout: Stream = subprocess.PIPE,
        stderr: Stream = subprocess.PIPE,
        pass_fds: Sequence[int] = (),
        grace: float = _GRACE_SECONDS,
    ) -> AsyncIterator[Process]:
        """Run a program in a process group of its own, which is killed when the block ends.

        If the program is still running then, all its descendants get SIGTERM and `grace` seconds first, even
        those that left the group. Otherwise these are taken for daemons, and live until Sayso ends. On
        Windows they all end with the block. Raises OSError if the program cannot be started.
        """
        mark = self._marks.new()
        async with self._starting:
            self._tell_reaper()
            # A cancel in mid-start would lose hold of the group.
            with anyio.CancelScope(shield=True), process_groups.passing_on(mark):
                process = await anyio.open_process(
                    cmd_quoting.command_for(argv) if platform.IS_WINDOWS else argv,
                    env={**env, **platform.CHILD_ENVIRONMENT, **self._marks.environment(mark)},
                    cwd=cwd,
                    stdin=stdin,
                    stdout=stdout,
                    stderr=stderr,
                    pass_fds=pass_fds,
                    start_new_session=True,
                    creationflags=process_groups.GROUP_FLAGS,
                )
            group = process_groups.ProcessGroup(process.pid)
        self._groups.add(process.pid)
        self._tell_reaper()
        try:
            yield process
        finally:
            with anyio.move_on_after(_CLEAN_UP_SECONDS, shield=True):
                if process.returncode is None and process_groups.CAN_BE_LEFT:
                    await self._sweep(mark, [process.pid], grace)
            group.kill()
            self._groups.remove(process.pid)
            self._tell_reaper()
            with anyio.move_on_after(_CLEAN_UP_SECONDS, shield=True):
                await process.aclose()

    @asynccontextmanager
    async def marking(self) -> AsyncIterator[Marked]:
        """Mark a process that another program starts. Whatever gets the mark ends with the block."""
        mark = self._marks.new()
        self._tell_reaper()
        try:
            yield Marked(self._marks.environment(mark), process_groups.marking_command(mark))
        finally:
            with anyio.move_on_after(_CLEAN_UP_SECONDS, shield=True):
                await self._sweep(mark, [], _GRACE_SECONDS)

    async def _sweep(self, mark: int, sessions: Collection[int], grace: float) -> None:
        from core.processes.sweep import sweep

        marks = range(mark, mark + 1)
        await anyio.to_thread.run_sync(
            sweep, self._marks.variable, marks, sessions, grace, abandon_on_cancel=True
        )

    def _tell_reaper(self) -> None:
        if self._reaper is None or self._reaper.poll() is not None:
            marks = self._marks.all
            self._reaper = subprocess.Popen(
                [*process_groups.REAPER, *_SWEEP, self._marks.variable, str(marks.start), str(marks.stop)],
                bufsize=0,
                env={**os.environ, "SAYSO_EXIT_STAMP": str(self.exit_stamp)},
                stdin=subprocess.PIPE,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                cwd=Path(sys.executable).anchor,
                start_new_session=True,
                creationflags=process_groups.DETACHED_FLAGS,
            )
        assert self._reaper.stdin
        with suppress(OSError):
            self._reaper.stdin.write(f"{' '.join(map(str, self._groups))}\n".encode())
