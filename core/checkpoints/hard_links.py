"""Keeps a script from writing through a hard link to a file outside the workspace. These calls block.

A sandbox cannot tell such a file from any other, so each has to be made read-only. But uv and pnpm link
thousands of files to their caches, and must be able to remove them. Those links only save space, so each of
these files is replaced by a copy instead.
"""

import os
import shutil
import stat
import time
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, suppress
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

from core import platform
from core.checkpoints.saving import Progress, is_settled, open_to_read
from core.checkpoints.scan import DRAFT, Listing
from core.files.atomic import opened_folder

# What is in these was installed, even where nothing shows that a tool can rebuild the folder.
_INSTALLED = {"node_modules", "site-packages"}


class _Folder(NamedTuple):
    """What a search found in one folder."""

    # Zero if that was so recent that a further change might not show.
    changed_at: int
    folders: list[str]
    hard_linked: list[str]


class HardLinks:
    """The files of a workspace that have further names.

    Within the rebuildable folders, each folder is searched again once its entries have changed.
    """

    def __init__(self) -> None:
        self._searched: dict[str, _Folder] = {}
        # The files that are still linked to outside.
        self.remaining: list[str] = []

    def separate(self, listing: Listing, progress: Progress) -> bool:
        """Copy the installed files that are linked to outside. Returns whether it has tried to copy any."""
        rebuildable = set(self._search(listing.rebuildable))
        linked = _linked_outside(sorted([*listing.hard_linked, *rebuildable]))
        installed = [p for p in linked if p in rebuildable or _INSTALLED.intersection(Path(p).parts)]
        size = sum(linked[path].st_size for path in installed)
        has_room = bool(installed) and size < shutil.disk_usage(installed[0]).free // 2
        total = len(linked)
        for parent, paths in groupby(installed if has_room else (), key=os.path.dirname):
            with suppress(OSError), opened_folder(Path(parent)) as folder:
                (draft := folder / DRAFT).unlink(missing_ok=True)  # which a kill has left
                for path in paths:
                    progress(total - len(linked), len(installed))
                    if _replace_by_copy(folder / Path(path).name, draft, linked[path]):
                        del linked[path]
        self.remaining = list(linked)
        return has_room

    def _search(self, tops: Iterable[str]) -> Iterator[str]:
        waiting = list(tops)
        for path in waiting:
            try:
                folder = self._searched.get(path)
                if not folder or folder.changed_at != os.lstat(path).st_ctime_ns:
                    folder = self._searched[path] = _read_folder(path)
            except OSError:
                continue
            waiting += folder.folders
            yield from folder.hard_linked


def _read_folder(path: str) -> _Folder:
    with ExitStack() as held:
        # Through a descriptor, so that the system need not follow each file's whole path.
        held.callback(os.close, descriptor := open_to_read(path))
        status = os.fstat(descriptor)
        found = _Folder(status.st_ctime_ns if is_settled(status, time.time_ns()) else 0, [], [])
        for entry in held.enter_context(os.scandir(descriptor)):
            try:
                if entry.is_dir(follow_symlinks=False):
                    found.folders.append(f"{path}/{entry.name}")
                elif entry.stat(follow_symlinks=False).st_nlink > 1:
                    found.hard_linked.append(f"{path}/{entry.name}")
            except FileNotFoundError:
                continue
    return found


def _linked_outside(paths: Iterable[str]) -> dict[str, os.stat_result]:
    """Those of the files that have more links than there are among them."""
    files = {}
    for path in paths:
        with suppress(OSError):
            if stat.S_ISREG((status := os.lstat(path)).st_mode):
                files[path] = status
    links = Counter((each.st_dev, each.st_ino) for each in files.values())
    return {path: each for path, each in files.items() if links[each.st_dev, each.st_ino] < each.st_nlink}


def _replace_by_copy(file: Path, draft: Path, status: os.stat_result) -> bool:
    """Returns whether it could. The copy has the same permissions and times, so no tool sees a change."""
    with suppress(OSError):
        with os.fdopen(open_to_read(file), "rb", buffering=0) as source, draft.open("xb") as copy:
            shutil.copyfileobj(source, copy)
            copy.flush()
            # By its descriptor, since a running job could put a link in its place.
            held = platform.path_of_open(copy.fileno(), draft)
            if os.fstat(copy.fileno()).st_uid != status.st_uid:
                platform.copy_ownership(file, held)
            held.chmod(stat.S_IMODE(status.st_mode))
            os.utime(held, ns=(status.st_atime_ns, status.st_mtime_ns))
        if os.path.samestat(now := file.lstat(), status) and now.st_mtime_ns == status.st_mtime_ns:
            draft.replace(file)
            return True
    draft.unlink(missing_ok=True)
    return False
