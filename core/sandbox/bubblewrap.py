"""Confines commands on Linux, with the system's bubblewrap.

A small process, `holder.py`, holds the namespaces that a session's commands share: their loopback, the
replica of the home folder, and the stand-ins for secrets. Each command joins those with `nsenter`, and then
gets its own mounts and processes. `prepared.py` does that last part more quickly, where it can.
"""

import json
import os
import socket
import subprocess
import sys
from collections.abc import AsyncIterator, Iterator, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from pathlib import Path

import anyio
from anyio.abc import Process
from msgspec.structs import replace

from core.errors import SaysoError
from core.files.reading import names_of
from core.processes.programs import find_program
from core.processes.runner import run_command
from core.processes.spec import CommandSpec
from core.processes.supervisor import Supervisor
from core.sandbox.backend import Backend
from core.sandbox.launcher import LAUNCHERS_VARIABLES, launched, seccomp_filter, system_program
from core.sandbox.layout import Layout, installation
from core.sandbox.loopback import Loopback
from core.sandbox.paths import KERNEL_SETTINGS, VIEW, folders_above, is_within, resolved
from core.sandbox.replicas import CACHE_VARIABLES, Replica
from core.sandbox.stand_ins import StandIns

_TMP = "/tmp"
_INNER_TMP = "sayso-session"
_START = "import sys; sys.path.append(sys.argv[1]); from core.sandbox.holder import main; main(*sys.argv[2:])"
_HOLDER = (
    os.path.realpath(sys.executable),
    "-I",
    "-S",
    "-c",
    _START,
    str(Path(__file__).resolve().parents[2]),
)
_SHARED = "--unshare-user --unshare-net --die-with-parent --cap-add ALL --dev-bind / /"
_ISOLATION = "--unshare-user --unshare-pid --unshare-ipc --new-session --die-with-parent --cap-drop ALL"
_NO_USER_NAMESPACES = "--disable-userns"
SECONDS = 20
# bubblewrap takes 9,000 arguments, and three for each mount.
_MOST_MOUNTS = 2900


class Bubblewrap(Backend):
    """Confines each command in namespaces of its own."""

    cure = (
        "Install your system's `bubblewrap` package. On Ubuntu 24.04, also install `apparmor-profiles`, copy "
        "/usr/share/apparmor/extra-profiles/bwrap-userns-restrict into /etc/apparmor.d, and load it with "
        "`apparmor_parser -r`. In a container, allow user namespaces."
    )

    def __init__(
        self, folder: Path, temporary: Path, workspace: Sequence[str], *, shares: bool, replicates: bool
    ) -> None:
        """Old or restricted systems cannot share namespaces, or cannot make replicas."""
        super().__init__(folder, temporary, workspace)
        self._shares = shares
        self._replicates = replicates
        self._home = os.path.realpath(Path.home())
        self._loaders_variables = {name: os.environ[name] for name in os.environ if name.startswith("LD_")}
        self._holder: Process | None = None
        self._holder_id = ""
        self._updating = anyio.Lock(fast_acquire=True)
        self._is_guarding = False
        self._can_ban_namespaces = False
        self._layers = folder / "layers"
        self._programs: dict[str, str] = {}
        self._stand_ins = StandIns(folder)

    @asynccontextmanager
    async def running(self, supervisor: Supervisor) -> AsyncIterator[None]:
        self._stand_ins.create()
        for folder in (self._temporary / _INNER_TMP, self._layers):
            with suppress(FileExistsError):
                folder.mkdir()
        await self._find_abilities(supervisor)
        if not self._shares:
            yield
            return
        stand_ins = str(self._stand_ins.read_only)
        argv = [self._program("bwrap"), *_SHARED.split(), "--ro-bind", stand_ins, stand_ins]
        for path in map(str, (self._layers, self._temporary) if self._replicates else ()):
            argv += "--bind", path, path
        channel, holders_end = socket.socketpair()
        passed = [holders_end.fileno()]
        argv += ["--", *_HOLDER, "serve", str(passed[0]), stand_ins, *self._holders_options()]
        holder = supervisor.spawn(argv, env={}, cwd="/", stderr=subprocess.STDOUT, pass_fds=passed, grace=0)
        with channel, holders_end:
            async with holder as self._holder:
                holders_end.close()
                if not (said := await self._holders_answer()).isdecimal():
                    raise SaysoError(said)
                self._holder_id, self.loopback = said, Loopback(channel, said)
                yield

    async def confine(self, spec: CommandSpec, layout: Layout) -> CommandSpec:
        spec, layout = replace(spec, cwd=resolved(spec.cwd) or spec.cwd), self._with_temporary(layout)
        always_needed = dict.fromkeys(self._needed_from_tmp(replace(layout, readable=())), "read-only")
        layout = replace(layout, replicas={**always_needed, **layout.replicas} if self._replicates else {})
        mounts = list(self._mounts(layout, await self._hide(layout)))
        if len(mounts) > _MOST_MOUNTS:
            raise SaysoError(
                f"it would take over {_MOST_MOUNTS:,} mounts to protect the secrets and repositories"
            )
        # Sockets in the temporary folder are open to the whole session, so it may hold none of the host's.
        temporary = f"{_TMP}/{_INNER_TMP}" if self._needed_from_tmp(layout) else _TMP
        # These may name libraries that a command wrote, so they are set only once it is confined.
        loader = replace(spec, env={}).environment(self._loaders_variables)
        options = {**loader, "sockets": temporary if self.has_unix_sockets else ""}
        argv = await self._command_line(spec, layout, [word for mount in mounts for word in mount], options)
        moved = self._caches_in(_TMP, (name for name in CACHE_VARIABLES if not self._can_write(name, layout)))
        env = {**spec.env, **moved, **LAUNCHERS_VARIABLES, "TMPDIR": temporary}
        return replace(spec, argv=tuple(argv), env=env, unset={*spec.unset, *loader})

    async def guard(self, folders: Sequence[str], readable: Sequence[str]) -> None:
        async with self._updating:
            if self._shares and (folders or self._is_guarding):
                self._is_guarding = bool(folders)
                await self._call_holder("guard", folders, readable)

    def stray_files(self) -> set[str]:
        inside = {
            name for name in names_of(f"/proc/{self._holder_id}/root{VIEW}{self._home}") if name[0] != "."
        }
        return inside.difference(names_of(self._home))

    def _holders_options(self) -> list[str]:
        return [str(self._layers), str(self._temporary)] if self._replicates else []

    def _with_temporary(self, layout: Layout) -> Layout:
        """Let the path by which the file tools know the temporary folder lead there too."""
        parent = str(self._temporary.parent)
        hidden = [path for path in layout.hidden if path != parent]
        if not self._replicates or is_within(parent, (*hidden, str(self._folder))):
            return layout
        replicas: dict[str, Replica] = {parent: "empty", str(self._temporary): "temporary"}
        return replace(layout, hidden=hidden, replicas={**layout.replicas, **replicas})

    async def _find_abilities(self, supervisor: Supervisor) -> None:
        async def works(*ending: str) -> bool:
            argv = (self._program("bwrap"), "--unshare-user", "--dev-bind", "/", "/", *ending)
            return (await run_command(supervisor, CommandSpec(argv, "/"), timeout=SECONDS)).exit_code == 0

        nothing = "/bin/sh", "-c", ":"
        # It takes bubblewrap 0.8, and a /proc/sys that can be written.
        self._can_ban_namespaces = await works(_NO_USER_NAMESPACES, "--", *nothing)
        with suppress(SaysoError):
            self.has_unix_sockets = await works("--", *launched({"sockets": "/"}, nothing))
        with suppress(SaysoError):
            self.limits_threads = bool(system_program("prlimit"))
        if not self.has_unix_sockets:
            (self._folder / "filter").write_bytes(seccomp_filter())

    async def _command_line(
        self, spec: CommandSpec, layout: Layout, mounts: Sequence[str], options: Mapping[str, object]
    ) -> list[str]:
        """What runs `spec` with bubblewrap's `mounts`, and with these options of the launcher."""
        argv = [*self._joining(layout), self._program("bwrap"), *_ISOLATION.split(), *mounts]
        if self._can_ban_namespaces:
            argv.append(_NO_USER_NAMESPACES)
        if not (self._shares or layout.network):
            argv.append("--unshare-net")
        argv += "--chdir", spec.cwd
        command = spec.argv
        if self.limits_threads:
            command = (system_program("prlimit"), f"--nproc={layout.max_threads}", *command)
        if self.has_unix_sockets:
            return [*argv, "--", *launched(options, command)]
        for name in options.keys() - {"sockets"}:
            argv += "--setenv", name, str(options[name])
        opening = "/bin/sh", "-c", 'exec "$@" 7<"$0"', str(self._folder / "filter")
        return [*opening, *argv, "--seccomp", "7", "--", *command]

    async def _hide(self, layout: Layout) -> dict[str, str]:
        """Have the holder hide what it can. Returns the stand-ins that the command has to mount itself."""
        hidden, replicas = {*layout.hidden}, layout.replicas
        replaced = {path for path in layout.stand_ins if hidden.isdisjoint(folders_above([path]))}
        paths = {path for path in hidden | replaced if not _is_left_out(path, replicas)} - {*layout.excepted}
        if not self._shares:
            return self._stand_ins.of(paths, layout)
        # The holder and bubblewrap need this session's folder, and the holder hides an exception whole.
        holds_session = {str(self._folder), *folders_above([str(self._folder)])}
        own = {path for path in paths if path in holds_session or is_within(path, layout.excepted)}
        only_in_view = {p for p in own & holds_session if is_within(p, replicas)}
        excepted = (path for path in layout.excepted if not _is_left_out(path, replicas))
        overlays = tuple(f"{path}/" for path, kind in replicas.items() if kind in ("overlay", "cache"))
        async with self._updating:
            stand_ins = self._stand_ins.of({*(paths - own), *excepted} - holds_session, layout)
            in_view = self._stand_ins.of(
                [*only_in_view, *(p for p in stand_ins if p.startswith(overlays))], layout
            )
            stand_ins |= {VIEW + path: stand_in for path, stand_in in in_view.items()}
            prefixes = [each for each in layout.private_prefixes if each.rpartition("/")[0] not in replicas]
            await self._call_holder("update", stand_ins, replicas, prefixes, layout.scanned_at)
        return self._stand_ins.of(own - only_in_view, layout)

    async def _call_holder(self, *call: object) -> None:
        # An answer that nobody reads would be taken for that of the next call.
        with anyio.CancelScope(shield=True):
            if error := await self._holders_answer(f"{json.dumps(call)}\n"):
                raise SaysoError(error)

    async def _holders_answer(self, request: str = "") -> str:
        holder = self._holder
        assert holder and holder.stdin and holder.stdout  # noqa: PT018
        with anyio.move_on_after(SECONDS), suppress(anyio.BrokenResourceError, anyio.EndOfStream, OSError):
            if request:
                await holder.stdin.send(request.encode())
            answer = await holder.stdout.receive()
            return answer.decode(errors="replace").strip().rpartition("\n")[2]
        with suppress(ProcessLookupError):
            holder.kill()
        raise SaysoError("the process that holds its namespaces has ended")

    def _joining(self, layout: Layout) -> list[str]:
        """How a command enters the shared namespaces. There it has the proxy, and never the whole network."""
        if not self._shares:
            return []
        if layout.excepted:
            replicas, mounted = layout.replicas, {*layout.replicas, _TMP} if self._replicates else set()
            paths = [
                (path, path in replicas or _is_left_out(path, replicas), [*mounted & folders_above([path])])
                for path in layout.excepted
            ]
            return [*_HOLDER, "run", self._holder_id, json.dumps(paths)]
        namespaces = ["--user", "--mount", "--net"]
        return [
            self._program("nsenter"),
            "--target",
            self._holder_id,
            *namespaces,
            "--preserve-credentials",
            "--",
        ]

    def _mounts(self, layout: Layout, stand_ins: Mapping[str, str]) -> Iterator[tuple[str, ...]]:
        if self._replicates:
            yield "--dev-bind", VIEW, "/", "--tmpfs", "/dev/shm"
        else:
            yield "--ro-bind", "/", "/", "--dev", "/dev"
            yield "--bind", str(self._temporary), _TMP
        # What lives in the host's temporary folder comes back, under a mount point that cannot be moved.
        for path in self._needed_from_tmp(layout).difference(layout.replicas):
            yield "--ro-bind-try", path, path
        if not self.shares_processes:
            yield "--proc", "/proc"
            yield from (("--ro-bind-try", path, path) for path in KERNEL_SETTINGS)
        # A mount point cannot be renamed.
        for path in sorted([*layout.writable, *layout.pinned]):
            yield "--bind", path, path
        for path in layout.read_only:
            if path not in layout.stand_ins:
                yield "--ro-bind", path, path
        for path, stand_in in stand_ins.items():
            yield "--ro-bind", stand_in, path
        for source, target, is_writable in layout.mounts:
            yield "--bind" if is_writable else "--ro-bind", source, target

    def _program(self, name: str) -> str:
        """Found once, so that commands use the very program that passed the self-test."""
        if not (found := self._programs.get(name) or find_program(name, self._workspace)):
            raise SaysoError(f"`{name}` is not installed")
        self._programs[name] = found
        return found

    def _needed_from_tmp(self, layout: Layout) -> set[str]:
        """The folders in the host's temporary folder that hold the workspace, the home folder or Sayso."""
        needed = (
            *layout.writable,
            *layout.readable,
            *layout.replicas,
            self._home,
            *installation(),
        )
        return {"/".join(path.split("/")[:3]) for path in needed if path.startswith(f"{_TMP}/")}

    def _can_write(self, variable: str, layout: Layout) -> bool:
        """Whether a tool can write to the folder that a variable names, or else to its usual one."""
        if not (named := os.environ.get(variable)):
            return self._home in layout.replicas
        path = Path(named).resolve()
        kinds = (layout.replicas[each] for each in map(str, (path, *path.parents)) if each in layout.replicas)
        return next(kinds, "read-only") != "read-only" or is_within(str(path), layout.writable)


def _is_left_out(path: str, replicas: Mapping[str, Replica]) -> bool:
    return path not in replicas and replicas.get(path.rpartition("/")[0]) == "empty"
