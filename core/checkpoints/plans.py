"""Works out what an undo or a redo would do now. These calls block."""

import hashlib
import os
from collections import defaultdict
from collections.abc import Sequence
from functools import reduce
from pathlib import Path
from typing import NamedTuple

from core.checkpoints.refs import ELSEWHERE, Repository, split_git_path
from core.checkpoints.store import Store
from core.checkpoints.versions import (
    Change,
    Direction,
    Record,
    Version,
    may_be_database,
    same_content,
    with_journals,
)

CHANGED_SINCE = "has changed since"
TOO_LARGE = "is unreadable or too large to set aside"
IN_A_FILE = "was in a folder whose place a restored file takes"
UNCLEAR = "may have been changed by somebody else"


class Plan(NamedTuple):
    """What reversing one record would do, by absolute path."""

    direction: Direction
    force: bool
    record: str
    # Each leads from what is there now to what is to be there.
    steps: dict[str, Change]
    # Why each stays as it is, as a clause that follows "which".
    left: dict[str, str]
    # The files that somebody else may have saved between the turn's steps. A forced undo takes each straight
    # to the turn's start, and sets aside the versions that it skips. Otherwise it goes back by one version.
    to_start: set[str]
    by_one: set[str]
    # The secrets and repositories that moved with their folder: for each one's old path, where it is now.
    renames: dict[str, str]

    @property
    def digest(self) -> str:
        """Binds a confirmation to this turn, and to the contents that would be replaced and restored."""
        return hashlib.sha256(ascii((self[:3], sorted(self.steps.items()))).encode()).hexdigest()

    @property
    def does_something(self) -> bool:
        return any(step.subject != "folder" for step in self.steps.values())


def paths_to_check(record: Record) -> set[str]:
    """What must be scanned before a record is reversed."""
    paths = set()
    for path, layers in record.changes.items():
        if layers[-1].subject == "git":
            paths.add(str(Path(split_git_path(path)[0], ".git")))
        elif layers[-1].subject == "file":
            paths.update(with_journals(path))
    return paths


class Planner:
    """Compares a record with a store that is up to date."""

    def __init__(self, store: Store, record: Record, workspace: Sequence[str], *, force: bool) -> None:
        self._store = store
        self._record = record
        self._workspace = workspace
        self._force = force
        self._last = {path: layers[-1] for path, layers in record.changes.items()}
        rewritten = {
            path for path, layers in record.changes.items() if layers[1:] and layers[-1].subject == "file"
        }
        skips = force and record.reversed_by == "undo"
        to_start = {path for path in rewritten if skips and all(map(_can_be_skipped, record.changes[path]))}
        self._last |= {path: reduce(Change.followed_by, record.changes[path]) for path in to_start}
        added = (path for path, change in self._last.items() if not change.old)
        self._added = {path.casefold(): store.version(path) for path in added}
        self._plan = Plan(record.reversed_by, force, record.id, {}, {}, to_start, rewritten - to_start, {})

    def plan(self) -> Plan:
        repositories = defaultdict[str, dict[str, Change]](dict)
        self._find_moved_files()
        self._plan_renames()
        for path, change in sorted(self._last.items()):
            if path in self._plan.to_start:
                self._plan_file(path)
            elif change.is_empty:
                continue
            elif change.subject == "git":
                repositories[split_git_path(path)[0]][path] = change
            elif change.subject == "file":
                self._plan_file(path)
            elif change.subject == "rebuildable" and not change.new:
                self._plan.left[path] = "was not saved, since a tool can rebuild it"
            elif change.subject == "folder" and (self._force or change.certainty != "unclear"):
                self._plan.steps[path] = Change(change.new, change.old)
        for top, changes in repositories.items():
            self._plan_repository(Repository(top, self._workspace), changes)
        self._keep_last_copies()
        self._leave_what_has_no_folder()
        return self._plan

    def _find_moved_files(self) -> None:
        """A file that was not saved can still come back, if the turn only gave it another name."""
        lost = {path: change for path, change in self._last.items() if _is_lost(change)}
        added = self._added.values()
        by_identity = {(each.size, each.modified_at): each for each in added if each and each.kind == "file"}
        for path, change in lost.items():
            if change.old and (moved := by_identity.get((change.old.size, change.old.modified_at))):
                self._last[path] = change._replace(old=moved)

    def _plan_renames(self) -> None:
        """What is never saved goes back by a rename, or else it would be parted from the files beside it."""
        added = (path for path, change in self._last.items() if not change.old and change.new)
        places = {(now, Path(path).name): path for path in added if (now := self._store.version(path))}
        for path, (old, new, certainty) in list(self._last.items()):
            is_gone = old and old.kind == "excluded" and old.data and not (new or self._store.version(path))
            is_ours = self._force or certainty != "unclear"
            if old and is_gone and is_ours and (place := places.pop((old, Path(path).name), None)):
                self._plan.renames[path] = place
                self._plan.steps.update({path: Change(None, old), place: Change(old, None)})
                del self._last[path], self._last[place]

    def _plan_file(self, path: str) -> None:
        """A database and its journals go back together, or not at all."""
        steps, reasons, family = {}, [], with_journals(path)
        old = self._last[path].old
        is_database = path != family[0] or (old and old.size and may_be_database(old.size))
        for name in family if is_database else [path]:
            change, now = self._last.get(name, Change(None, None)), self._current(name)
            # A journal that has appeared since would damage the restored database.
            if (name in self._last or name != family[0]) and not _is_back(change, now):
                steps[name] = Change(now, change.old, change.certainty)
                reasons.append(self._reason_to_leave(change, now))
        if reason := next(filter(None, reasons), ""):
            self._plan.left[path] = reason
        else:
            self._plan.steps.update(steps)

    def _current(self, path: str) -> Version | None:
        now, change = self._store.version(path), self._last.get(path, Change(None, None))
        # A folder in a deleted file's place makes the undo fail, until the person has moved it. A file system
        # that ignores case finds a renamed file under its old name too.
        is_other = now and (now.kind == "folder" or now == self._added.get(path.casefold()))
        return None if is_other and not change.new else now

    def _reason_to_leave(self, change: Change, now: Version | None) -> str:
        if "excluded" in (each.kind for each in (change.old, now) if each):
            return "is a secret or a repository, so it was not saved"
        if change.old and not change.old.is_saved:
            return "was not saved, so it cannot be restored"
        if now and not now.is_saved:
            return TOO_LARGE
        if self._force:
            return ""
        if not same_content(now, change.new):
            return CHANGED_SINCE
        return UNCLEAR if change.certainty == "unclear" else ""

    def _keep_last_copies(self) -> None:
        """An archive or a copy of a file that cannot come back may be all that is left of it."""
        lost = tuple(Path(path).name for path, change in self._last.items() if _is_lost(change))
        for path, step in list(self._plan.steps.items()) if not self._force else ():
            if step.subject == "file" and not step.new and Path(path).name.startswith(lost):
                del self._plan.steps[path]
                self._plan.left[path] = "may be the only copy of a file that was not saved"

    def _leave_what_has_no_folder(self) -> None:
        """Where a folder became a file between two steps, their versions cannot both be restored."""
        steps = self._plan.steps
        files = {Path(path) for path, step in steps.items() if step.new and step.new.kind in ("file", "link")}
        for path in [path for path in steps if steps[path].new and not files.isdisjoint(Path(path).parents)]:
            if steps.pop(path).subject == "file":
                self._plan.left[path] = IN_A_FILE

    def _plan_repository(self, repository: Repository, changes: dict[str, Change]) -> None:
        """A repository's refs, HEAD and index go back together, or not at all."""
        steps, moves, reason = {}, {}, ""
        for path, (old, new, certainty) in changes.items():
            name, now = split_git_path(path)[1], self._store.version(path)
            if same_content(now, old):
                continue
            steps[path] = Change(new, old, certainty)
            if name != "index":
                moves[name] = (new.data if new else "", old.data if old else "")
                if not same_content(now, new):
                    moved = "is checked out elsewhere" if now and now.data == ELSEWHERE else CHANGED_SINCE
                    reason = f"{name.removeprefix('refs/heads/')} {moved}"
            if certainty == "unclear" and not self._force:
                reason = reason or f"it {UNCLEAR}"
        if steps and (reason := reason or repository.obstacle(moves)):
            self._plan.left[f"{repository.top}{os.sep}.git"] = f"stays as it is, because {reason}"
        else:
            self._plan.steps.update(steps)


def _can_be_skipped(change: Change) -> bool:
    return change.subject == "file" and (not change.old or change.old.kind in ("file", "link"))


def _is_back(change: Change, now: Version | None) -> bool:
    old, new, _ = change
    restores_permissions = old and new and now and now.permissions == new.permissions != old.permissions
    return same_content(now, old) and not restores_permissions


def _is_lost(change: Change) -> bool:
    return bool(change.old and change.old.kind == "unsaved" and not change.new)
