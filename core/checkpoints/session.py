"""One session's checkpoints: saving around each turn, and going back and forth between them."""

import posixpath
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Literal, NamedTuple

from core.checkpoints import history
from core.checkpoints.history import FolderChange, History, Turn
from core.checkpoints.repository import Difference, Repository
from core.checkpoints.restoring import Restoration
from core.errors import SaysoError
from core.processes.supervisor import Supervisor
from core.store.state import State

Direction = Literal["undo", "redo"]


class FileChange(NamedTuple):
    kind: Literal["added", "changed", "deleted"]
    # Relative in the session's own folder, and absolute in an additional one.
    path: str


class Restored(NamedTuple):
    changes: list[FileChange]
    # The files that have changed since, and so stay as they are.
    left: list[str]
    errors: Sequence[str] = ()


class Checkpoints:
    """A session's checkpoints. Its methods raise SaysoError, whose message is a clause."""

    def __init__(self, session_id: str, state: State, supervisor: Supervisor) -> None:
        self._state = state
        self._supervisor = supervisor
        self._file = history.history_file(state, session_id)
        self.is_saved = False

    async def save(self, workspace: Sequence[str]) -> None:
        """Take the turn's checkpoint, unless it has one."""
        if self.is_saved:
            return
        past, turn = await self._history(), []
        for repository in map(self._repository, workspace):
            tree, left_out = await repository.snapshot()
            turn.append(FolderChange(repository.folder, tree, left_out=left_out))
        past.done.append(turn)
        past.write(self._file)
        self.is_saved = True

    async def end_turn(self) -> list[FileChange]:
        """Close the turn's checkpoint, and return what the turn changed."""
        if not self.is_saved:
            return []
        self.is_saved = False
        past = History.read(self._file)
        return await self._close(past) if past.done else []

    async def last_changes(self) -> tuple[list[FileChange], str]:
        """The files of the last turn that changed any, and its diff."""
        turn = next(reversed((await self._history()).done), [])
        patches = [await self._repository(each.folder).patch(each.before, each.after) for each in turn]
        return await self._changes(turn), "".join(patches)

    async def restore(
        self, direction: Direction, agree: Callable[[Restored], Awaitable[bool]]
    ) -> Restored | None:
        """Undo or redo one turn, if `agree` says so. Returns None if there is no such turn."""
        past = await self._history()
        source, target = (past.done, past.undone) if direction == "undo" else (past.undone, past.done)
        if not source:
            return None
        planned = await self._plan(source[-1], direction)
        if any(each.steps for each in planned) and not await agree(_summary(planned)):
            return Restored([], [])
        # Only what was listed, and only if it has not changed while the person was asked.
        agreed = {(each.repository.folder, step) for each in planned for step in each.steps}
        plans = [
            each._replace(steps=[step for step in each.steps if (each.repository.folder, step) in agreed])
            for each in await self._plan(source[-1], direction)
        ]
        errors = [error for each in plans for error in await each.apply()]
        if not errors:  # or else the same command can finish the job
            target.append(source.pop())
            past.write(self._file)
        return _summary(plans)._replace(errors=errors)

    async def prune(self) -> None:
        with suppress(OSError, SaysoError):
            await history.prune_daily(self._state, self._supervisor)

    async def _history(self) -> History:
        """The saved history. A turn that is still open, also after a crash, is closed first."""
        past = History.read(self._file)
        if past.done and not past.done[-1][0].after:
            await self._close(past)
        return past

    async def _close(self, past: History) -> list[FileChange]:
        turn = past.done[-1]
        for change in turn:
            change.after = (await self._repository(change.folder).snapshot()).tree
        if changes := await self._changes(turn):
            past.undone.clear()
        else:
            past.done.pop()
        past.write(self._file)
        return changes

    async def _changes(self, turn: Turn) -> list[FileChange]:
        return [
            _file_change(step, change.folder if place else "")
            for place, change in enumerate(turn)
            for step in await self._steps(change)
        ]

    async def _plan(self, turn: Turn, direction: Direction) -> list[Restoration]:
        plans = []
        for change in turn:
            start, steps = change.before, await self._steps(change)
            if direction == "undo":
                start, steps = change.after, [Difference(path, new, old) for path, old, new in steps]
            plans.append(await Restoration.plan(self._repository(change.folder), start, steps))
        return plans

    async def _steps(self, change: FolderChange) -> list[Difference]:
        """What a turn did to a folder. A file that was only left out or ignored before it is not new."""
        from pathspec import GitIgnoreSpec

        repository = self._repository(change.folder)
        steps = await repository.differences(change.before, change.after)
        old_ignores = {
            step.path: step.old.blob for step in steps if step.old and Path(step.path).name == ".gitignore"
        }
        contents = await repository.contents(list(old_ignores.values())) if old_ignores else {}
        unsaved = set(change.left_out)
        for path, blob in old_ignores.items():
            prefix = posixpath.join(posixpath.dirname(path), "")
            below = [step.path.removeprefix(prefix) for step in steps if step.path.startswith(prefix)]
            for line in contents[blob].decode("utf-8-sig", "replace").splitlines():
                with suppress(ValueError):  # git, too, passes over a broken pattern
                    unsaved |= {
                        f"{prefix}{name}" for name in GitIgnoreSpec.from_lines([line]).match_files(below)
                    }
        return [step for step in steps if step.old or step.path not in unsaved]

    def _repository(self, folder: str) -> Repository:
        return Repository(folder, self._state, self._supervisor)


def _summary(plans: Sequence[Restoration]) -> Restored:
    folders = [each.repository.folder if place else "" for place, each in enumerate(plans)]
    pairs = list(zip(plans, folders, strict=True))
    return Restored(
        [_file_change(step, folder) for plan, folder in pairs for step in plan.steps],
        [posixpath.join(folder, path) for plan, folder in pairs for path in plan.left],
    )


def _file_change(step: Difference, folder: str) -> FileChange:
    path = posixpath.join(folder, step.path)
    return FileChange("changed" if step.old and step.new else "added" if step.new else "deleted", path)
