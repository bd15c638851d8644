"""An open session's checkpoints: the scans before and after each of its steps."""

import os
import time
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, TypeVar

import anyio
from msgspec.structs import replace

from core.checkpoints import legacy
from core.checkpoints.hard_links import HardLinks
from core.checkpoints.history import Changes, History
from core.checkpoints.pruning import drop_old_turns
from core.checkpoints.recording import Recorder, Workspace
from core.checkpoints.scan import is_below
from core.checkpoints.store import Store, transaction
from core.checkpoints.versions import Record, Step, Version, same_content
from core.files.work_trees import work_tree_of
from core.store.presence import Presence

T = TypeVar("T")

# A scan that has only just ended serves as the start of a step that no person was asked about.
_FRESH_SECONDS = 0.1
# Each takes a mount in the sandbox.
_MOST_PROTECTED = 200


@dataclass
class _Turn:
    """What has been recorded of the running turn, or of the time since the last one."""

    # Its record's id, and the name of the lock that keeps that record. Empty until it takes a step.
    id: str = ""
    # When the whole workspace was last scanned, by the monotonic clock.
    scanned_at: float | None = None
    # Whether it has saved as much as fits, as an unasked step needs.
    is_thorough: bool = False
    # Set once it may run a script that nobody has read.
    hard_links: HardLinks | None = None


class Checkpoints:
    """Records one session's steps. Its methods raise SaysoError with a clause.

    await checkpoints.begin_step("call_1")
    ...  # the command runs
    await checkpoints.end_steps(["call_1"])
    changes = await checkpoints.end_turn()
    """

    def __init__(
        self, session_id: str, workspace: Callable[[], Workspace], presence: Presence, exit_stamp: Path
    ) -> None:
        self._session_id = session_id
        self._workspace = workspace
        self._presence = presence
        self._exit_stamp = exit_stamp
        self._lock = anyio.Lock(fast_acquire=True)
        self._turn = _Turn()
        # The steps that are running, by the id of their call.
        self.running: dict[str, Step] = {}
        # The resolved paths that an unasked step must not change, since they could not be saved.
        self.unsaved: tuple[str, ...] = ()
        # Those of them that a thorough scan of the whole workspace found, and that were not being written.
        self.unsaveable: tuple[str, ...] = ()
        # It must not change these either, since they have hard links outside the workspace.
        self.linked: tuple[str, ...] = ()
        # How far a scan has got, if it has much to do. Empty otherwise.
        self.progress = ""

    @property
    def history(self) -> History:
        return History(self._session_id, self._workspace())

    @property
    def has_scanned(self) -> bool:
        """Whether the whole workspace has been scanned in this turn."""
        return self._turn.scanned_at is not None

    async def save(self, edited: Sequence[str] = (), *, is_thorough: bool, for_scripts: bool = False) -> None:
        """Save the files that an edit names, or else the whole workspace.

        With `for_scripts`, the turn's scans from now on also see to the hard links that lead outside.
        """
        if for_scripts and not self._turn.hard_links:
            self._turn.hard_links = HardLinks()
        paths = self._paths(edited)
        await self._in_store(lambda store, recorder: self._scan(store, recorder, paths, is_thorough))

    async def begin_step(self, call_id: str, edited: Sequence[str] = (), *, rescan: bool = True) -> None:
        """Have what changes from now on count as the turn's. An edit can change only the files it names."""
        if not (paths := self._paths(edited)):
            return
        rescan |= bool(edited) or time.monotonic() - (self._turn.scanned_at or 0) > _FRESH_SECONDS
        await self.end_steps([call_id])
        step = self._new_step(call_id, "edit" if edited else "command", paths)

        def begin(store: Store, recorder: Recorder) -> None:
            if rescan or not store.version(paths[0]):  # which a prune may have removed
                self._scan(store, recorder, paths, self._turn.is_thorough)
            store.put(step)

        await self._in_store(begin)

    async def end_steps(self, call_ids: Sequence[str], *, as_jobs: bool = False) -> None:
        """Record what these steps changed. With `as_jobs`, they go on in the background."""
        steps = {call_id: self.running.pop(call_id) for call_id in call_ids if call_id in self.running}
        for step in steps.values():
            with suppress(OSError):
                self._workspace().stamp_of(step.id).touch()
            self._presence.release(step.id)
        jobs = [
            replace(self._new_step(call_id, "job", step.paths), turn=step.turn)
            for call_id, step in steps.items()
            if as_jobs
        ]
        paths = {path for step in steps.values() for path in step.paths}

        def end(store: Store, recorder: Recorder) -> None:
            self._scan(store, recorder, tuple(paths), self._turn.is_thorough, jobs)

        if steps:
            await self._in_store(end)
        for step in steps.values():
            self._workspace().stamp_of(step.id).unlink(missing_ok=True)

    async def record_step(self, edited: Sequence[str] = ()) -> None:
        """Record a step that was reported only after it ran, by what has changed since the last scan."""
        if not (self.has_scanned and (paths := self._paths(edited))):
            return
        step = self._new_step(call_id := _new_id("unasked"), "edit" if edited else "command", paths)

        def begin(store: Store, recorder: Recorder) -> None:
            if store.version(recorder.workspace.folders[0]):  # or else a prune has removed the last scan
                store.put(step)

        await self._in_store(begin)
        await self.end_steps([call_id])

    async def changes_so_far(self) -> Changes:
        if not (turn := self._turn.id):
            return Changes()
        history, record = self.history, await self._in_store(lambda store, _: store.record(turn))
        return await _in_thread(lambda: history.summary([record] if record else []))

    async def end_turn(self, jobs: Collection[str] = ()) -> Changes:
        """End the steps other than `jobs`, and return what the turn changed. Later steps get a new record."""
        try:
            await self.end_steps([call_id for call_id in self.running if call_id not in jobs])
            left = [call_id for call_id, step in self.running.items() if step.kind != "job"]
            await self.end_steps(left, as_jobs=True)
            if (changes := await self.changes_so_far()).id:
                await self._in_store(lambda store, _: drop_old_turns(store, self._session_id))
            return changes
        finally:
            self.leave_turn()

    def leave_turn(self) -> None:
        self._presence.release(self._turn.id)
        self._turn = _Turn()

    def _new_step(self, call_id: str, kind: Literal["edit", "command", "job"], paths: Sequence[str]) -> Step:
        if not (turn := self._turn).id:
            turn.id = _new_id("turn")
            self._presence.try_hold(turn.id)
        step = Step(_new_id("step"), self._session_id, turn.id, kind, tuple(paths), str(self._exit_stamp))
        self._presence.try_hold(step.id)
        self.running[call_id] = step
        return step

    def _paths(self, edited: Sequence[str]) -> list[str]:
        """What a step can change. For an edit that includes the folders which it has to make."""
        folders = self._workspace().folders
        if not edited:
            tops = filter(None, map(work_tree_of, folders))
            return [*folders, *{str(top / ".git") for top in tops if not is_below(str(top), folders)}]
        files = [Path(folders[0], each).resolve() for each in edited]
        missing = (folder for file in files for folder in file.parents if not folder.exists())
        paths = (str(path) for path in (*files, *missing) if ".git" not in path.parts)
        return [path for path in paths if is_below(path, folders)]

    def _scan(
        self,
        store: Store,
        recorder: Recorder,
        paths: Sequence[str],
        is_thorough: bool,
        jobs: Sequence[Step] = (),
    ) -> None:
        """`jobs` begin with this scan."""
        turn, folders = self._turn, recorder.workspace.folders
        recorder.update(paths, is_thorough=is_thorough, retry=is_thorough and not turn.is_thorough)
        if folders[0] in paths and (links := turn.hard_links):
            if links.separate(recorder.listing, self._note_progress):
                recorder.update(paths, is_thorough=is_thorough)  # so that the copying is no step's work
            self.linked = _at_most(links.remaining, folders)
        for job in jobs:
            store.put(job)
        recorder.make_room()
        if folders[0] in paths:
            turn.scanned_at, turn.is_thorough = time.monotonic(), turn.is_thorough or is_thorough
        if is_thorough:
            unsaved = store.versions("unsaved")
            own = _own_output(store.record(turn.id), unsaved) if unsaved else ()
            exposed = [path for path in unsaved.keys() - own if is_below(path, folders)]
            self.unsaved = _at_most(exposed, folders)
            if folders[0] in paths:
                self.unsaveable = _at_most([p for p in exposed if store.signatures(p)[p]], folders)

    async def _in_store(self, work: Callable[[Store, Recorder], T]) -> T:
        workspace = self._workspace()

        def run() -> T:
            legacy.take_over(self._session_id, workspace)
            with transaction(workspace.file) as store:
                return work(store, Recorder(store, workspace, self._note_progress))

        async with self._lock:
            try:
                return await _in_thread(run)
            finally:
                self.progress = ""

    def _note_progress(self, done: int, total: int) -> None:
        self.progress = f"{done:,} of {total:,} files"


async def _in_thread(work: Callable[[], T]) -> T:
    return await anyio.to_thread.run_sync(work, abandon_on_cancel=True)


def _new_id(prefix: str) -> str:
    return f"{prefix}-{os.urandom(8).hex()}"


def _own_output(record: Record | None, unsaved: dict[str, Version]) -> list[str]:
    """The unsaved files that a turn wrote itself, unless one may be an older file under a new name."""
    changes = record.changes if record else {}
    if any(change.old and change.old.kind == "unsaved" for layers in changes.values() for change in layers):
        return []
    last = ((path, changes[path][-1]) for path in unsaved.keys() & changes.keys())
    return [
        path
        for path, change in last
        if change.certainty != "unclear" and same_content(change.new, unsaved[path])
    ]


def _at_most(paths: Sequence[str], workspace: Sequence[str]) -> tuple[str, ...]:
    """The paths or, if there are too many, the folders that hold the deepest of them."""
    found = set(map(Path, paths))
    while len(found) > max(_MOST_PROTECTED, len(workspace)):
        depth = max(len(path.parts) for path in found if str(path) not in workspace)
        found = {p.parent if len(p.parts) == depth and str(p) not in workspace else p for p in found}
    return tuple(sorted(map(str, found)))
