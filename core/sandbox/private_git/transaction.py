"""Locks and writes a real repository so that a kill of Sayso leaves all of the writes or none, and no lock.

A shell that outlives Sayso does both. It gets the writes as one command, and a shell runs no part of a
command until it has read all of it. Its input ends when Sayso does, and it then removes its locks.
"""

import os
import select
import shlex
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Self

from core.errors import SaysoError
from core.git import Checkout, Git, GitError
from core.sandbox.launcher import SYSTEM_PATH
from core.text.display import code_span, one_line, visible

_LOCK_SECONDS = 1
# Its `>` replaces no file, and of the usual signals only the one for its time limit stops it.
_SETUP = """set -Cf; trap '' HUP INT TERM PIPE; trap "trap '' ALRM; exit" ALRM"""


class LockedError(SaysoError):
    """Another git holds a lock, so a later attempt may succeed."""


class Transaction:
    """Holds its locks until the block ends. Its calls block, and raise SaysoError or OSError."""

    def __init__(self, git: Git) -> None:
        """Its commands get the environment and the time limit of `git`."""
        self._seconds = git.seconds
        self._files: list[str] = []
        self._shell = subprocess.Popen(
            ["/bin/sh"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            env={**git.environment(), "PATH": SYSTEM_PATH},
            cwd="/",
            start_new_session=True,
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._shell.communicate()

    def lock_index(self, checkout: Checkout) -> Path:
        """Lock an index, as git does for the whole of a commit. Returns a free name for its next version."""
        lock, draft = (Path(checkout.folder, name) for name in ("index.lock", "index.sayso"))
        self._files += str(draft), str(lock)
        removal = shlex.join(["trap", shlex.join(["rm", "-f", *self._files]), "EXIT"])
        wait_for(lock, lambda: self._run(f"true > {shlex.quote(str(lock))}", then=removal))
        draft.unlink(missing_ok=True)
        return draft

    def commit(self, commands: Iterable[str]) -> None:
        """Run these shell commands in order, until one fails."""
        self._run(" && ".join(commands))

    def _run(self, command: str, then: str = ":") -> None:
        """`command` runs in a subshell. If it succeeds, `then` runs in the shell itself."""
        shell = self._shell
        assert shell.stdin and shell.stdout  # noqa: PT018
        line = f"said=$({{ {command}; }} 2>&1 < /dev/null) && {then}; printf '%s ' $? $said; echo\n"
        shell.stdin.write(os.fsencode(f"{_SETUP}\n{line}"))
        shell.stdin.flush()
        if sys.platform != "win32":
            while not select.select([shell.stdout], [], [], self._seconds)[0]:
                os.killpg(shell.pid, signal.SIGALRM)
        code, _, said = shell.stdout.readline().decode(errors="replace").strip().partition(" ")
        if code != "0":
            raise GitError(f"it could not be written ({one_line(visible(said), 300) or 'git was stopped'})")


def wait_for(lock: Path, then: Callable[[], None] = lambda: None) -> None:
    """Wait a moment for a lock to go, and `then` act. That is tried again if another git was quicker."""
    give_up = time.monotonic() + _LOCK_SECONDS
    while True:
        is_last = time.monotonic() > give_up
        if not os.path.lexists(lock):
            try:
                return then()
            except GitError:
                if is_last and not os.path.lexists(lock):
                    raise
        if is_last:
            raise LockedError(f"another git holds {code_span(str(lock), 500)}, or has left it behind")
        time.sleep(0.02)
