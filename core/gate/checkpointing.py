"""Has a checkpoint cover each step that a session's gate lets through, and tells the person if none does."""

from collections.abc import AsyncIterator, Awaitable, Sequence
from contextlib import asynccontextmanager
from functools import cached_property, partial
from typing import TYPE_CHECKING, Protocol

import anyio

from core.config.sizes import parse_size
from core.errors import SaysoError
from core.gate.approval import Approval
from core.gate.context import new_call_id
from core.gate.describe import name_paths, presentable
from core.gate.services import GateState
from core.processes.supervisor import Supervisor
from core.store.database import StoreError
from core.store.state import State
from core.tasks import BackgroundTasks, preload, task_group

if TYPE_CHECKING:
    from core.checkpoints.history import Changes
    from core.checkpoints.recording import Workspace
    from core.checkpoints.session import Checkpoints

# Long enough for a prompt to go out first, and shorter than it takes to read one.
_HEAD_START_SECONDS = 0.5
_PROGRESS_SECONDS = 1
_CLOSING_SECONDS = 5


class CheckpointOwner(Protocol):
    """The session that checkpoints are made for."""

    @property
    def gate(self) -> GateState: ...

    def saving(self, card_id: str, progress: str | None) -> None:
        """Hear how far a slow checkpoint has got, and then with None that it has ended."""

    def warn(self, text: str) -> None: ...

    def warn_once(self, text: str) -> None: ...


class Checkpointing:
    """One session's use of its checkpoints, which load when a step first needs them."""

    def __init__(
        self, owner: CheckpointOwner, state: State, supervisor: Supervisor, background: BackgroundTasks
    ) -> None:
        self._owner = owner
        self._state = state
        self._supervisor = supervisor
        self._background = background
        # Until the next turn.
        self.has_failed = False
        self.turns_begun = 0
        self._is_save_wanted = False
        # The calls whose commands are running. One that outlasts its call is a background job.
        self.jobs: set[str] = set()

    @cached_property
    def checkpoints(self) -> "Checkpoints":
        from core.checkpoints.session import Checkpoints

        session_id = self._owner.gate.context.id
        return Checkpoints(session_id, self._workspace, self._state.presence, self._supervisor.exit_stamp)

    @property
    def unsaved(self) -> tuple[str, ...]:
        """The resolved paths that an unasked step must not change, since that could not be undone."""
        return self.checkpoints.unsaved + self.checkpoints.linked if self._is_used else ()

    @property
    def unsaveable(self) -> tuple[str, ...]:
        """Those of `unsaved` that another scan would not save, and that running commands must leave too."""
        return self.checkpoints.unsaveable + self.checkpoints.linked if self._is_used else ()

    @property
    def steps(self) -> list[str]:
        """The calls that have begun and not ended."""
        return list(self.checkpoints.running) if self._is_used else []

    def begin_turn(self) -> None:
        self.has_failed = False
        self.turns_begun += 1
        if self._is_used:
            self.checkpoints.leave_turn()

    async def save(self, edited: Sequence[str] = (), *, for_review: bool = False) -> None:
        """Save all that fits, before an unasked step. With `edited`, only those files."""
        checkpoints = self.checkpoints
        # A linked file may be what has lowered the mode, so it is looked at again.
        for_scripts = for_review or self._owner.gate.mode == "auto" or bool(checkpoints.linked)
        if not self.has_failed:
            await self._guard(checkpoints.save(edited, is_thorough=True, for_scripts=for_scripts))
        result = "Unasked steps cannot change that, since it could not be undone."
        if checkpoints.unsaved:
            self._owner.warn_once(
                f"No checkpoint holds {name_paths(checkpoints.unsaved)}, most likely for lack of permission "
                f"to read it, or of room on the disk or in `checkpoints.max_size`. {result}"
            )
        if checkpoints.linked:
            self._owner.warn_once(
                f"Hard links lead out of the workspace from {name_paths(checkpoints.linked)}. {result}"
            )

    def save_soon(self, *, for_prompt: bool = False) -> None:
        """Save in the background, so that a step need not wait long for that once it has its yes."""

        async def save() -> None:
            await anyio.sleep(_HEAD_START_SECONDS if for_prompt else 0)
            if for_prompt and not self._is_save_wanted:
                return
            await preload("core.checkpoints.session")
            if not (self.has_failed or self.checkpoints.has_scanned):
                await self.save_lightly()

        self._is_save_wanted |= for_prompt
        self._background.start(save)

    def forgo_save(self) -> None:
        """Drop a prompt's save that has yet to begin, since its step was refused."""
        self._is_save_wanted = False

    async def save_lightly(self) -> None:
        await self._guard(self.checkpoints.save(is_thorough=False))

    async def begin_step(self, approval: Approval) -> None:
        """Raises StoreError, which means no, if the step was allowed because it could be undone."""
        if self.has_failed:
            return
        is_by_rule = approval.decided_by.startswith("rule:")
        await self._guard(
            self.checkpoints.begin_step(approval.call_id, approval.edited, rescan=not is_by_rule)
        )
        works_alone = self._owner.gate.context.mode == "auto" or approval.decision.confinement
        if self.has_failed and works_alone and not approval.was_asked:
            raise StoreError("No checkpoint could be made, so this did not run. Try it again.")

    async def end_step(self, call_id: str) -> None:
        if call_id in self.steps:
            await self._guard(self.checkpoints.end_steps([call_id], as_jobs=call_id in self.jobs))

    async def record_step(self, edited: Sequence[str]) -> None:
        """Record what a wrapped agent has done unasked."""
        if self._is_used and not self.has_failed:
            await self._guard(self.checkpoints.record_step(edited))

    @asynccontextmanager
    async def running(self, call_id: str) -> AsyncIterator[None]:
        """Cover a command for as long as it runs, even past the end of its call and its turn."""
        self.jobs.add(call_id)
        try:
            yield
        finally:
            self.jobs.discard(call_id)
            with anyio.move_on_after(_CLOSING_SECONDS, shield=True):
                await self.end_step(call_id)

    async def changes_so_far(self) -> "Changes":
        """What the running turn has changed. Raises SaysoError."""
        return await self.checkpoints.changes_so_far()

    async def end_turn(self) -> "Changes | None":
        """Returns what the turn changed, or None if it took no step or that cannot be told."""
        if not self._is_used:
            return None
        from core.checkpoints.pruning import prune_daily

        try:
            changes = await self.checkpoints.end_turn(self.jobs)
        except SaysoError as error:
            self._owner.warn(f"Sayso could not tell what this turn changed: {error}.")
            return None
        finally:
            self.has_failed = False
        self._background.start(partial(prune_daily, self._state))
        return changes

    async def close(self) -> None:
        self.jobs.clear()
        with anyio.move_on_after(_CLOSING_SECONDS, shield=True):
            for call_id in self.steps:
                await self.end_step(call_id)
        self.begin_turn()

    @property
    def _is_used(self) -> bool:
        return "checkpoints" in vars(self)

    def _workspace(self) -> "Workspace":
        from core.checkpoints.recording import Workspace

        gate = self._owner.gate
        return Workspace.of(
            gate.context.folders, self._state.home, parse_size(gate.settings.checkpoints.max_size)
        )

    async def _guard(self, work: Awaitable[None]) -> None:
        """Show the work's progress if it is slow, and lower the mode if it fails."""
        try:
            async with task_group() as tasks:
                tasks.start_soon(self._show_progress)
                await work
                tasks.cancel_scope.cancel()
        except SaysoError as error:
            self.has_failed = True
            is_auto = self._owner.gate.context.mode == "auto"
            result = "`auto` acts as `default`" if is_auto else "`/undo` will not work"
            self._owner.warn_once(f"No checkpoint could be made, so {result}: {presentable(str(error))}.")

    async def _show_progress(self) -> None:
        card_id = new_call_id()
        await anyio.sleep(_PROGRESS_SECONDS)
        try:
            while True:
                if progress := self.checkpoints.progress:
                    self._owner.saving(card_id, progress)
                await anyio.sleep(_PROGRESS_SECONDS / 2)
        finally:
            self._owner.saving(card_id, None)
