"""A session's background commands. Each lives until it ends, is stopped, or its session ends."""

import math
from functools import partial

import anyio
from msgspec import Struct, field

from core.errors import SaysoError
from core.gate.describe import presentable_title
from core.processes.output import CappedOutput
from core.processes.runner import run_command
from core.session.commands import served_ports
from core.session.session import Session
from core.session.shell import Launch
from core.session.turn import Ending
from core.text.display import code_span

_MOST_RUNNING = 20


class Job(Struct):
    """A command in the background, with its status and the output that has not been reported yet."""

    number: int
    command: str
    # Such as "running" or "exited with code 1".
    status: str = "running"
    output: CappedOutput = field(default_factory=CappedOutput)
    ended: anyio.Event = field(default_factory=anyio.Event)
    scope: anyio.CancelScope = field(default_factory=anyio.CancelScope)

    async def stop(self) -> None:
        self.scope.cancel()
        await self.ended.wait()

    async def report(self, wait: float) -> str:
        """Wait up to that long for it to end, and return its status with its output since the last report."""
        with anyio.move_on_after(wait):
            await self.ended.wait()
        return f"{self.output.take().rstrip() or '(no new output)'}\n[job {self.number}: {self.status}]"


class Jobs:
    """Starts one session's jobs, and finds them by number."""

    def __init__(self, session: Session) -> None:
        self.all: list[Job] = []
        self._session = session

    @property
    def has_running(self) -> bool:
        return any(not job.ended.is_set() for job in self.all)

    def check_room(self) -> None:
        if sum(not job.ended.is_set() for job in self.all) >= _MOST_RUNNING:
            raise SaysoError(f"{_MOST_RUNNING} jobs are running already, so nothing ran. Stop one first.")

    def start(self, command: str, launch: Launch, *, timeout: float | None) -> Job:
        self.all.append(job := Job(len(self.all) + 1, command))
        self._session.background.start(lambda: self._run(job, launch, timeout or math.inf))
        return job

    def get(self, number: int) -> Job:
        if not 0 < number <= len(self.all):
            raise SaysoError(
                f"There is no job {number}. A session's jobs end when it is closed or loaded again."
            )
        return self.all[number - 1]

    async def list_or_stop(self, text: str) -> Ending:
        """Carry out `/jobs`."""
        session = self._session
        try:
            match text.split():
                case ["stop", number] if number.isdecimal():
                    await (job := self.get(int(number))).stop()
                    session.tell_agent(f"The user stopped job {job.number}.")
                case [_, *_]:
                    raise SaysoError("Usage: `/jobs`, or `/jobs stop NUMBER`")
        except SaysoError as error:
            session.log.note(str(error))
            return "failed"
        lines = [
            f"- Job {job.number}, {job.status}: {code_span(presentable_title(job.command))}"
            for job in self.all
        ]
        lines += await served_ports(session)
        session.log.note("\n".join(lines) or "This session has no background jobs.")
        return "finished"

    async def _run(self, job: Job, launch: Launch, timeout: float) -> None:
        supervisor, ending = self._session.runtime.supervisor, "stopped"
        try:
            with job.scope:
                # Watchers such as esbuild's exit when their input ends.
                start = partial(
                    run_command, supervisor, timeout=timeout, output=job.output, keeps_input_open=True
                )
                finished, notes = await launch(start)
                job.output.add(notes.encode(errors="replace"))
                code = finished.exit_code
                ending = "stopped at its time limit" if code is None else f"exited with code {code}"
        except SaysoError as error:
            ending = str(error)
        finally:
            job.status = ending
            job.ended.set()
