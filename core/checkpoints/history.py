"""What a session's turns changed, and taking that back. It works from any process. These calls block."""

import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import Literal, NamedTuple

from core.checkpoints import legacy
from core.checkpoints.plans import CHANGED_SINCE, IN_A_FILE, TOO_LARGE, Plan, Planner, paths_to_check
from core.checkpoints.recording import Recorder, Workspace
from core.checkpoints.refs import Repository, split_git_path
from core.checkpoints.restoring import Restorer
from core.checkpoints.store import Store, transaction
from core.checkpoints.versions import Change, Direction, Record, Step, Version, same_content, with_journals
from core.errors import SaysoError
from core.files.text_file import TextFile
from core.git import STASH
from core.text.diff import Diff
from core.text.display import one_line

_LARGEST_DIFF_BYTES = 4 * 2**20


class FileChange(NamedTuple):
    kind: Literal["added", "changed", "deleted"]
    # Relative in the session's own folder, and absolute in an additional one.
    path: str
    old: Version | None
    new: Version | None


class FileDiff(NamedTuple):
    # A unified diff. Where there is none, `note` says why, as in "binary".
    text: str = ""
    added: int = 0
    removed: int = 0
    note: str = ""


class Changes(NamedTuple):
    """What one turn, or a whole session, changed. None of the text has been made fit to show."""

    id: str = ""
    time: float = 0
    files: Sequence[FileChange] = ()
    # A line for each ref that moved, and for each commit that a branch gained.
    git: Sequence[str] = ()
    # The rebuildable folders that changed.
    rebuilt: Sequence[str] = ()
    # The files that changed at the time, but perhaps by somebody else's hand.
    unclear: Sequence[str] = ()

    @property
    def has_any(self) -> bool:
        return bool(self.files or self.git or self.rebuilt or self.unclear)


class History:
    """One session's records. Its methods raise SaysoError with a clause.

    plan = history.plan("undo")
    if plan and person_agrees(plan):
        done, errors = history.apply(plan)
    """

    def __init__(self, session_id: str, workspace: Workspace) -> None:
        self.workspace = workspace
        self._session_id = session_id

    def turns(self, most: int | None = None) -> list[Changes]:
        """The latest turns that changed anything and have not been undone, oldest first."""
        summaries = (self.summary([each]) for each in reversed(self._done()) if not each.is_passed)
        return [*islice((each for each in summaries if each.has_any), most)][::-1]

    def whole(self) -> Changes:
        return self.summary(self._done())._replace(id="")

    def summary(self, records: Sequence[Record]) -> Changes:
        net: dict[str, Change] = {}
        unclear = set()
        for path, layers in (item for record in records for item in record.changes.items()):
            for change in layers:
                if change.certainty != "unclear":
                    net[path] = net[path].followed_by(change) if path in net else change
                elif change.subject == "file" and not change.is_empty:
                    unclear.add(path)
        changes = sorted((path, change) for path, change in net.items() if not change.is_empty)
        return Changes(
            id=records[-1].id if records else "",
            time=records[-1].time if records else 0,
            files=[self.file_change(path, change) for path, change in changes if change.subject == "file"],
            git=[line for path, each in changes if each.subject == "git" for line in self._git(path, each)],
            rebuilt=[self.name_of(path) for path, change in changes if change.subject == "rebuildable"],
            unclear=[self.name_of(path) for path in sorted(unclear - net.keys())],
        )

    def diffs(self, files: Iterable[FileChange]) -> list[FileDiff]:
        with self._opened() as (store, _):
            return [_diff(store, file) for file in files]

    def plan(self, direction: Direction, *, force: bool = False) -> Plan | None:
        """What reversing the latest record would do. With `force`, that includes files changed since."""
        with self._opened() as (store, recorder):
            records = reversed(store.all(Record, self._session_id))
            found = (r for r in records if r.reversed_by == direction and r.can_be_reversed(force=force))
            plan = self._plan(store, recorder, record, force) if (record := next(found, None)) else None
            recorder.make_room(keep=plan.record if plan else "")
            return plan

    def apply(self, agreed: Plan) -> tuple[Plan, dict[str, str]]:
        """Carry out those steps of a plan that still apply. Returns what was done, and the errors by path."""
        # The way back is saved first, so that a kill at any later point loses nothing.
        with self._opened() as (store, recorder):
            if not (source := store.record(agreed.record)):
                raise SaysoError("that turn is no longer there to take back")
            plan = self._plan(store, recorder, source, agreed.force)
            outdated = [path for path, step in plan.steps.items() if agreed.steps.get(path) != step]
            for path in plan.steps.keys() & {name for each in outdated for name in with_journals(each)}:
                plan.left.setdefault(path, CHANGED_SINCE)
                del plan.steps[path]
            if not (plan.does_something or plan.force or source.unfinished):
                return plan, {}
            reverse = store.record(source.unfinished) or _reverse_of(source, force=plan.force)
            for path, step in plan.steps.items():
                if (change := _certain(step)) not in (layers := reverse.changes.setdefault(path, [])):
                    layers.append(change)
            source.unfinished = reverse.id
            store.put(source)
            store.put(reverse)
        with transaction(self.workspace.file) as store:
            errors = Restorer(store, self.workspace, plan).run()
            recorder = Recorder(store, self.workspace)
            recorder.save(paths_to_check(source), is_thorough=True)
            _settle(store, source, reverse, plan, errors)
            recorder.make_room()
        return plan._replace(
            steps={path: each for path, each in plan.steps.items() if path not in errors}
        ), errors

    def name_of(self, path: str) -> str:
        folder = self.workspace.folders[0]
        return Path(path).relative_to(folder).as_posix() if path.startswith(folder + os.sep) else path

    def file_change(self, path: str, change: Change) -> FileChange:
        old, new = (None if each and each.kind in ("folder", "rebuildable") else each for each in change[:2])
        return FileChange(
            "changed" if old and new else "added" if new else "deleted", self.name_of(path), old, new
        )

    def ref_name(self, path: str) -> str:
        """Such as "branch main", or "the index in lib" for a nested repository."""
        top, name = split_git_path(path)
        name = {STASH: "the stash", "index": "the index"}.get(name, name)
        name = name.replace("refs/heads/", "branch ", 1).replace("refs/tags/", "tag ", 1)
        return (
            name if Path(self.workspace.folders[0]).is_relative_to(top) else f"{name} in {self.name_of(top)}"
        )

    @contextmanager
    def _opened(self) -> Iterator[tuple[Store, Recorder]]:
        """The store, once it has taken in the work of the session's jobs, and of steps that were killed."""
        legacy.take_over(self._session_id, self.workspace)
        with transaction(self.workspace.file) as store:
            recorder = Recorder(store, self.workspace)
            jobs = (step for step in store.all(Step, self._session_id) if step.kind == "job")
            recorder.update({path for job in jobs for path in job.paths}, is_thorough=False)
            yield store, recorder

    def _done(self) -> list[Record]:
        with self._opened() as (store, _):
            return [each for each in store.all(Record, self._session_id) if each.reversed_by == "undo"]

    def _plan(self, store: Store, recorder: Recorder, record: Record, force: bool) -> Plan:
        recorder.update(paths_to_check(record), is_thorough=True, retry=True)
        return Planner(store, record, self.workspace.folders, force=force).plan()

    def _git(self, path: str, change: Change) -> Iterator[str]:
        (top, name), (old, new, _) = split_git_path(path), change
        verb = "changed" if old and new else "added" if new else "deleted"
        yield f"{verb} {self.ref_name(path)}"
        if new and name.startswith("refs/heads/"):
            commits = Repository(top, self.workspace.folders).commits(name, old.data if old else "", new.data)
            yield from (f"commit {each}" for each in commits)


def _reverse_of(source: Record, *, force: bool) -> Record:
    is_undo = source.reversed_by == "undo"
    name = f"undo-{os.urandom(8).hex()}"
    return Record(name, source.session, "redo" if is_undo else "undo", is_pinned=is_undo or force)


def _certain(step: Change) -> Change:
    """A step as the undo's own change. Whoever made the one that it reverses, this one is not in doubt."""
    return step._replace(certainty="edit")


def _settle(store: Store, source: Record, reverse: Record, plan: Plan, errors: dict[str, str]) -> None:
    """Take what was done out of the record. The rest stays within reach of a forced undo."""
    for path, layers in list(source.changes.items()):
        entry = f"{split_git_path(path)[0]}{os.sep}.git" if layers[-1].subject == "git" else path
        # A forced undo gives up on what can never come back, or else it could not get past that.
        may_come_back = entry in plan.left and (not plan.force or plan.left[entry] in (TOO_LARGE, IN_A_FILE))
        if errors or may_come_back:
            continue
        if path in plan.to_start:
            _set_aside(path, layers, reverse)
        else:
            layers.pop()
        if path in plan.to_start or not layers:
            del source.changes[path]
    for path in errors:
        if same_content(store.version(path), plan.steps[path].old):  # or else it failed half way
            reverse.changes[path].remove(_certain(plan.steps[path]))
    reverse.changes = {path: layers for path, layers in reverse.changes.items() if layers}
    if not errors:
        source.is_passed, source.unfinished = True, ""
    for record in (source, reverse):
        store.put(record) if record.changes else store.remove(record)


def _set_aside(path: str, layers: Sequence[Change], reverse: Record) -> None:
    """Put the versions that a forced undo has skipped under its own change, for a forced redo to find."""
    start = layers[0].old
    skipped = [Change(each.old, start, "unclear") for each in layers[1:] if each.old]
    reverse.changes[path] = skipped + (reverse.changes.get(path) or [Change(start, start)])


def _diff(store: Store, file: FileChange) -> FileDiff:
    texts = []
    for version in (file.old, file.new):
        if version and not version.is_saved:
            return FileDiff(note="not saved")
        if version and version.size > _LARGEST_DIFF_BYTES:
            return FileDiff(note="large")
        try:
            data = b"".join(store.content(version)) if version else b""
        except SaysoError:
            return FileDiff(note="no longer kept")
        if (decoded := TextFile.decode(data)).is_binary:
            return FileDiff(note="binary")
        # Unlike `decoded.text`, this shows a change of line ends, or to a byte of a legacy encoding.
        text = data.decode(decoded.encoding, "backslashreplace")
        texts.append(f"link to {version.data}\n" if version and version.kind == "link" else text)
    if file.old and file.new and file.old.data == file.new.data:
        return FileDiff(note=f"permissions {file.old.permissions:o} to {file.new.permissions:o}")
    if texts[0] == texts[1]:
        return FileDiff(note="encoding" if texts[0] else "")
    if all(text.count("\r\n") == text.count("\n") for text in texts):  # no line end has changed
        texts = [text.replace("\r\n", "\n") for text in texts]
    text = Diff(texts[0], texts[1]).unified(one_line(file.path, 5000), is_new=not file.old)
    signs = [line[:1] for line in text.partition("\n@@ ")[2].split("\n")[1:]]
    return FileDiff(text, signs.count("+"), signs.count("-"))
