"""What lets a session work unasked: its sandbox and its checkpoints. Without them its mode is lowered."""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import TYPE_CHECKING

from core.config.settings import SandboxSettings, SessionMode
from core.errors import SaysoError
from core.gate.checkpointing import Checkpointing
from core.processes.supervisor import Supervisor
from core.sandbox.temporary import TemporaryFolder
from core.store.state import State
from core.tasks import BackgroundTasks

if TYPE_CHECKING:
    from core.sandbox.session import Sandbox, Watched


class Safeguards:
    """One session's sandbox and checkpoints. Neither is loaded until a mode needs it."""

    def __init__(
        self,
        checkpointing: Checkpointing,
        state: State,
        supervisor: Supervisor,
        background: BackgroundTasks,
        warn_once: Callable[[str], None],
        session_id: str,
    ) -> None:
        self.temporary = TemporaryFolder(state.home.temporary_of(session_id))
        self.checkpointing = checkpointing
        self._state = state
        self._supervisor = supervisor
        self._background = background
        self._warn_once = warn_once
        self._can_confine = False
        # True until the sandbox is known to fail. It starts only once a step depends on it.
        self.may_confine = True
        self._watched: Watched | None = None

    @cached_property
    def sandbox(self) -> "Sandbox":
        from core.sandbox.session import Sandbox

        return Sandbox(self._state, self._supervisor, self._background, self.temporary)

    @property
    def has_proxy(self) -> bool:
        """Whether the sandbox of `auto` has started, and has a network for Sayso's proxy to listen on."""
        return self._can_confine and self.sandbox.loopback is not None

    @property
    def may_undo(self) -> bool:
        """True until a checkpoint has failed in this turn."""
        return not self.checkpointing.has_failed

    def mode_in_force(self, picked: SessionMode) -> SessionMode:
        if picked != "auto":
            return picked
        if not self.may_undo:
            return "default"
        return "auto" if self._can_confine else "accept_edits"

    async def check_sandbox(
        self, workspace: Sequence[str], settings: SandboxSettings, agents_problem: str = ""
    ) -> None:
        """Find out whether `auto` can confine commands. A wrapped agent may have a problem of its own."""
        problem = agents_problem or await self.start_sandbox(workspace, settings, watches=True)
        self._can_confine = not problem
        if problem:
            self._warn_of_sandbox("`auto` acts as `accept_edits`", problem)

    async def start_sandbox(
        self, workspace: Sequence[str], settings: SandboxSettings, *, watches: bool
    ) -> str:
        """Start and test the sandbox. Returns why it cannot be used, as a clause, or else nothing.

        With `watches`, the turn's end names the files that it has left for another program to run.
        """
        problem = await self.sandbox.problem(workspace, settings)
        if not problem and self._watched is None:
            try:
                watched = await self.sandbox.watched_files(workspace)
                self._watched = watched if watches else self._watched
            except SaysoError as error:
                problem = str(error)
        self.may_confine = not problem
        return problem

    async def prepare_for_review(self, workspace: Sequence[str], settings: SandboxSettings) -> bool:
        """Get ready to run what the reviewer cleared. Returns whether it can be confined and undone."""
        if problem := await self.start_sandbox(workspace, settings, watches=True):
            self._warn_of_sandbox("The reviewer cannot clear commands", problem)
            return False
        await self.checkpointing.save(for_review=True)
        return self.may_undo

    async def planted_files(self, workspace: Sequence[str]) -> list[str]:
        """The new or changed files that make an editor, an agent, a shell or git run something.

        Each is returned once. The watch then ends, unless a job could still plant one. Raises SaysoError.
        """
        before, self._watched = self._watched, None
        if before is None:
            return []
        after = await self.sandbox.watched_files(workspace)
        self._watched = after if self.checkpointing.jobs else self._watched
        return [path for path, version in after.items() if before.get(path) != version]

    def _warn_of_sandbox(self, result: str, problem: str) -> None:
        advice = " `sayso doctor` says how to mend it." if self.sandbox.cure else ""
        self._warn_once(f"{result} here, because {problem}.{advice}")
