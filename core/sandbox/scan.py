"""Finds what needs protecting in a folder: repositories, secrets, and files that other programs run.

It runs before each command, so it lists again only the folders that have changed.
"""

import os
import time
from collections import deque
from pathlib import Path

from msgspec import Struct, field

from core.policy.rules.places import is_auto_run
from core.policy.secrets import PACKAGE_FOLDERS, has_secret_name
from core.sandbox.change_times import ChangeTimes, Version

# A folder that changed this recently may change again within the same tick of the file system's clock.
_SETTLED_NANOSECONDS = 20_000_000
# No folder has this version.
_LIST_AGAIN = 0, 0


class Found(Struct):
    """The paths that a search has found, by kind."""

    git: list[str] = field(default_factory=list)
    secrets: list[str] = field(default_factory=list)
    auto_run: list[str] = field(default_factory=list)
    links: list[str] = field(default_factory=list)
    # The folders that it has yet to search.
    folders: list[str] = field(default_factory=list)


class Scanner:
    """Scans one folder again and again. Its calls block."""

    def __init__(self, root: str, times: ChangeTimes, *, max_depth: int, max_folders: int) -> None:
        self.root = root
        self._times = times
        self._max_depth = max_depth
        self._max_folders = max_folders
        self._listings: dict[str, Found] = {}
        # The version that each folder had when it was listed.
        self._listed_at: dict[str, Version] = {}
        self._found: Found | None = None
        # A secret stays one if its folder is renamed, so each is remembered by its name and inode.
        self._known_secrets: set[tuple[str, int]] = set()

    def scan(self) -> Found:
        for folder in self._times.changed(self.root, self._listed_at):
            old, self._listings[folder] = self._listings[folder], self._list(folder)
            if self._listings[folder] != old:
                self._found = None
        self._found = self._found or self._walk()
        return self._found

    def _walk(self) -> Found:
        found, listings = Found(), dict[str, Found]()
        waiting = deque([(self.root, 0)])
        while waiting and len(listings) < self._max_folders:
            folder, depth = waiting.popleft()
            listing = listings[folder] = self._listings.get(folder) or self._list(folder)
            found.git += listing.git
            found.secrets += listing.secrets
            found.auto_run += listing.auto_run
            found.links += listing.links
            if listing.folders and depth < self._max_depth:
                waiting.extend((each, depth + 1) for each in listing.folders)
        self._listings, self._listed_at = listings, {folder: self._listed_at[folder] for folder in listings}
        found.folders = [folder for folder, _ in waiting]
        return found

    def _list(self, folder: str) -> Found:
        version = changed_at, _ = self._times.of(folder)
        is_settled = time.time_ns() - changed_at > _SETTLED_NANOSECONDS
        self._listed_at[folder] = version if is_settled else _LIST_AGAIN
        listing = Found()
        try:
            if os.access(folder, os.R_OK | os.X_OK):
                with os.scandir(folder) as entries:
                    for entry in entries:
                        self._add(entry, listing)
            elif folder != self.root and Path(folder).stat().st_uid == Path(self.root).stat().st_uid:
                listing.secrets.append(folder)  # a command could open it up, and find anything there
        except OSError:
            self._listed_at[folder] = _LIST_AGAIN
            return Found()
        return listing

    def _add(self, entry: os.DirEntry[str], listing: Found) -> None:
        is_folder = entry.is_dir(follow_symlinks=False)
        if not is_folder and is_auto_run(entry.path[len(self.root) + 1 :]):
            listing.auto_run.append(entry.path)
        if entry.name.lower() == ".git":
            listing.git.append(entry.path)
        elif self._is_secret(entry, is_folder=is_folder):
            self._known_secrets.add((entry.name, entry.inode()))
            listing.secrets.append(entry.path)
        elif entry.is_symlink():
            listing.links.append(entry.path)
        elif is_folder and entry.name not in PACKAGE_FOLDERS:
            listing.folders.append(entry.path)

    def _is_secret(self, entry: os.DirEntry[str], *, is_folder: bool) -> bool:
        if (entry.name, entry.inode()) in self._known_secrets:
            return True
        # A virtual environment is often called `.env`.
        return has_secret_name(entry.path) and not (is_folder and os.path.exists(f"{entry.path}/pyvenv.cfg"))  # noqa: PTH110
