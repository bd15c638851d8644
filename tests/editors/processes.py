"""Running other people's programs, and leaving none of them behind."""

import os
import subprocess
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil


@contextmanager
def running(*command, log, env=None, **options):
    """A program that is ended afterwards, with all that it started."""
    with log.open("ab") as output:
        options = {"stdin": subprocess.DEVNULL, "stdout": output, "stderr": output} | options
        process = psutil.Popen(list(map(str, command)), env=os.environ | (env or {}), **options)
    try:
        yield process
    finally:
        family = [process]
        with suppress(psutil.NoSuchProcess):
            family += process.children(recursive=True)
        for member in family:
            with suppress(psutil.NoSuchProcess):
                member.terminate()
        for member in psutil.wait_procs(family, timeout=3)[1]:
            with suppress(psutil.NoSuchProcess):
                member.kill()


def own_node(program):
    """An environment in which `program` finds the Node.js that is installed beside it."""
    return {"PATH": f"{Path(program).parent}{os.pathsep}{os.environ['PATH']}"}
