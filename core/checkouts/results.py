"""Brings a job's work to its branch in the user's repository, and tells what is only in the checkout.

The job controls every file in its checkout but `.git`, so only git's plumbing runs there. That enters no
nested repository, and it gets no filter that could run a file of the job's.
"""

import itertools
import os
import re
import shutil
from functools import partial
from pathlib import Path

from core.checkouts.checkout import Checkout, git_in
from core.checkouts.ignored import list_ignored
from core.config.home import Home
from core.errors import SaysoError
from core.files.reading import read_small_file
from core.files.work_trees import UNFINISHED
from core.git import GitError, nul_ended
from core.policy.toolchains import local_secrets

_SAFE_FILTERS = ("lfs", "git-crypt")
# The user's settings must not have git overlook a change, or refuse a file for its line ends.
_SAVE_ALL = ("core.ignoreStat=false", "core.safecrlf=false")
_MESSAGE = "Sayso: save what the job left uncommitted"
_STAGED_MESSAGE = "Sayso: save what the job had staged"
_RECENT_COMMITS = 100
# In HEAD's log, its value before it left a detached commit, or went to an orphan branch, which has no entry.
_LEFT = re.compile(r"(?m)^\w+ (\w+) .*\n(?=.*\tcheckout: moving from [0-9a-f]{40}|0{40}|\Z)")
_IDENTITY = {
    f"GIT_{role}_{part}": value
    for role in ("AUTHOR", "COMMITTER")
    for part, value in (("NAME", "Sayso"), ("EMAIL", "sayso@localhost"))
}


class _Leftovers:
    """What a job has not committed, as seen through a copy of its index."""

    def __init__(self, checkout: Checkout) -> None:
        self._folder = Path(checkout.path, ".git")
        self._index = self._folder / "sayso-index"
        names = git_in(checkout.path).fields("config", "--list", "--name-only")
        filters = {name[len("filter.") :].rpartition(".")[0] for name in names if name.startswith("filter.")}
        filters -= set(_SAFE_FILTERS)
        off = [f"filter.{name}.{key}=" for name in filters for key in ("clean", "process", "required")]
        self._git = git = git_in(checkout.path, *_SAVE_ALL, *off).with_variables(
            GIT_INDEX_FILE=str(self._index), **_IDENTITY
        )
        # On an orphan branch HEAD has no commit, and the files are compared with the empty tree.
        self.head = git.text("rev-list", "-1", "--ignore-missing", "HEAD", "--")
        self._base = self.head or git.text("hash-object", "-t", "tree", "--stdin")
        shutil.copy2(self._folder / "index", self._index)
        self._clear_marks()
        git.text_or_empty("update-index", "-q", "--unmerged", "--ignore-submodules", "--refresh")
        ignored = list_ignored(checkout.path, checkout.submodules)
        rebuilt = tuple(f"{folder}/" for folder in ignored.rebuildable)
        compared = ("--name-only", "--ignore-submodules=dirty")
        unstaged = set(git.fields("diff-files", *compared))
        staged = partial(
            git.fields, "diff-index", "--cached", "--ita-invisible-in-index", *compared, self._base
        )
        untracked = git.fields("ls-files", "--others", "--exclude-standard")
        # The paths whose files differ from the index.
        self._unstaged = unstaged.union(path for path in untracked if not path.startswith(rebuilt))
        self.paths = self._unstaged.union(staged("--"))
        self._conflicts = set(staged("--diff-filter=U", "--"))
        # The paths of which the index has a version that is neither in HEAD nor in the file.
        self._only_staged = unstaged.intersection(staged("--diff-filter=AMT", "--"))
        found = git.fields("check-attr", "--stdin", "filter", paths=self.paths)
        filtered = {path for path, name in zip(found[::3], found[2::3], strict=True) if name in filters}
        is_secret = local_secrets([checkout.path]).is_secret
        # Secrets, files that need a filter, and nested repositories.
        self.left_out = {
            path
            for path in self.paths
            if (os.path.lexists(file := f"{checkout.path}/{path}") or path in self._only_staged)
            and (path in filtered or path.endswith("/") or is_secret(file))
        }
        # The ignored files, and those of submodules, that the job has made or changed.
        self.outside_git = [
            path for path in ignored.files if Path(checkout.path, path).lstat().st_ctime > checkout.made_at
        ]

    def commit(self) -> str:
        """Commit all that may be, and return the commit that now holds the job's work, if there is one."""
        git, head = self._git, self.head
        if not (kept := self.paths - self.left_out):
            return head
        entries = git.fields("ls-files", "--stage") if self._only_staged else []
        if unwanted := self.left_out | self._conflicts:  # they may be staged
            from_input = ("--pathspec-from-file=-", "--pathspec-file-nul")
            git.text("reset", "--quiet", *from_input, self._base, given=nul_ended(unwanted))
        commit = head
        if self._only_staged & kept and not self._is_index_behind():
            commit = self._commit_index(commit, _STAGED_MESSAGE)
        # Otherwise an ignored file that the job has taken out of the index would go back in.
        self._stage(kept & self._unstaged)
        # Git passes over a path that it does not allow, such as one in `GIT~1`, and still succeeds.
        self.left_out |= kept.intersection(git.fields("ls-files", "--others", "--exclude-standard"))
        commit = self._commit_index(commit, _MESSAGE)
        # What may not be committed, and is nowhere but in the index, stays there.
        if staying := self._only_staged & self.left_out:
            entries = [entry for entry in entries if entry.partition("\t")[2] in staying]
            git.fields("update-index", "--index-info", paths=entries)
        if not any((self._folder / name).exists() for name in UNFINISHED):  # a commit would upset it
            self._index.replace(self._folder / "index")  # first, so that a kill leaves the work staged
            if commit != head:
                git.text("update-ref", "-m", _MESSAGE, "HEAD", commit, head)
        return commit

    def _clear_marks(self) -> None:
        """Have git look at the files that are marked as unchanged or as not checked out."""
        entries = [(entry[0], entry[2:]) for entry in self._git.fields("ls-files", "-v")]
        top = self._folder.parent
        assumed = [path for tag, path in entries if tag.islower()]
        skipped = [path for tag, path in entries if tag in "Ss" and os.path.lexists(top / path)]
        for option, paths in (("--no-assume-unchanged", assumed), ("--no-skip-worktree", skipped)):
            if paths:
                self._git.fields("update-index", option, "--stdin", paths=paths)

    def _stage(self, paths: set[str]) -> None:
        # Git refuses to look for a file whose folder has become a link.
        top = self._folder.parent.resolve()
        gone = {path for path in paths if os.path.realpath(folder := (top / path).parent) != str(folder)}
        self._git.fields("update-index", "--force-remove", "--stdin", paths=gone)
        self._git.fields(
            "update-index", "--add", "--remove", "--replace", "--stdin", paths=sorted(paths - gone)
        )

    def _commit_index(self, parent: str, message: str) -> str:
        """Return a commit with the index's files, which is `parent` if that has them."""
        git, parents = self._git, ("-p", parent) if parent else ()
        if (tree := git.text("write-tree")) == git.text("rev-parse", f"{parent or self._base}^{{tree}}"):
            return parent
        return git.text("commit-tree", "--no-gpg-sign", *parents, "-m", message, tree)

    def _is_index_behind(self) -> bool:
        """Whether the index is that of an earlier commit, as when Sayso was killed while it took one in."""
        trees = self._git.text("log", "--format=%T", f"-{_RECENT_COMMITS}", "--ignore-missing", "HEAD", "--")
        return self._git.text("write-tree") in trees.split()[1:]


def save_result(home: Home, checkout: Checkout) -> list[str]:
    """Commit what the job has left, and move its branch there. Returns the names of what is not on it.

    If the user has moved the branch or checked it out, `checkout.branch` changes. Raises SaysoError.
    """
    try:
        _settle_pending(checkout)
        leftovers = _Leftovers(checkout)
        if (commit := leftovers.commit()) not in ("", checkout.commit):
            _publish(home, checkout, commit)
        checkout.save(home)
        return _history_only_here(checkout) + sorted({*leftovers.left_out, *leftovers.outside_git})
    except GitError as error:
        raise SaysoError(f"{error}.") from error
    except OSError as error:
        raise SaysoError(f"{error.filename} cannot be used ({error.strerror}).") from error


def holds_work(checkout: Checkout) -> bool:
    """Whether removing the checkout would lose a file or a commit, or that cannot be told."""
    if not Path(checkout.path).exists():
        return False
    try:
        leftovers = _Leftovers(checkout)
        is_ahead = leftovers.head and not is_kept(checkout, leftovers.head)
        return bool(is_ahead or _history_only_here(checkout) or leftovers.paths or leftovers.outside_git)
    except (SaysoError, OSError):
        return True


def remove_checkout(home: Home, checkout: Checkout, *, with_branch: bool) -> bool:
    """Remove a checkout, and return whether its branch went too. One that the user has taken over stays."""
    try:
        if (folder := Path(checkout.path).parent).exists():
            shutil.rmtree(folder)
        checkout.record(home).unlink(missing_ok=True)
    except OSError as error:
        raise SaysoError(f"{error.filename} cannot be removed ({error.strerror}).") from error
    if not (with_branch and Path(checkout.common).is_dir()):
        return False
    _settle_pending(checkout)
    if not _is_still_ours(checkout):
        return False
    checkout.users_git().text("update-ref", "-d", f"refs/heads/{checkout.branch}", checkout.commit)
    return True


def _history_only_here(checkout: Checkout) -> list[str]:
    """The job's branches, tags, stash and former detached HEADs that the user's repository lacks."""
    git, logs = git_in(checkout.path), Path(checkout.path, ".git/logs")
    listed = ("for-each-ref", "--format=%(objectname) %(refname)", "refs/heads", "refs/tags", "refs/stash")
    tips = (line.split(" ", 1) for line in git.run(*listed).split("\n")[:-1])
    # The refs that came with the clone have no log.
    refs = [ref for tip, ref in tips if (logs / ref).exists() and not is_kept(checkout, tip)]
    left = "\n".join(_LEFT.findall(read_small_file(str(logs / "HEAD"))))
    others = ("--not", "HEAD", "--branches", "--remotes", *refs, "--")
    lost = git.text_or_empty("rev-list", "--ignore-missing", "--children", "--stdin", *others, given=left)
    childless = (line for line in lost.splitlines() if " " not in line)
    return refs + [f"commit {tip[:12]}" for tip in childless if not is_kept(checkout, tip)]


def is_kept(checkout: Checkout, commit: str, refs: str = "refs") -> bool:
    """Whether a commit is on one of these refs in the user's repository."""
    question = ("for-each-ref", "--count=1", "--contains", commit, refs)
    return bool(checkout.users_git().text_or_empty(*question))


def _publish(home: Home, checkout: Checkout, commit: str) -> None:
    user = checkout.users_git("fetch.fsckObjects=true", "protocol.version=2", "gc.auto=0")
    nothing_else = ("--no-tags", "--no-write-fetch-head", "--no-auto-gc", "--no-recurse-submodules")
    user.text("fetch", "--quiet", "--no-write-commit-graph", *nothing_else, checkout.path, commit)
    _copy_lfs_objects(checkout)
    branch, expected = checkout.branch, checkout.commit
    if not _is_still_ours(checkout):
        names = (f"sayso/{checkout.name}-{number}" for number in itertools.count(2))
        branch = next(name for name in names if not user.text("for-each-ref", f"refs/heads/{name}"))
        expected = ""
    checkout.pending = branch, commit
    checkout.save(home)
    user.text("update-ref", "-m", "sayso run", f"refs/heads/{branch}", commit, expected)
    checkout.branch, checkout.commit, checkout.pending = branch, commit, None


def _settle_pending(checkout: Checkout) -> None:
    """Take note of a move that Sayso made and could not record, so that it is not taken for the user's."""
    user = checkout.users_git()  # without the repository, all else would fail in git's own words
    if checkout.pending:
        branch, commit = checkout.pending
        if user.text("for-each-ref", "--format=%(objectname)", f"refs/heads/{branch}") == commit:
            checkout.branch, checkout.commit = branch, commit
        checkout.pending = None


def _copy_lfs_objects(checkout: Checkout) -> None:
    ours = Path(checkout.path, ".git")
    for file in ours.glob("lfs/objects/*/*/*"):
        if not (copy := checkout.common / file.relative_to(ours)).exists():
            copy.parent.mkdir(parents=True, exist_ok=True)
            shutil.copy2(file, copy)


def _is_still_ours(checkout: Checkout) -> bool:
    """Whether the branch is where Sayso left it, and is checked out nowhere."""
    question = ("for-each-ref", "--format=%(objectname)%(worktreepath)", f"refs/heads/{checkout.branch}")
    return checkout.users_git().text(*question) == checkout.commit
