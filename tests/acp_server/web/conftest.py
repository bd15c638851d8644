import subprocess
from contextlib import ExitStack, contextmanager

import pytest

from tests.support.programs import SAYSO


@pytest.fixture
def start_web():
    """Start `sayso web`. Its `address` is what it printed."""

    @contextmanager
    def running(*flags):
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        with subprocess.Popen([SAYSO, "web", "--port", "0", *flags], text=True, **pipes) as process:
            try:
                process.address = process.stdout.readline().strip()
                yield process
            finally:
                process.terminate()
            assert "Traceback" not in process.communicate(timeout=30)[1]

    with ExitStack() as servers:
        yield lambda *flags: servers.enter_context(running(*flags))
