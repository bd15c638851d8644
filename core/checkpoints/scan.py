"""Lists what is in a workspace, without reading any file. These calls block."""

import os
import stat
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from core.checkpoints.rebuildable import Evidence, confirmed, evidence_for, last_change
from core.checkpoints.refs import Repository
from core.config.home import Home
from core.errors import SaysoError
from core.files.placeholders import PLACEHOLDERS, is_placeholder
from core.files.work_trees import is_work_tree, work_tree_of
from core.policy.rules.places import USUAL_OWN_FOLDERS
from core.policy.toolchains import local_secrets

MOST_FILES = 500_000
# Where a file is written before it replaces another, if that cannot be done in Sayso's own folder.
DRAFT = ".sayso-draft"


def signature_of(status: os.stat_result) -> int:
    """A number that changes whenever a file does. No program can set the first of these times."""
    return hash((status.st_ctime_ns, status.st_mtime_ns, status.st_size, status.st_ino, status.st_mode))


@dataclass
class Listing:
    """What a scan found, by absolute path."""

    # The signature of each file, link and folder.
    files: dict[str, int] = field(default_factory=dict)
    sizes: list[int] = field(default_factory=list)
    # The files that have several links.
    hard_linked: list[str] = field(default_factory=list)
    # These were not entered. A rebuildable folder comes with the time of its last change.
    rebuildable: dict[str, int] = field(default_factory=dict)
    secret_folders: list[str] = field(default_factory=list)
    unreadable_folders: list[str] = field(default_factory=list)
    # The folders that have a `.git`.
    repositories: list[str] = field(default_factory=list)


class Scanner:
    """Makes one listing of paths in a workspace. Links are not followed.

    `is_covered` tells which folders a checkpoint has files of. Those stay covered, whatever marks them later.
    """

    def __init__(
        self, workspace: Sequence[str], home: Home, is_covered: Callable[[str], bool] = lambda _: False
    ) -> None:
        self.secrets = local_secrets(workspace)
        self._workspace = workspace
        self._is_covered = is_covered
        own = (*home, *(Path.home() / each for each in USUAL_OWN_FOLDERS))
        self._own = set(map(os.path.realpath, own))
        self.listing = Listing()
        self._candidates = defaultdict[Path | None, dict[str, Evidence]](dict)

    def scan(self, paths: Iterable[str]) -> Listing:
        """List the paths, and all below them. Raises SaysoError with a clause."""
        if own := self._own.intersection(self._workspace):
            raise SaysoError(f"{own.pop()} is Sayso's own folder")
        for path in paths:
            parent, name = os.path.split(path)
            with suppress(FileNotFoundError, NotADirectoryError, PermissionError):
                if os.path.realpath(parent) != parent:
                    continue
                status = os.lstat(path)
                if name == ".git":
                    self.listing.repositories.append(parent)
                elif stat.S_ISDIR(status.st_mode):
                    self._walk(path, work_tree_of(path))
                else:
                    self._add_files([path])
        while self._candidates:
            top, candidates = self._candidates.popitem()
            found = confirmed(Repository(str(top), self._workspace) if top else None, candidates)
            self.listing.rebuildable |= {folder: last_change(folder) for folder in found}
            for folder in candidates.keys() - found:
                self._walk(folder, top)
        return self.listing

    def _walk(self, root: str, work_tree: Path | None) -> None:
        listing, waiting = self.listing, [(root, work_tree)]
        while waiting:
            folder, top = waiting.pop()
            try:
                mode = os.lstat(folder).st_mode
                with os.scandir(folder) as found:
                    entries = {entry.name: entry for entry in found}
            except (FileNotFoundError, NotADirectoryError):
                continue
            except OSError:
                listing.unreadable_folders.append(folder)
                continue
            if (
                folder != root
                and (evidence := evidence_for(folder, entries))
                and not self._is_covered(folder)
            ):
                self._candidates[top][folder] = evidence
                continue
            if self.secrets.is_secret(folder):
                listing.secret_folders.append(folder)
                continue
            listing.files[folder] = mode
            for name in entries.keys() & PLACEHOLDERS:
                if is_placeholder(entries[name].path):
                    del entries[name]
            if entries.pop(".git", None):
                listing.repositories.append(folder)
                top = Path(folder) if is_work_tree(folder) else top
            if entries.pop(DRAFT, None):  # whoever wrote it was killed
                with suppress(OSError):
                    Path(folder, DRAFT).unlink()
            files = []
            for entry in entries.values():
                if not entry.is_dir(follow_symlinks=False):
                    files.append(entry.path)
                elif entry.path not in self._own:
                    waiting.append((entry.path, top))
            self._add_files(files)
            if len(listing.files) > MOST_FILES:
                raise SaysoError(f"{root} has over {MOST_FILES:,} files")

    def _add_files(self, paths: Iterable[str]) -> None:
        listing = self.listing
        for path in paths:
            try:
                status = os.lstat(path)
            except FileNotFoundError:
                continue
            except OSError:
                listing.unreadable_folders.append(str(Path(path).parent))
                continue
            if stat.S_ISREG(status.st_mode) or stat.S_ISLNK(status.st_mode):
                listing.files[path] = signature_of(status)
                listing.sizes.append(status.st_size)
                if status.st_nlink > 1:
                    listing.hard_linked.append(path)


def is_below(path: str, folders: Iterable[str]) -> bool:
    """Whether `path` is one of the folders, or in one."""
    return any(path == each or path.startswith(each.rstrip(os.sep) + os.sep) for each in folders)
