"""Stops a confined command before it takes the machine's memory, processes or disk.

The system's own limits do not serve: those on memory count each process alone, and root ignores the one on
processes. So Sayso watches the machine's totals, which is cheap, and measures the command when they rise.
"""

import math
import os
import sys
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, suppress
from pathlib import Path

import anyio
import psutil
from msgspec.structs import replace

from core.config.settings import SandboxSettings
from core.config.sizes import parse_size
from core.sandbox.command import ConfinedCommand
from core.sandbox.late_protection import protect
from core.sandbox.paths import is_within
from core.tasks import task_group

# The variable by which a command's processes are found.
MARK = "SAYSO_CONFINED"
_THREADS_EACH = 4
_NAMED = 5
_POLL_SECONDS, _MEASURE_SECONDS = 0.2, 5
# What is left free on a disk: this much, or half of what was free when the command began.
_DISK_RESERVE = 2 << 30


@asynccontextmanager
async def limited(
    command: ConfinedCommand, folders: Sequence[str], settings: SandboxSettings
) -> AsyncIterator[None]:
    """Watch a command that runs within the block, and writes to `folders`. A note says why it is stopped."""
    watch = Watch(folders, settings, has_hooks=bool(command.confinement.outside))
    command.spec = replace(command.spec, env={**command.spec.env, **watch.variables})

    async def poll() -> None:
        excess = ""
        while not excess:
            await anyio.sleep(_POLL_SECONDS)
            excess = await anyio.to_thread.run_sync(watch.measure) if watch.is_due() else ""
            excess = excess or await _protect_unsaved(command, watch)
        command.notes.append(f"Sayso stopped this command, because {excess}.")
        watch.stop()

    async with task_group() as tasks:
        tasks.start_soon(poll)
        yield
        tasks.cancel_scope.cancel()


async def _protect_unsaved(command: ConfinedCommand, watch: "Watch") -> str:
    """Make read-only what has become unsaveable since the command began. Returns why it must stop, if so."""
    terms = command.confinement
    new = [
        path for path in command.unsaveable() if not is_within(path, (*terms.read_only, *terms.overwrites))
    ]
    if not (new and (processes := await anyio.to_thread.run_sync(watch.confined_processes))):
        return ""
    names = ", ".join(new[:_NAMED])
    if not await anyio.to_thread.run_sync(protect, processes, new):
        return f"it could have changed what undo cannot restore: {names}. It can be started again"
    command.confinement = replace(command.confinement, read_only=(*terms.read_only, *new))
    command.notes.append(f"While this ran, what undo cannot restore was made read-only: {names}.")
    return ""


def thread_limit(settings: SandboxSettings) -> int:
    """The limit that the system is to enforce, so that a fork bomb cannot outrun the watch."""
    threads = settings.max_processes * _THREADS_EACH
    if sys.platform == "linux":
        import resource

        if (ceiling := resource.getrlimit(resource.RLIMIT_NPROC)[1]) > 0:
            return min(threads, ceiling)
    return threads


class Watch:
    """Measures and stops the processes of one command."""

    def __init__(self, folders: Sequence[str], settings: SandboxSettings, *, has_hooks: bool = False) -> None:
        """If it `has_hooks`, a git that runs outside for it may start further roots."""
        self._has_hooks = has_hooks
        # What the command must be started with, to be found.
        self.variables = {MARK: os.urandom(8).hex()}
        memory = psutil.virtual_memory()
        self._most_memory = parse_size(settings.max_memory) or memory.total * 3 // 4
        self._most_processes = settings.max_processes
        self._reserves = {each: min(_DISK_RESERVE, _free_space(each) / 2) for each in folders}
        self._roots: list[psutil.Process] = []
        self._processes: set[psutil.Process] = set()
        # The namespaces that are not the command's: Sayso's own, and that of whoever started it.
        self._outside: set[str] = set()
        # The machine's totals when the command was last measured, and when that was.
        self._last = memory.available, _count_tasks(), anyio.current_time()

    def is_due(self) -> bool:
        now = available, count, time = (
            psutil.virtual_memory().available,
            _count_tasks(),
            anyio.current_time(),
        )
        is_due = (
            self._last[0] - available > min(self._most_memory, available) / 8
            or count - self._last[1] > self._most_processes / 8
            or time - self._last[2] > _MEASURE_SECONDS
            or bool(self._full_disk())
        )
        self._last = now if is_due else self._last
        return is_due

    def measure(self) -> str:
        """What it has too much of, as a clause. Empty if nothing. It blocks."""
        self._find_processes()
        if self._processes and (folder := self._full_disk()):
            return f"the disk that holds {folder} was about to fill up. Delete what it has written"
        if len(self._processes) > self._most_processes:
            return f"it ran over {self._most_processes:,} processes at once (`sandbox.max_processes`)"
        # A command is not blamed for a shortage unless it holds a good part of the memory.
        machine = psutil.virtual_memory()
        is_short = machine.available < machine.total / 20
        most = min(self._most_memory, machine.total // 4) if is_short else self._most_memory
        if self._memory(is_exact=False) > most and self._memory(is_exact=True) > most:
            cause = " while the machine was running out" if is_short else " (`sandbox.max_memory`)"
            return f"it used over {most >> 20:,} MiB of memory{cause}"
        return ""

    def confined_processes(self) -> list[psutil.Process]:
        """Those of its processes that are in the sandbox, unlike the ones that start it. It blocks."""
        self._find_processes()
        is_linux = sys.platform == "linux"
        return [
            each for each in self._processes if not (is_linux and _namespace_of(each.pid) in self._outside)
        ]

    def stop(self) -> None:
        """The roots go first. On Linux one of them takes all the others with it."""
        for process in (*self._roots, *self._processes):
            with suppress(psutil.Error):
                process.kill()

    def _find_processes(self) -> None:
        # A process that is starting a program shows no mark, so a child may have been taken for a root.
        if not any(root.is_running() for root in self._roots):
            marked = {each.pid: each for each in psutil.process_iter(["ppid"]) if self._is_marked(each)}
            self._roots = [each for each in marked.values() if each.info["ppid"] not in marked]
            starters = (each.info["ppid"] for each in self._roots)
            self._outside = {"", *map(_namespace_of, (os.getpid(), *starters))}
        elif self._has_hooks:
            others = (each for each in psutil.process_iter(["ppid"]) if each not in self._processes)
            from_outside = (each for each in others if _namespace_of(each.info["ppid"]) in self._outside)
            self._roots += filter(self._is_marked, from_outside)
        known, self._processes = self._processes, set()
        for root in self._roots:
            with suppress(psutil.Error):
                self._processes |= {root, *root.children(recursive=True)}
        # An orphan is no descendant any more, but it cannot leave the command's namespaces.
        if inside := {_namespace_of(each.pid) for each in self._processes} - self._outside:
            self._processes.update(
                each for each in psutil.process_iter() if _namespace_of(each.pid) in inside
            )
        for process in self._processes - known:
            with suppress(OSError):  # so that Linux, should it run out first, ends these and not the editor
                Path(f"/proc/{process.pid}/oom_score_adj").write_text("1000")

    def _is_marked(self, process: psutil.Process) -> bool:
        with suppress(psutil.Error, OSError):
            return process.environ().get(MARK) == self.variables[MARK]
        return False

    def _memory(self, *, is_exact: bool) -> int:
        """Unless it is exact, which is slow, it counts shared pages once for each process."""
        total, shared_folders = 0, {}
        for process in self._processes:
            with suppress(psutil.Error, OSError):
                usage = process.memory_full_info() if is_exact else process.memory_info()
                total += getattr(usage, "pss", usage.rss) + getattr(usage, "swap", 0)
                folder = Path(f"/proc/{process.pid}/root/dev/shm")
                shared_folders[folder.stat().st_dev] = psutil.disk_usage(str(folder)).used
        with suppress(OSError):
            shared_folders.pop(Path("/dev/shm").stat().st_dev, None)
        return total + sum(shared_folders.values())

    def _full_disk(self) -> str:
        return next((each for each, reserve in self._reserves.items() if _free_space(each) < reserve), "")


def _count_tasks() -> int:
    """The machine's processes or, where those are quicker to count, its threads."""
    with suppress(OSError, ValueError, IndexError):
        return int(Path("/proc/loadavg").read_bytes().split()[3].partition(b"/")[2])
    return len(psutil.pids())


def _namespace_of(pid: int) -> str:
    """Its IPC namespace, of which each confined command has its own on Linux. Empty if that is not known."""
    with suppress(OSError):
        return str(Path(f"/proc/{pid}/ns/ipc").readlink())
    return ""


def _free_space(folder: str) -> float:
    with suppress(OSError):
        return psutil.disk_usage(folder).free
    return math.inf
