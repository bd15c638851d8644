"""Reads and restores a repository's branches, tags, stash, HEAD and index. These calls block.

Each has a path below the repository's `.git` in a checkpoint, wherever and however git really keeps it.
"""

import os
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from core.files.reading import read_small_file
from core.files.work_trees import UNFINISHED, git_folders
from core.git import STASH, Git, GitError, nul_ended

# The value of a branch that another work tree has checked out, and that is therefore not ours to move.
ELSEWHERE = "elsewhere"
_SECONDS = 60
_LISTED_COMMITS = 20


def split_git_path(path: str) -> tuple[str, str]:
    """The work tree and the name, such as `HEAD`, in a checkpoint's path for a ref or an index."""
    top, _, name = path.rpartition(f"{os.sep}.git{os.sep}")
    return top, name


class Repository:
    """The repository of one work tree. Its methods raise SaysoError with a clause."""

    def __init__(self, top: str, workspace: Collection[str]) -> None:
        self.top = top
        self._workspace = workspace

    @cached_property
    def folder(self) -> Path:
        entry = Path(self.top, ".git")
        return entry if entry.is_dir() else Path(self._git.text("rev-parse", "--absolute-git-dir"))

    def path_of(self, name: str) -> str:
        return f"{self.top}{os.sep}.git{os.sep}{name}"

    def refs(self) -> dict[str, str]:
        """The value of HEAD and of each branch and tag, and the stash's entries, newest first.

        That of a symbolic ref is its target's name.
        """
        target = "%(if)%(symref)%(then)%(symref)%(else)%(objectname)%(end)"
        fields = f"--format=%(refname) {target} %(if)%(HEAD)%(then)%(else)%(worktreepath)%(end)"
        lines = self._git.text("for-each-ref", fields, "refs/heads", "refs/tags", STASH).splitlines()
        rows = (f"{line} ".split(" ", 2) for line in lines)
        refs = {name: ELSEWHERE if checkout.strip() else value for name, value, checkout in rows}
        head = read_small_file(str(self.folder / "HEAD")).strip().removeprefix("ref: ")
        if head.endswith("/.invalid"):  # the refs are in a reftable
            head = self._git.text_or_empty("symbolic-ref", "-q", "HEAD") or self._git.text(
                "rev-parse", "HEAD"
            )
        if STASH in refs:
            refs[STASH] = self._git.text("log", "-g", "--format=%H %gs", STASH, "--")
        return refs | {"HEAD": head}

    def index(self) -> bytes:
        """The index's entries, without the times that `git status` rewrites."""
        return self._git.run_for_bytes("ls-files", "--stage", "-z")

    def changed_at(self, name: str) -> int:
        shared = Path(git_folders(str(self.folder))[-1])
        files = (self.folder / name, shared / name, shared / "packed-refs", shared / "reftable", shared)
        return next(file.stat().st_ctime_ns for file in files if file.exists())

    def ignored(self, folders: Collection[str]) -> set[str]:
        """Those of the folders that git ignores, and in which it tracks nothing."""
        with suppress(GitError):  # which is also how git says that it ignores none
            return set(self._git.fields("check-ignore", "--stdin", paths=folders)).intersection(folders)
        return set()

    def untracked(self, folders: Collection[str]) -> list[str]:
        """Those of the folders in which git tracks nothing, as far as it can say."""
        tracked = ""
        with suppress(GitError):
            tracked = "\0" + self._git.run("ls-files", "-z") if folders else ""
        names = {folder: Path(folder).relative_to(self.top).as_posix() for folder in folders}
        return [folder for folder, name in names.items() if f"\0{name}/" not in tracked]

    def commits(self, name: str, old: str, new: str) -> list[str]:
        """The short id and subject of each commit that a branch gained."""
        limit = f"--max-count={_LISTED_COMMITS}"
        arguments = ("log", limit, "--format=%h %s", *_gained(name, old, new), "--")
        with suppress(GitError):
            return self._git.text(*arguments).splitlines()
        return []

    def obstacle(self, moves: Mapping[str, tuple[str, str]]) -> str:
        """Why refs cannot go from their first values to their second, as a clause. Empty if they can."""
        if any((self.folder / name).exists() for name in UNFINISHED):
            return "a merge, a rebase or the like is unfinished"
        pushed = "".join(f"^{commit}\n" for commit in self._pushed())
        for name, (current, wanted) in moves.items():
            if name.startswith("refs/heads/") and current and not current.startswith("refs/"):
                lost = ("rev-list", "--count", "--stdin", *_gained(name, wanted, current), "--")
                if self._git.run(*lost) != self._git.run(*lost, given=pushed):
                    return f"{name.removeprefix('refs/heads/')} has been pushed"
        return ""

    def move(self, name: str, current: str, wanted: str, reason: str) -> None:
        """Give a ref another value. An empty one deletes it."""
        if name == STASH:
            self._move_stash(current.splitlines(), wanted.splitlines(), reason)
        elif current.startswith("refs/") and not wanted:
            self._git.run("symbolic-ref", "-d", name)
        elif name == "HEAD" or wanted.startswith("refs/"):
            command = ("symbolic-ref",) if wanted.startswith("refs/") else ("update-ref", "--no-deref")
            self._git.run(*command, "-m", reason, name, wanted)
        else:
            values = (name, wanted, current) if wanted else ("-d", name, current)
            self._git.run("update-ref", "--no-deref", "--create-reflog", "-m", reason, *values)

    def move_index(self, start: bytes, wanted: bytes) -> None:
        """Make the changes that lead from `start` to `wanted`, except to files that were staged since."""
        before, after, now = map(_entries_by_path, (start, wanted, self.index()))
        lines = []
        for path in before.keys() | after.keys():
            if now.get(path) == before.get(path) != after.get(path):
                lines += [b"0 " + entry.split()[1] + b"\t" + path for entry in before.get(path, [])[:1]]
                lines += after.get(path, [])
        given = nul_ended(map(os.fsdecode, sorted(lines)))  # so the removals come first
        # Git compares recent entries with their files, which can run a filter. Here it finds no files.
        self._git.run(f"--work-tree={self.folder}", "update-index", "-z", "--index-info", given=given)

    def _move_stash(self, current: list[str], missing: list[str], reason: str) -> None:
        """Add the missing entries before dropping any, so that a kill in between loses none."""
        unwanted = []
        for number, entry in reversed([*enumerate(current)]):
            if missing and missing[-1].split()[0] == entry.split()[0]:
                missing.pop()
            else:
                unwanted.append(number)
        for commit, _, subject in (entry.partition(" ") for entry in reversed(missing)):
            self._git.run("update-ref", "--create-reflog", "-m", subject or reason, STASH, commit)
        for number in unwanted:
            self._git.run("stash", "drop", "-q", f"stash@{{{number + len(missing)}}}")

    def _pushed(self) -> Iterator[str]:
        """The commits that remote-tracking branches have been set to, other than by a download."""
        if self._git.text("for-each-ref", "--count=1", "refs/remotes"):
            for line in self._git.text("log", "-g", "--remotes", "--format=%H %gs").splitlines():
                commit, _, subject = line.partition(" ")
                if not subject.startswith(("fetch", "pull", "clone", "remote")):
                    yield commit

    @cached_property
    def _git(self) -> Git:
        git = Git.in_folder(self.top, self._workspace)._replace(seconds=_SECONDS)
        # Or git would take the repository above for one that is broken.
        return git.with_variables(GIT_CEILING_DIRECTORIES=str(Path(self.top).parent))


def _gained(name: str, old: str, new: str) -> list[str]:
    """Git's words for the commits that a branch has at `new`, but not at `old` or else on no other branch."""
    others = ["--not", f"--exclude={name.removeprefix('refs/heads/')}", "--branches", "--not"]
    return [new, f"^{old}"] if old else [new, *others]


def _entries_by_path(index: bytes) -> dict[bytes, list[bytes]]:
    entries: dict[bytes, list[bytes]] = {}
    for entry in index.split(b"\0")[:-1]:
        entries.setdefault(entry.partition(b"\t")[2], []).append(entry)
    return entries
