"""Finds the git repository that a folder is in. Git is not run, since its config can name programs."""

import os
from collections.abc import Callable, Collection
from pathlib import Path

from core.files.reading import names_of, read_small_file

# The policy passes functions of these types, for its own view of the disk.
Names = Callable[[str], Collection[str]]
Read = Callable[[str], str]
Locate = Callable[[str, str], str]

# While one of these is in a git folder, a merge, a rebase or the like has stopped half way.
_STATE_FILES = ("MERGE_HEAD", "CHERRY_PICK_HEAD", "REVERT_HEAD", "BISECT_START")
UNFINISHED = frozenset([*_STATE_FILES, "rebase-merge", "rebase-apply", "sequencer"])
_POINTER = "gitdir:"


def work_tree_of(folder: str | Path) -> Path | None:
    """The top of the work tree that holds an absolute folder, if any does."""
    above = (Path(folder), *Path(folder).parents)
    return next((each for each in above if is_work_tree(str(each))), None)


def folders_from_top(folder: Path) -> list[Path]:
    """The folders from the top of the work tree down to `folder`, which stands alone outside a repository."""
    upwards = [folder, *folder.parents]
    return upwards[upwards.index(work_tree_of(folder) or folder) :: -1]


def is_work_tree(folder: str, names: Names = names_of, read: Read = read_small_file) -> bool:
    """Whether a folder's `.git` is a repository, or the file that points to one.

    Any other `.git`, such as an empty folder that a tool has left behind, counts for nothing, as with git.
    """
    entry = f"{folder.rstrip('/')}/.git"
    if "HEAD" in (found := {*names(entry)}):
        return "commondir" in found or {"objects", "refs"} <= found
    return read(entry).startswith(_POINTER)


def locate_on_disk(text: str, start: str) -> str:
    """Resolve a path as git's files spell it, from a folder."""
    return os.path.realpath(Path(start, os.path.expanduser(text.replace("\0", ""))))  # noqa: PTH111


def git_folders(entry: str, read: Read = read_small_file, locate: Locate = locate_on_disk) -> list[str]:
    """The git folder that a `.git` is or points to and, for a linked work tree, the folder that it shares."""
    folder = locate(entry, "/")
    if (pointer := read(folder)).startswith(_POINTER):
        folder = locate(pointer.removeprefix(_POINTER).strip(), entry.rpartition("/")[0] or "/")
    shared = read(f"{folder}/commondir").strip()
    return [folder, locate(shared, folder)] if shared else [folder]
