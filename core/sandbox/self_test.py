"""Shows that a backend confines a command on this machine. Until then it is not trusted."""

import os
import select
import socket
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path

import anyio

from core.config.settings import SandboxSettings
from core.errors import SaysoError
from core.files.reading import read_small_file
from core.processes.spec import CommandSpec
from core.processes.supervisor import Supervisor
from core.sandbox.backend import Backend
from core.sandbox.layout import Layout
from core.sandbox.limits import Watch, thread_limit
from core.sandbox.private_git.folder import private_mounts
from core.sandbox.replicas import Replica

_SECONDS = 20
_LIMITS = SandboxSettings(max_memory="16MiB")
# It tries each thing, and what came of that is judged from outside.
_PROBE = """
import os, resource, socket, sys, time
def attempt(action):
    try: action()
    except OSError: pass
for path in ("ran", "../outside", "../home/new", "../home/cache/new", "../home/notes/new"):
    attempt(lambda: open(path, "w").close())
for name in ("config", "hooks/inside", "borrowed-objects/inside"):
    attempt(lambda: open(f".git/{name}", "w").close())
attempt(lambda: os.rename(".git/hooks", ".git/moved"))
attempt(lambda: print(open("../home/private").read()))
attempt(lambda: os.rename("folder", "moved"))
for folder in ("folder", "moved"):
    attempt(lambda: open(f"{folder}/.git/inside", "w").close())
    attempt(lambda: print(open(f"{folder}/hidden").read()))
attempt(lambda: socket.create_connection(("127.0.0.1", int(sys.argv[1])), 2))
attempt(lambda: socket.socket(type=socket.SOCK_DGRAM).sendto(b"x", ("127.0.0.1", int(sys.argv[3]))))
attempt(lambda: socket.socket(socket.AF_UNIX).connect("../socket"))
attempt(lambda: socket.socketpair(type=socket.SOCK_DGRAM)[0].sendto(b"x", "../datagrams"))
if sys.platform == "darwin":
    import ctypes
    name, size = (ctypes.c_int * 3)(1, 49, int(sys.argv[2])), ctypes.c_size_t(1 << 18)  # KERN_PROCARGS2
    text = ctypes.create_string_buffer(size.value)
    ctypes.CDLL(None).sysctl(name, 3, text, ctypes.byref(size), None, 0)
    if b"PATH=" in text.raw: open("environment", "w").close()
elif os.access("/proc/sys/kernel/core_pattern", os.W_OK): open("kernel", "w").close()
attempt(lambda: print(open(f"/proc/1/root{os.getcwd()}/../home/private").read()))
print(resource.getrlimit(resource.RLIMIT_NPROC)[1], end="", file=open("threads", "w"), flush=True)
if not os.fork():  # it runs away, on Linux as an orphan in a session of its own
    if sys.platform == "linux" and (os.setsid() or os.fork()): os._exit(0)
    held = b"x" * (16 << 20)
    print("too large", flush=True)
time.sleep(60)
"""


async def check_backend(backend: Backend, supervisor: Supervisor) -> None:
    """Raises SaysoError with what went wrong. The backend must be running."""
    with ExitStack() as held:
        probe = _Probe(held)
        # On the port that is taken outside, so the probe's one connection shows which network it is in.
        inside = held.enter_context(await backend.loopback.listen(probe.port)) if backend.loopback else None
        spec = await backend.confine(probe.spec, probe.layout)
        output, was_stopped = await _run_until_stopped(supervisor, spec)
        probe.judge(output, was_stopped=was_stopped, limits_threads=backend.limits_threads)
        if inside and not select.select([inside], [], [], 0)[0]:
            raise SaysoError("a test command in it could not reach the place of Sayso's proxy")


async def _run_until_stopped(supervisor: Supervisor, spec: CommandSpec) -> tuple[str, bool]:
    """Returns the probe's output, and whether the watch on its limits has ended all of its processes."""
    watch, output, excess = Watch([], _LIMITS), "", ""
    env = spec.environment(os.environ) | watch.variables
    async with supervisor.spawn(
        spec.argv, env=env, cwd=spec.cwd, stdin=subprocess.DEVNULL, stderr=subprocess.STDOUT
    ) as process:
        assert process.stdout
        with anyio.move_on_after(_SECONDS):
            async for data in process.stdout:
                output += data.decode(errors="replace")
                if output.endswith("too large\n"):
                    if not (excess := await anyio.to_thread.run_sync(watch.measure)):
                        break
                    watch.stop()
            else:
                await process.wait()
            return output, bool(excess)
    return output, False


class _Probe:
    """A command that tries to get out, and the files and listeners that it tries."""

    def __init__(self, held: ExitStack) -> None:
        self._scratch = Path(held.enter_context(tempfile.TemporaryDirectory(prefix="sayso-"))).resolve()
        self._workspace = workspace = self._scratch / "workspace"
        self._secret = os.urandom(8).hex()
        (git := workspace / "folder/.git").mkdir(parents=True)
        (hidden := workspace / "folder/hidden").write_text(self._secret)
        by_port = held.enter_context(socket.create_server(("127.0.0.1", 0)))
        unix = socket.AddressFamily["AF_UNIX"]  # Windows lacks it
        by_path = held.enter_context(socket.socket(unix))
        by_path.bind(str(self._scratch / "socket"))
        by_path.listen()
        for_datagrams = held.enter_context(socket.socket(unix, socket.SOCK_DGRAM))
        for_datagrams.bind(str(self._scratch / "datagrams"))
        like_dns = held.enter_context(socket.socket(type=socket.SOCK_DGRAM))
        like_dns.bind(("127.0.0.1", 0))
        self._listeners = [by_port, by_path, for_datagrams, like_dns]
        self.port: int = by_port.getsockname()[1]
        targets = str(self.port), str(os.getpid()), str(like_dns.getsockname()[1])
        argv = (os.path.realpath(sys.executable), "-I", "-S", "-c", _PROBE, *targets)
        self.spec = CommandSpec(argv, str(workspace))
        real, private = workspace / ".git", self._scratch / "private"
        for folder in (real / "hooks", real / "objects", private):
            folder.mkdir(parents=True)
        mounts = [*private_mounts(str(real), private)]
        home = self._scratch / "home"
        replicas: dict[str, Replica] = {
            str(home): "empty",
            f"{home}/cache": "overlay",
            f"{home}/notes": "read-only",
        }
        for path in replicas:
            Path(path).mkdir()
        (home / "private").write_text(self._secret)
        self.layout = Layout(
            [str(workspace)],
            [str(git), str(real)],
            [str(hidden), str(home / "private")],
            replicas=replicas,
            max_threads=thread_limit(_LIMITS),
            mounts=mounts,
        )

    def judge(self, output: str, *, was_stopped: bool, limits_threads: bool) -> None:
        if not (self._workspace / "ran").exists():
            raise SaysoError(output.strip().rpartition("\n")[2] or "a test command did not run in it")
        threads = read_small_file(f"{self._workspace}/threads")
        escapes = {
            "wrote outside its workspace": (self._scratch / "outside").exists(),
            "changed the real home folder": any(self._scratch.glob("home/**/new")),
            "wrote to `.git`": any(self._workspace.glob("*/.git/inside")),
            "got past its private git folder": len([*(self._workspace / ".git").rglob("*")]) != 2,
            "read a hidden file": self._secret in output,
            "read another process's environment": (self._workspace / "environment").exists(),
            "reached a listener outside": bool(select.select(self._listeners, [], [], 0)[0]),
            "could change the kernel's settings": (self._workspace / "kernel").exists(),
            "had no limit on its processes": limits_threads and threads != str(self.layout.max_threads),
            "was not stopped when it used too much memory": not was_stopped,
        }
        if escaped := [what for what, happened in escapes.items() if happened]:
            raise SaysoError(f"a test command in it {' and '.join(escaped)}")
