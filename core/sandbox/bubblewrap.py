"""Confines commands on Linux, with the system's bubblewrap.

A small process holds the namespaces that a session's commands share: their loopback, and an overlay on each
tool's cache. Each command joins those with `nsenter`, and then gets its own mounts and processes.
"""

import os
import subprocess
import sys
from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import asynccontextmanager
from pathlib import Path

from anyio.abc import Process
from msgspec.structs import replace

from core.errors import SaysoError
from core.processes.programs import find_program
from core.processes.spec import CommandSpec
from core.processes.supervisor import Supervisor
from core.sandbox.backend import CACHES, Backend
from core.sandbox.layout import Layout, installation, is_within

_TMP = "/tmp"
_INNER_TMP = "sayso-session"
_BLOCK_SOCKETS = (
    os.path.realpath(sys.executable),
    "-I",
    "-S",
    str(Path(__file__).resolve().with_name("block_sockets.py")),
)
# Python's start would double what the sandbox costs, so Perl tries the script's Landlock rule first. Only if
# that works does it drop the script and its folder from the command. With `-t` it reads no PERL5OPT.
_PERL = "/usr/bin/perl"
_SHORTCUT = """
eval {
    my $ruleset = syscall 444, my $handled = pack("Q3", 1 << 13 | 1 << 16, 0, 1), 24, 0;
    for (["/", 1 << 13], [$ARGV[4], 1 << 16]) {
        open my $folder, "<", $$_[0] or die;
        syscall(445, $ruleset, 1, my $rule = pack("Ql", $$_[1], fileno $folder), 0) == 0 or die;
    }
    syscall(446, $ruleset, 0) == 0 and splice @ARGV, 0, 5;
};
exec { $ARGV[0] } @ARGV;
print STDERR "$ARGV[0]: $!\\n";
exit 127;
"""
_SHARED = "--unshare-user --unshare-net --die-with-parent --dev-bind / /"
_ISOLATION = "--unshare-user --unshare-pid --unshare-ipc --new-session --die-with-parent --cap-drop ALL"
# A comment in most formats, so that a tool which reads such a file goes on.
_IN_PLACE_OF_A_SECRET = "# Sayso's sandbox hides this file.\n"


class Bubblewrap(Backend):
    cure = (
        "Install your system's `bubblewrap` package. On Ubuntu 24.04, also install `apparmor-profiles`, copy "
        "/usr/share/apparmor/extra-profiles/bwrap-userns-restrict into /etc/apparmor.d, and load it with "
        "`apparmor_parser -r`. In a container, allow user namespaces."
    )

    def __init__(self, folder: Path, workspace: Sequence[str], *, shares: bool, overlays: bool) -> None:
        """Old or restricted systems cannot share namespaces, or cannot mount overlays."""
        super().__init__(folder, workspace)
        self._shares = shares
        self._holder: Process | None = None
        self._holder_id = ""
        self._programs: dict[str, str] = {}
        caches = {name: os.path.realpath(_cache_folder(name)) for name in CACHES} if overlays else {}
        taken = [*map(os.path.realpath, workspace), str(folder)]
        self._overlaid = {
            name: path
            for name, path in caches.items()
            if Path(path).is_dir()
            and not (is_within(path, taken) or any(is_within(each, [path]) for each in taken))
        }

    @asynccontextmanager
    async def running(self, supervisor: Supervisor) -> AsyncIterator[None]:
        (self._folder / "hidden").write_text(_IN_PLACE_OF_A_SECRET)
        (self._folder / "tmp" / _INNER_TMP).mkdir(exist_ok=True)
        if not self._shares:
            yield
            return
        argv = [self._program("bwrap"), *_SHARED.split()]
        for number, path in enumerate(self._overlaid.values()):
            upper, work = (self._folder / f"{name}-{number}" for name in ("upper", "work"))
            upper.mkdir(exist_ok=True)
            work.mkdir(exist_ok=True)
            argv += ["--overlay-src", path, "--overlay", str(upper), str(work), path]
        argv += ["--", "/bin/sh", "-c", "echo $$; read -r line"]
        async with supervisor.spawn(argv, env={}, cwd="/", stderr=subprocess.STDOUT, grace=0) as self._holder:
            assert self._holder.stdout
            said = (await anext(self._holder.stdout, b"")).decode(errors="replace").strip()
            if not said.isdecimal():
                raise SaysoError(said or "bubblewrap exited at once")
            self._holder_id = said
            yield

    def confine(self, spec: CommandSpec, layout: Layout) -> CommandSpec:
        argv = [*self._joining(layout), self._program("bwrap"), *_ISOLATION.split()]
        if not (self._shares or layout.network):
            argv.append("--unshare-net")
        argv += [word for mount in self._mounts(layout) for word in mount]
        # Sockets in the temporary folder are open to the whole session, so it may hold none of the host's.
        temporary = f"{_TMP}/{_INNER_TMP}" if _needed_from_tmp(layout) else _TMP
        argv += ["--chdir", os.path.realpath(spec.cwd), "--"]
        argv += [_PERL, "-tX", "-e", " ".join(_SHORTCUT.split())] if os.access(_PERL, os.X_OK) else []
        argv += [*_BLOCK_SOCKETS, temporary, *spec.argv]
        moved = self._caches_in(_TMP, [name for name in CACHES if name not in self._overlaid])
        # Perl would warn of a locale that is not installed.
        env = {**spec.env, **moved, "TMPDIR": temporary, "PERL_BADLANG": "0"}
        return replace(spec, argv=tuple(argv), env=env)

    def _joining(self, layout: Layout) -> list[str]:
        if not self._shares:
            return []
        if self._holder is None or self._holder.returncode is not None:
            raise SaysoError("the process that holds its network has ended")
        namespaces = ["--user", "--mount", *([] if layout.network else ["--net"])]
        return [
            self._program("nsenter"),
            "--target",
            self._holder_id,
            *namespaces,
            "--preserve-credentials",
            "--",
        ]

    def _mounts(self, layout: Layout) -> Iterator[tuple[str, ...]]:
        yield "--ro-bind", "/", "/"
        yield "--dev", "/dev", "--proc", "/proc"
        yield "--bind", str(self._folder / "tmp"), _TMP
        # What lives in the host's temporary folder comes back, under a mount point that cannot be moved.
        for path in _needed_from_tmp(layout):
            yield "--ro-bind-try", path, path
        # A mount point cannot be renamed.
        for path in (*self._overlaid.values(), *sorted([*layout.writable, *layout.pinned])):
            yield "--bind", path, path
        for path in layout.read_only:
            yield "--ro-bind", path, path
        folders = [path for path in layout.hidden if Path(path).is_dir()]
        for path in layout.hidden:
            yield ("--tmpfs", path) if path in folders else ("--ro-bind", str(self._folder / "hidden"), path)
        for path in layout.readable:
            yield "--ro-bind", path, path
        for path in folders:
            yield "--remount-ro", path

    def _program(self, name: str) -> str:
        """Found once, so that commands use the very program that passed the self-test."""
        if not (found := self._programs.get(name) or find_program(name, self._workspace)):
            raise SaysoError(f"`{name}` is not installed")
        self._programs[name] = found
        return found


def _needed_from_tmp(layout: Layout) -> set[str]:
    """The folders in the host's temporary folder that hold the workspace, the home folder or Sayso."""
    needed = (*layout.writable, *layout.readable, os.path.realpath(Path.home()), *installation())
    return {str(Path(*Path(path).parts[:3])) for path in needed if path.startswith(f"{_TMP}/")}


def _cache_folder(name: str) -> Path:
    return Path(os.environ.get(CACHES[name]) or Path.home() / name)
