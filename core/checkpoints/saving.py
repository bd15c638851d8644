"""Brings a store up to date with the disk, and says what has changed. These calls block."""

import os
import shutil
import stat
import time
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import suppress
from itertools import accumulate
from pathlib import Path
from typing import NamedTuple

from core import platform
from core.checkpoints.refs import ELSEWHERE, Repository
from core.checkpoints.scan import Listing, Scanner, is_below, signature_of
from core.checkpoints.store import CHUNK_BYTES, Store
from core.checkpoints.versions import Change, Kind, Version, may_be_database, with_journals
from core.config.home import Home
from core.errors import SaysoError
from core.policy.secrets import PACKAGE_FOLDERS

_ATTEMPTS = 5
_CHECKED_OUT_ELSEWHERE = Version("ref", ELSEWHERE)
_READ_FLAGS = os.O_RDONLY | platform.NO_LINK_FLAGS | getattr(os, "O_BINARY", 0)
# About what the store needs for a file besides its content.
_ROW_BYTES = 300
_SETTLED_NANOSECONDS, _SETTLED_IF_COARSE = 20_000_000, 2_000_000_000

# Hears how many of how many files have been read.
Progress = Callable[[int, int], None]


class Difference(NamedTuple):
    path: str
    change: Change
    # By the file system's clock. Zero for a deletion, which leaves no time behind.
    changed_at: int


class Saver:
    """Saves what has changed below some paths, once."""

    def __init__(self, store: Store, workspace: Sequence[str], home: Home, progress: Progress | None) -> None:
        self._store = store
        self._workspace = workspace
        self._home = home
        self._progress = progress
        self._scanner = Scanner(workspace, home, self._is_covered)
        self.listing = self._scanner.listing
        self._known: dict[str, int] = {}
        self._new: set[str] = set()
        self._largest = 0
        self._differences: list[Difference] = []

    def save(self, paths: Collection[str], limit: int, *, retry: bool) -> list[Difference]:
        """Save the smallest files that fit `limit` together. With `retry`, also those left out before."""
        listing = self._scanner.scan(paths)
        for path in paths:
            self._known |= self._store.signatures(path)
        room = self._store.size + shutil.disk_usage(self._home.checkpoints_dir).free // 2
        room = min(limit - limit // 100, room) - _ROW_BYTES * len(listing.files)
        self._largest = _largest_that_fits(listing.sizes, room)
        if retry:
            self._known |= dict.fromkeys(self._store.versions("unsaved").keys() & self._known.keys(), 0)
        self._new = listing.files.keys() - self._known.keys()
        changed = sorted(path for path, each in listing.files.items() if self._known.get(path) != each)
        seen = self._note_folders(listing)
        for count, path in enumerate(changed):
            if self._progress:
                self._progress(count, len(changed))
            if path not in seen:
                seen.update(self._save_file(path))
        for top in dict.fromkeys(listing.repositories):
            seen |= self._save_repository(Repository(top, self._workspace))
        for path in self._known.keys() - listing.files.keys() - seen:
            if not is_below(path, listing.rebuildable):  # an edit may have named it
                self._note(path, None)
        return self._real_differences()

    def _note_folders(self, listing: Listing) -> set[str]:
        """Note the folders that were not entered, and return their paths."""
        found = {folder: Version("rebuildable", str(at)) for folder, at in listing.rebuildable.items()}
        found |= {folder: _excluded_folder(folder) for folder in listing.secret_folders}
        found |= dict.fromkeys(listing.unreadable_folders, Version("unsaved"))
        for folder, version in found.items():
            self._note(folder, version)
        return set(found)

    def _save_file(self, path: str) -> Collection[str]:
        """Save a file as it was at one moment, with its journals if it has any. Returns their paths."""
        # By path and signature, so that another attempt reads only what has changed again.
        versions: dict[tuple[str, int], Version] = {}
        now = _statuses(path)
        for _ in range(_ATTEMPTS):
            before, began = now, time.time_ns()
            for key, status in before.items():
                if key not in versions:
                    known = self._store.version(key[0]) if self._known.get(key[0]) == key[1] else None
                    versions[key] = known or self._read(key[0], status)
            if (now := _statuses(path)).keys() == before.keys():
                break
        else:
            versions = {key: _file_version("unsaved", status) for key, status in before.items()}
        for (name, signature), status in before.items():
            version = versions[name, signature]
            is_at_rest = now.keys() == before.keys() and is_settled(status, began)
            signature = status.st_mode if version.kind == "folder" else signature * is_at_rest
            self._note(name, version, signature, status.st_ctime_ns, always=len(before) > 1)
        if path not in (names := [name for name, _ in before]):
            self._note(path, None)
        return names

    def _read(self, path: str, status: os.stat_result) -> Version:
        with suppress(OSError):
            if stat.S_ISDIR(status.st_mode):
                return Version("folder", permissions=stat.S_IMODE(status.st_mode))
            if stat.S_ISLNK(status.st_mode):
                return Version("link", os.readlink(path))  # noqa: PTH115 (a Path would tidy the target)
            if self._scanner.secrets.is_secret(path):
                # The sandbox does not look for secrets among packages, so there it must be told of them.
                parts = Path(path.removeprefix(self._workspace[0])).parts
                if PACKAGE_FOLDERS.isdisjoint(parts):
                    return _file_version("excluded", status, str(status.st_ino))
                return _file_version("unsaved", status)
            if stat.S_ISREG(status.st_mode) and status.st_size <= self._largest:
                return _file_version("file", status, self._store.add_content(_chunks(path, status)))
        return _file_version("unsaved", status)

    def _save_repository(self, repository: Repository) -> set[str]:
        """Save the refs and the index, and return their paths. One that git cannot read has none."""
        self._note(entry := str(Path(repository.top, ".git")), _excluded_folder(entry))
        seen = {entry}
        with suppress(SaysoError):
            for name, value in repository.refs().items():
                seen.add(path := repository.path_of(name))
                if self._store.version(path) != (version := Version("ref", value)):
                    self._note(path, version, 0, repository.changed_at(name))
            seen.add(path := repository.path_of("index"))
            index = repository.folder / "index"
            signature = signature_of(index.stat()) if index.exists() else 0
            if self._known.get(path) != signature:
                version = Version("index", self._store.add_bytes(repository.index()))
                self._note(path, version, signature, repository.changed_at("index"))
        return seen

    def _note(
        self, path: str, new: Version | None, signature: int = 0, changed_at: int = 0, *, always: bool = False
    ) -> None:
        change = Change(None if path in self._new else self._store.version(path), new)
        self._new.discard(path)
        if change.old != new or self._known.get(path) != signature:
            self._store.set_version(path, new, signature)
        if always or not change.is_empty:
            self._differences.append(Difference(path, change, changed_at))

    def _real_differences(self) -> list[Difference]:
        """Leave out the files of a folder not entered before, and the refs of a new or lost repository."""
        unseen = []
        for path, (old, new, _), _ in self._differences:
            was_closed = old and old.kind in ("rebuildable", "unsaved", "excluded") and not old.size
            if was_closed and new and new.kind == "folder":
                unseen.append(path + os.sep)
            elif path.endswith(f"{os.sep}.git{os.sep}HEAD") and not (old and new):
                unseen.append(path.removesuffix("HEAD"))
        real = (each for each in self._differences if _CHECKED_OUT_ELSEWHERE not in each.change)
        return [each for each in real if not each.path.startswith(tuple(unseen))]

    def _is_covered(self, folder: str) -> bool:
        version = self._store.version(folder)
        return bool(version and version.kind == "folder" and len(self._store.signatures(folder)) > 1)


def _largest_that_fits(sizes: list[int], limit: int) -> int:
    if sum(sizes) <= limit:
        return limit
    sizes.sort()
    return max(
        (size for size, total in zip(sizes, accumulate(sizes), strict=True) if total <= limit), default=0
    )


def _statuses(path: str) -> dict[tuple[str, int], os.stat_result]:
    """A file and its journals, by path and signature."""
    found = {}
    names = with_journals(path)
    for name in names:
        with suppress(OSError):
            status = os.lstat(name)
            found[name, signature_of(status)] = status
            if name == path == names[0] and not may_be_database(status.st_size):
                break
    return found


def _file_version(kind: Kind, status: os.stat_result, data: str = "") -> Version:
    return Version(kind, data, stat.S_IMODE(status.st_mode), status.st_size, status.st_mtime_ns)


def _excluded_folder(path: str) -> Version:
    with suppress(OSError):
        return Version("excluded", str(os.lstat(path).st_ino))
    return Version("excluded")


def is_settled(status: os.stat_result, now: int) -> bool:
    """False for a file that may yet change again within the same tick of the file system's clock."""
    tick = _SETTLED_NANOSECONDS if status.st_ctime_ns % 10**9 else _SETTLED_IF_COARSE
    return abs(now - status.st_ctime_ns) > tick


def open_to_read(path: str | Path) -> int:
    """Returns a descriptor. A link is not followed, and a pipe is not waited for."""
    return os.open(path, _READ_FLAGS)


def _chunks(path: str, status: os.stat_result) -> Iterator[bytes]:
    """The file's bytes, but no more than it had: it may be growing."""
    descriptor, left = open_to_read(path), status.st_size
    try:
        while left and (chunk := os.read(descriptor, min(left, CHUNK_BYTES))):
            left -= len(chunk)
            yield chunk
    finally:
        os.close(descriptor)
