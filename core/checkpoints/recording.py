"""Gives each change in a workspace to the turn whose step made it. These calls block.

The workspace is scanned just before a step and just after it, so what changes between steps is no turn's.
While a step runs, its process holds a lock. When it ends, or the process is killed, a stamp file gives the
time. So whichever scan comes next, in any process and however late, can tell the step's work from later work.
"""

import os
import time
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from core.checkpoints.saving import Difference, Progress, Saver
from core.checkpoints.scan import Listing, is_below
from core.checkpoints.store import Store, store_file
from core.checkpoints.versions import Certainty, Record, Step
from core.config.home import Home
from core.store.presence import Presence

# What is saved for a step that a person or a rule of theirs allowed. Unasked steps get all of `max_size`.
_LIGHT_BYTES = 256 * 2**20


class Workspace(NamedTuple):
    """The folders that a session works in, resolved, and where and how much of them is kept."""

    folders: Sequence[str]
    home: Home
    max_size: int

    @classmethod
    def of(cls, folders: Sequence[str], home: Home, max_size: int) -> "Workspace":
        return cls(list(dict.fromkeys(map(os.path.realpath, folders))), home, max_size)

    @property
    def file(self) -> Path:
        return store_file(self.home, self.folders[0])

    def stamp_of(self, step_id: str) -> Path:
        return self.home.checkpoints_dir / f"{step_id}.ended"


class _End(NamedTuple):
    """When a step ended, in nanoseconds. After a kill, its command runs on until the reaper has ended it."""

    earliest: int
    latest: int


# As after a power cut.
_UNKNOWN = _End(0, 0)


class Recorder:
    """Keeps a store's files and records in step with the disk, and within `max_size`."""

    def __init__(self, store: Store, workspace: Workspace, progress: Progress | None = None) -> None:
        self._store = store
        self.workspace = workspace
        self._progress = progress
        self._presence = Presence(workspace.home.locks_dir)
        # What the last scan found.
        self.listing = Listing()

    def update(self, paths: Collection[str], *, is_thorough: bool, retry: bool = False) -> None:
        """Save what has changed below `paths`, and settle the steps that have ended."""
        store, steps = self._store, self._store.all(Step)
        ends = {step: self._end_of(step) for step in steps if not self._presence.is_held(step.id)}
        unsettled = {path for step in ends for path in step.paths if not is_below(path, paths)}
        differences = self.save(unsettled, is_thorough=False) if unsettled else []
        differences += self.save(paths, is_thorough=is_thorough, retry=retry) if paths else []
        records: dict[str, Record] = {}
        for difference in differences if steps else ():
            for step, certainty in self._authors(difference, steps, ends):
                if step.turn not in records:
                    records[step.turn] = store.record(step.turn) or Record(step.turn, step.session)
                records[step.turn].add(difference.path, difference.change._replace(certainty=certainty))
                records[step.turn].is_cut_short |= ends.get(step) == _UNKNOWN
        for record in records.values():
            store.put(record)
        for step in ends:
            store.remove(step)

    def save(self, paths: Collection[str], *, is_thorough: bool, retry: bool = False) -> list[Difference]:
        """Save what has changed below `paths`, and give it to no turn."""
        folders, home, max_size = self.workspace
        limit = max_size if is_thorough else min(max_size, _LIGHT_BYTES)
        saver = Saver(self._store, folders, home, self._progress)
        self.listing = saver.listing
        return saver.save(paths, limit, retry=retry)

    def make_room(self, keep: str = "") -> None:
        """Until all fits `max_size`, drop the oldest turns but `keep`, and then the largest copies.

        A running command may have a file open, or change it before it is read-only. So its turn is
        kept, and so is the copy of each file that is as it found it.
        """
        store, max_size, is_held = self._store, self.workspace.max_size, self._presence.is_held
        if store.size <= max_size:
            return
        store.collect_garbage()
        running = [step for step in store.all(Step) if step.kind != "edit" and is_held(step.id)]
        changed: set[str] = set()
        for record in store.all(Record):
            if is_held(record.id) or any(step.turn == record.id for step in running):
                changed.update(record.changes)
            elif store.size > max_size and not (record.is_pinned or record.id == keep):
                store.remove(record)
                store.collect_garbage()
        exposed = {path for step in running for path in step.paths}
        copies = store.versions("file").items()
        files = [(path, each) for path, each in copies if path in changed or not is_below(path, exposed)]
        files.sort(key=lambda item: item[1].size)
        while (excess := store.size - max_size) > 0 and files and files[-1][1].size:
            while excess > 0 and files and files[-1][1].size:
                path, version = files.pop()
                excess -= version.size
                store.set_version(
                    path, version._replace(kind="unsaved", data=""), store.signatures(path)[path]
                )
            store.collect_garbage(keep_diffs=False)

    def _end_of(self, step: Step) -> _End:
        for stamp in (self.workspace.stamp_of(step.id), Path(step.exit_stamp)):
            with suppress(OSError):
                times = stamp.stat()
                return _End(times.st_mtime_ns, times.st_ctime_ns)
        return _UNKNOWN

    def _authors(
        self, difference: Difference, steps: Sequence[Step], ends: dict[Step, _End]
    ) -> Iterator[tuple[Step, Certainty]]:
        """The steps that may have made a change, at most one for each session."""
        suspects = {
            step: certainty
            for step in steps
            if is_below(difference.path, step.paths)
            and (certainty := self._certainty(difference, step, ends.get(step)))
        }
        for level in ("edit", "command"):
            suspects = {step: each for step, each in suspects.items() if each == level} or suspects
        latest = {step.session: step for step in suspects}.values()
        for step in latest:
            if len(latest) == 1 or suspects[step] != "command":
                yield step, suspects[step]
            else:  # a command that began and ended while the others ran is the likely one
                yield step, "probable" if step in ends and step is list(suspects)[-1] else "unclear"

    def _certainty(self, difference: Difference, step: Step, end: _End | None) -> Certainty | None:
        old, new, _ = difference.change
        if end == _UNKNOWN:
            return "unclear"
        # A time in the future comes from the clock of another machine, and says nothing.
        if end and end.earliest < difference.changed_at <= time.time_ns():
            return "unclear" if old or difference.changed_at <= end.latest else None
        if step.kind == "job":
            return "probable" if end and self._presence.is_held(step.turn) else "unclear"
        is_long_over = end and not self._presence.is_held(step.turn)
        return "probable" if new is None and is_long_over else step.kind
