"""Starts child processes, and sees that none of their descendants is left behind.

Editors may kill Sayso outright, so the last clean-up falls to a reaper: a small process that waits for
its pipe from Sayso to close.
"""

import os
import signal
import subprocess
import sys
from collections.abc import AsyncIterator, Collection, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from typing import IO, Any, Self

import anyio
from anyio.abc import Process

from core.config.home import Home
from core.processes import marks

Stream = int | IO[Any] | None

_CLEAN_UP_SECONDS = 2
_SWEEP = (sys.executable, "-E", "-P", str(Path(__file__).with_name("sweep.py")))

if sys.platform == "win32":
    _REAPER = (
        sys.executable,
        "-c",
        "import subprocess, sys; sys.stdin.read(); subprocess.call(sys.argv[1:])",
    )

    def _kill_group(process: Process) -> None:
        subprocess.run(["taskkill", "/F", "/T", "/PID", str(process.pid)], capture_output=True, check=False)

else:
    # A shell, because it waits in a tenth of Python's memory. Each line lists the live process groups.
    _REAPER = (
        "/bin/sh",
        "-c",
        'trap "" HUP INT TERM; while read -r line; do groups=$line; done;'
        ' for group in $groups; do kill -s KILL -- "-$group"; done; exec "$@"',
        "sayso-reaper",
    )

    def _kill_group(process: Process) -> None:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(process.pid, signal.SIGKILL)


def environment_without(secrets: Collection[str]) -> dict[str, str]:
    return {name: value for name, value in os.environ.items() if name not in secrets}


class Supervisor:
    def __init__(self, home: Home) -> None:
        self._home = home
        self._variable = marks.new_variable()
        self._groups: set[int] = set()
        self._reaper: subprocess.Popen[bytes] | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._reaper:
            with suppress(subprocess.TimeoutExpired):
                self._reaper.communicate(timeout=_CLEAN_UP_SECONDS)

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
    ) -> AsyncIterator[Process]:
        """Run a program in a process group of its own, which is killed when the block ends.

        If the program is still running then, so are the descendants that left the group. Otherwise they
        are taken for daemons, and live until Sayso ends. Raises OSError if the program cannot be started.
        """
        mark = marks.new_value(self._home)
        self._tell_reaper()
        await anyio.lowlevel.checkpoint_if_cancelled()
        with anyio.CancelScope(shield=True):  # a cancel in mid-start would lose hold of the group
            process = await anyio.open_process(
                argv,
                env={**env, self._variable: mark},
                cwd=cwd,
                stdin=stdin,
                stdout=stdout,
                stderr=stderr,
                start_new_session=True,
            )
        self._groups.add(process.pid)
        self._tell_reaper()
        try:
            yield process
        finally:
            interrupted = process.returncode is None
            _kill_group(process)
            self._groups.remove(process.pid)
            self._tell_reaper()
            with anyio.move_on_after(_CLEAN_UP_SECONDS, shield=True):
                if interrupted:
                    await self._sweep(mark)
                await process.aclose()

    @asynccontextmanager
    async def marking(self) -> AsyncIterator[dict[str, str]]:
        """For a process that another program starts: whatever gets this environment ends with the block."""
        mark = marks.new_value(self._home)
        self._tell_reaper()
        try:
            yield {self._variable: mark}
        finally:
            with anyio.move_on_after(_CLEAN_UP_SECONDS, shield=True):
                await self._sweep(mark)

    async def _sweep(self, mark: str) -> None:
        from core.processes.sweep import sweep

        await anyio.to_thread.run_sync(sweep, self._variable, mark, abandon_on_cancel=True)

    def _tell_reaper(self) -> None:
        if self._reaper is None or self._reaper.poll() is not None:
            self._reaper = subprocess.Popen(
                [*_REAPER, *_SWEEP, self._variable],
                bufsize=0,
                stdin=subprocess.PIPE,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                cwd=Path(sys.executable).anchor,
                start_new_session=True,
            )
        assert self._reaper.stdin
        with suppress(OSError):
            self._reaper.stdin.write(f"{' '.join(map(str, self._groups))}\n".encode())
