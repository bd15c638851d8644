"""Carries out the steps of an undo or a redo. Whatever they replace is in the store already. These block."""

import errno
import os
import shutil
import stat
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from core import platform
from core.checkpoints.plans import Plan
from core.checkpoints.recording import Workspace
from core.checkpoints.refs import Repository, split_git_path
from core.checkpoints.scan import DRAFT
from core.checkpoints.store import Store
from core.checkpoints.versions import Change, Version, with_journals
from core.errors import SaysoError
from core.files import no_follow
from core.files.atomic import PRIVATE, opened_folder


class Restorer:
    """Changes the disk as a plan says. No link is followed, and each file is replaced in one step."""

    def __init__(self, store: Store, workspace: Workspace, plan: Plan) -> None:
        self._store = store
        self._workspace = workspace
        self._plan = plan
        self._errors: dict[str, str] = {}

    def run(self) -> dict[str, str]:
        """Returns why each step that failed did so."""
        steps = sorted(self._plan.steps.items())
        renames = {path: place for path, place in self._plan.renames.items() if path in self._plan.steps}
        for path in renames:
            self._try(self._rename_back, path, self._plan.steps[path])
        self._errors |= {place: self._errors[path] for path, place in renames.items() if path in self._errors}
        files = [(path, step) for path, step in steps if step.subject != "git" and _is_saved(step)]
        # Removals come first and from the bottom up, since a file may have taken the place of a folder.
        for path, step in reversed(files):
            if step.old and (not step.new or (step.old.kind == "folder") != (step.new.kind == "folder")):
                self._try(self._remove, path, step)
        for path, step in files:
            if step.new and path not in self._errors:
                self._try(self._write, path, step)
        for path, step in reversed(files):
            if step.new and step.new.kind == "folder":  # last, since it may be read-only
                self._try(_set_permissions, path, step)
        refs = {path: step for path, step in steps if step.subject == "git"}
        # Git has no room for both `fix` and `fix/login`, so the one that goes must go first.
        nested = {(path, str(above)) for path in refs for above in Path(path).parents if str(above) in refs}
        for path in {path for pair in nested for path in pair if not refs[path].new}:
            self._try(self._move, path, refs.pop(path))
        # Otherwise a branch is made before HEAD names it, and deleted only once HEAD has left it.
        for path, step in sorted(refs.items(), key=lambda item: (not item[1].new, bool(item[1].old))):
            self._try(self._move, path, step)
        return self._errors

    def _try(self, action: Callable[[Path, Change], None], path: str, step: Change) -> None:
        try:
            action(Path(path), step)
        except (SaysoError, OSError) as error:
            if step.subject != "folder":  # which stays if somebody has put a file in it
                self._errors[path] = getattr(error, "strerror", None) or str(error)

    def _rename_back(self, path: Path, _: Change) -> None:
        place = Path(self._plan.renames[str(path)])
        no_follow.make_folder_for(path)
        with _writable_folder(place.parent) as source, _writable_folder(path.parent) as folder:
            _check_unchanged(folder / path.name, None)
            (source / place.name).rename(folder / path.name)

    def _remove(self, path: Path, step: Change) -> None:
        with _writable_folder(path.parent) as folder:
            if step.old and step.old.kind == "folder":
                (folder / path.name).rmdir()
            else:
                _check_unchanged(folder / path.name, step.old)
                (folder / path.name).unlink()

    def _write(self, path: Path, step: Change) -> None:
        assert step.new
        no_follow.make_folder_for(path)
        with _writable_folder(path.parent) as folder:
            file = folder / path.name
            if step.new.kind == "folder":
                file.mkdir(exist_ok=True)
                return
            # Outside the workspace, where a kill leaves nothing for the person to find.
            draft = self._workspace.file.with_suffix(".draft")
            try:
                self._write_draft(draft, step.new, file if file.exists() else folder)
                _check_unchanged(file, step.old if step.old and step.old.kind != "folder" else None)
                _rename(draft, file)
            finally:
                draft.unlink(missing_ok=True)
            if len(self._plan.steps.keys() & with_journals(str(path))) > 1:
                # SQLite's index of the journal that was replaced.
                (folder / f"{Path(with_journals(str(path))[0]).name}-shm").unlink(missing_ok=True)

    def _write_draft(self, draft: Path, version: Version, owned_like: Path) -> None:
        draft.unlink(missing_ok=True)
        if version.kind == "link":
            draft.symlink_to(version.data)
            return
        draft.touch(PRIVATE)
        with draft.open("wb") as opened:
            opened.writelines(self._store.content(version))
            opened.flush()
            os.fsync(opened.fileno())
        platform.copy_ownership(owned_like, draft)
        draft.chmod(version.permissions)

    def _move(self, path: Path, step: Change) -> None:
        top, name = split_git_path(str(path))
        repository, (current, wanted, _) = Repository(top, self._workspace.folders), step
        if current and wanted and current.kind == "index":
            repository.move_index(*(b"".join(self._store.content(each)) for each in (current, wanted)))
        else:
            values = (current.data if current else "", wanted.data if wanted else "")
            repository.move(name.replace(os.sep, "/"), *values, f"sayso: {self._plan.direction}")


def _is_saved(step: Change) -> bool:
    return all(version.is_saved for version in (step.old, step.new) if version)


@contextmanager
def _writable_folder(path: Path) -> Iterator[Path]:
    """Like `opened_folder`, for a folder that is read-only too. That does not keep a step from its files."""
    with opened_folder(path) as folder, ExitStack() as afterwards:
        if not os.access(folder, os.W_OK):
            folder.chmod((mode := folder.stat().st_mode) | stat.S_IWUSR)
            afterwards.callback(folder.chmod, mode)
        yield folder


def _set_permissions(path: Path, step: Change) -> None:
    assert step.new
    with opened_folder(path) as folder:
        folder.chmod(step.new.permissions)


def _check_unchanged(file: Path, version: Version | None) -> None:
    """Raises OSError unless the file still is what was set aside."""
    if version is None:
        is_same = not os.path.lexists(file)
    elif version.kind == "link":
        is_same = os.readlink(file) == version.data  # noqa: PTH115
    else:
        status = file.lstat()
        is_same = (status.st_size, status.st_mtime_ns) == (version.size, version.modified_at)
    if not is_same:
        raise OSError(errno.EAGAIN, "a folder is in the way" if file.is_dir() else "it has just changed")


def _rename(draft: Path, file: Path) -> None:
    try:
        draft.replace(file)
    except OSError as error:
        if error.errno != errno.EXDEV:
            raise
        beside = file.with_name(DRAFT)  # which the next scan removes, after a kill
        try:
            beside.unlink(missing_ok=True)
            shutil.move(draft, beside)
            beside.replace(file)
        finally:
            with suppress(OSError):
                beside.unlink()
