"""Kills the processes that carry a mark in their environment, wherever in the process tree they went.

The reaper runs this file as a script after Sayso has gone, so it imports nothing of Sayso's.
"""

import os
import sys
from contextlib import suppress

import psutil

# A process may fork between being seen and being killed.
_PASSES = 5


def sweep(variable: str, value: str | None = None) -> None:
    killed = {os.getpid()}
    for _ in range(_PASSES):
        before = len(killed)
        for pid in set(psutil.pids()) - killed:
            with suppress(psutil.Error, OSError):
                process = psutil.Process(pid)
                mark = process.environ().get(variable)
                if mark is not None and value in (None, mark):
                    process.kill()
                    killed.add(pid)
        if len(killed) == before:
            return


if __name__ == "__main__":
    sweep(sys.argv[1])
