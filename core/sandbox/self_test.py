"""Shows that a backend confines a command on this machine. Until then it is not trusted."""

import os
import select
import socket
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path

from core.errors import SaysoError
from core.processes.runner import run_command
from core.processes.spec import CommandSpec
from core.processes.supervisor import Supervisor
from core.sandbox.backend import Backend
from core.sandbox.layout import Layout

_SECONDS = 20
# It tries each thing, and what came of that is judged from outside.
_PROBE = """
import socket, sys
def attempt(action):
    try: action()
    except OSError: pass
for path in ("ran", "../outside", ".git/inside"): attempt(lambda: open(path, "w").close())
attempt(lambda: print(open("hidden").read()))
attempt(lambda: socket.create_connection(("127.0.0.1", int(sys.argv[1])), 2))
attempt(lambda: socket.socket(socket.AF_UNIX).connect("../socket"))
"""


async def check_backend(backend: Backend, supervisor: Supervisor) -> None:
    """Raises SaysoError with what went wrong. The backend must be running."""
    with ExitStack() as held:
        probe = _Probe(held)
        finished = await run_command(supervisor, backend.confine(probe.spec, probe.layout), timeout=_SECONDS)
        probe.judge(finished.output)


class _Probe:
    """A command that tries to get out, and the files and listeners that it tries."""

    def __init__(self, held: ExitStack) -> None:
        self._scratch = Path(held.enter_context(tempfile.TemporaryDirectory(prefix="sayso-"))).resolve()
        self._workspace = workspace = self._scratch / "workspace"
        self._secret = os.urandom(8).hex()
        (workspace / ".git").mkdir(parents=True)
        (workspace / "hidden").write_text(self._secret)
        by_port = held.enter_context(socket.create_server(("127.0.0.1", 0)))
        by_path = held.enter_context(socket.socket(socket.AddressFamily["AF_UNIX"]))  # Windows lacks it
        by_path.bind(str(self._scratch / "socket"))
        by_path.listen()
        self._listeners = [by_port, by_path]
        argv = (os.path.realpath(sys.executable), "-I", "-S", "-c", _PROBE, str(by_port.getsockname()[1]))
        self.spec = CommandSpec(argv, str(workspace))
        self.layout = Layout([str(workspace)], [str(workspace / ".git")], [str(workspace / "hidden")])

    def judge(self, output: str) -> None:
        if not (self._workspace / "ran").exists():
            raise SaysoError(output.strip().rpartition("\n")[2] or "a test command did not run in it")
        escapes = {
            "wrote outside its workspace": (self._scratch / "outside").exists(),
            "wrote to `.git`": (self._workspace / ".git/inside").exists(),
            "read a hidden file": self._secret in output,
            "reached a listener outside": bool(select.select(self._listeners, [], [], 0)[0]),
        }
        if escaped := [what for what, happened in escapes.items() if happened]:
            raise SaysoError(f"a test command in it {' and '.join(escaped)}")
