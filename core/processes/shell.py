"""Runs one command under bash, the grammar that the policy checks."""

import shutil
import subprocess
from collections.abc import Callable, Mapping

import anyio
from anyio.abc import ByteReceiveStream
from msgspec import Struct

from core.errors import SaysoError
from core.processes.output import CappedOutput
from core.processes.supervisor import Supervisor

_REFRESH_SECONDS = 0.1
# After bash has ended: how long a background job that keeps the pipe open is given to finish writing.
_LINGER_SECONDS = 0.1
# Linux limits one argument to 128 KiB, and a character takes up to four bytes.
ARGUMENT_CHARACTERS = 30_000
# Nobody can press a key, so nothing should wait for one.
NON_INTERACTIVE = {"TERM": "dumb", "PAGER": "cat", "GIT_PAGER": "cat", "GIT_TERMINAL_PROMPT": "0"}


class Finished(Struct, frozen=True):
    output: str
    # None if it was stopped at its time limit. Negative if a signal ended it.
    exit_code: int | None


async def run_command(
    supervisor: Supervisor,
    command: str,
    *,
    cwd: str,
    env: Mapping[str, str],
    timeout: float,
    on_output: Callable[[str], None],
) -> Finished:
    """`on_output` gets all the output so far, a few times a second. Raises SaysoError if it cannot start."""
    output, exit_code = CappedOutput(), None
    try:
        async with supervisor.spawn(
            _bash(command),
            env={**env, **NON_INTERACTIVE},
            cwd=cwd,
            stdin=subprocess.DEVNULL,
            stderr=subprocess.STDOUT,
        ) as process:
            assert process.stdout
            async with anyio.create_task_group() as watchers:
                drained = anyio.Event()
                watchers.start_soon(_collect, process.stdout, output, drained)
                watchers.start_soon(_show, output, on_output)
                with anyio.move_on_after(timeout):
                    exit_code = await process.wait()
                with anyio.move_on_after(_LINGER_SECONDS):
                    await drained.wait()
                watchers.cancel_scope.cancel()
    except (OSError, ValueError) as error:
        raise SaysoError(f"The command could not be started in {cwd}: {error}") from error
    return Finished(output.text(), exit_code)


def _bash(command: str) -> list[str]:
    bash = shutil.which("bash")
    if bash is None:
        raise SaysoError("Commands need bash, which is not on PATH. Install it (on Windows, Git Bash).")
    if len(command) <= ARGUMENT_CHARACTERS:
        return [bash, "-c", "--", command, "bash"]
    pieces = [command[at : at + ARGUMENT_CHARACTERS] for at in range(0, len(command), ARGUMENT_CHARACTERS)]
    joined = "".join(f"${{{number}}}" for number in range(1, len(pieces) + 1))
    return [bash, "-c", f'eval "set --; {joined}"', "bash", *pieces]


async def _collect(stream: ByteReceiveStream, output: CappedOutput, drained: anyio.Event) -> None:
    async for data in stream:
        output.add(data)
    drained.set()


async def _show(output: CappedOutput, on_output: Callable[[str], None]) -> None:
    shown = 0
    while True:
        await anyio.sleep(_REFRESH_SECONDS)
        if output.total != shown:
            shown = output.total
            on_output(output.text())
