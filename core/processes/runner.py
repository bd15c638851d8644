"""Runs one command as a subprocess, and collects its output."""

import os
import subprocess
from collections.abc import Callable

import anyio
from anyio.abc import ByteReceiveStream
from msgspec import Struct

from core.errors import SaysoError
from core.processes.output import CappedOutput
from core.processes.spec import CommandSpec
from core.processes.supervisor import Supervisor

_REFRESH_SECONDS = 0.1
# After bash has ended: how long a background job that keeps the pipe open is given to finish writing.
_LINGER_SECONDS = 0.1


class Finished(Struct, frozen=True):
    output: str
    # None if it was stopped at its time limit. Negative if a signal ended it.
    exit_code: int | None


async def run_command(
    supervisor: Supervisor,
    spec: CommandSpec,
    *,
    timeout: float,
    on_output: Callable[[str], None] | None = None,
    output: CappedOutput | None = None,
    keeps_input_open: bool = False,
) -> Finished:
    """Run a command to its end or its time limit. Raises SaysoError if it cannot start.

    `on_output` gets all the output so far, a few times a second. It is kept in `output`, if that is given.
    """
    output, exit_code = output or CappedOutput(), None
    try:
        async with supervisor.spawn(
            spec.argv,
            env=spec.environment(os.environ),
            cwd=spec.cwd,
            stdin=subprocess.PIPE if keeps_input_open else subprocess.DEVNULL,
            stderr=subprocess.STDOUT,
        ) as process:
            assert process.stdout
            async with anyio.create_task_group() as watchers:
                drained = anyio.Event()
                watchers.start_soon(_collect, process.stdout, output, drained)
                if on_output:
                    watchers.start_soon(_show, output, on_output)
                with anyio.move_on_after(timeout):
                    exit_code = await process.wait()
                with anyio.move_on_after(_LINGER_SECONDS):
                    await drained.wait()
                watchers.cancel_scope.cancel()
    except (OSError, ValueError) as error:
        raise SaysoError(f"The command could not be started in {spec.cwd}: {error}") from error
    return Finished(output.text(), exit_code)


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
