"""Starting and ending child processes."""

import gc
import os
import time
from contextlib import suppress

import anyio
import pytest

from core.logs import ignore_broken_pipes
from core.processes.supervisor import Supervisor

pytestmark = pytest.mark.platforms("linux", "darwin", reason="a shell")


def test_a_write_that_just_misses_a_child_leaves_nothing_in_the_log(home, project, caplog):
    script = "until [ -e go ]; do sleep 0.01; done; exec <&-; touch closed; exec sleep 100"

    async def write_too_late(supervisor):
        async with supervisor.spawn(["sh", "-c", script], env=os.environ, cwd=project, grace=0) as process:
            (project / "go").touch()
            while not (project / "closed").exists():
                time.sleep(0.01)  # the loop must not see the pipe close
            with suppress(anyio.BrokenResourceError):
                await process.stdin.send(b"too late\n")

    ignore_broken_pipes()
    with Supervisor(home) as supervisor:
        anyio.run(write_too_late, supervisor)  # the test runner's loop would take the error itself
    gc.collect()
    assert caplog.text == ""
