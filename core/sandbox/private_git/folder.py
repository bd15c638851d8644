"""The private git folder that a session's confined commands get in place of the real one.

It is a copy of all but the objects, which it borrows. A running command can change anything in it, so Sayso
never runs git on it unconfined, and writes to it only by renaming whole entries into it.
"""

import json
import os
import re
import shutil
import stat
import tempfile
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from core.errors import SaysoError
from core.files.no_follow import read_bytes
from core.files.reading import names_of, read_small_file
from core.files.work_trees import UNFINISHED
from core.git import Checkout, Git, GitError
from core.policy.credentials import has_git_credentials, without_credentials
from core.sandbox.git_folders import hide_in_index, names_in
from core.sandbox.layout import Mount
from core.sandbox.paths import is_within
from core.sandbox.private_git.state import State, entries_of

_REFS = ("refs", "packed-refs", "logs")
_COPIED = (
    *_REFS,
    *("HEAD", "index", "config", "config.worktree", "info", "commondir", "gitdir"),
    *("shallow", "FETCH_HEAD", "ORIG_HEAD", "git-crypt"),
)
_IN_PROGRESS = (*UNFINISHED, "MERGE_MSG", "MERGE_MODE", "SQUASH_MSG")
# The files whose change counts as that of a folder. Git and editors write them in place.
_WATCHED = {"logs": ("logs/refs/stash",), "info": ("info/exclude", "info/attributes")}
# Where the real folder's entries are mounted read-only. No command can replace a mount point with a link.
_BORROWED = {"borrowed-objects": "objects", "hooks": "hooks", "worktrees": "worktrees", "modules": "modules"}
# A collection that goes on in the background would be killed with the command, and leave its locks.
_NO_UPKEEP = "[gc]\n\tauto = 0\n[maintenance]\n\tauto = false\n"
_SHAPES_COMMITS = (
    r"(?:user|author|committer|commit|tag|gpg|pull|rebase)\.\w+|core\.(?:autocrlf|eol|hookspath)"
)
_BRANCH_SECTION = re.compile(r'(?m)^\[branch "(.*)"\]\n(?:[^\[\n].*\n)*')

# What tells that an entry has changed, by its git folder and its name.
Versions = dict[tuple[str, str], list[object]]


class PrivateGit:
    """One repository's private folder, and one more for each linked worktree. Its calls block."""

    def __init__(self, common: str, folder: Path, git: Git) -> None:
        self.common = common
        self.git = git
        self.folder = folder
        folder.mkdir()
        (folder / "real").write_bytes(os.fsencode(common))  # for `abandoned`
        # The checkouts that the workspace's commands work in.
        self.checkouts: Sequence[Checkout] = ()
        self.hidden: Collection[str] = ()
        # What the private and the real folder held when they last agreed.
        self.base = State({}, {}, {}, {})
        self._real: Versions = {}
        self._private: Versions = {}
        self._config = ""
        # The resolved folder that git takes its hooks from, which the config may put in the workspace.
        self.hooks = f"{common}/hooks"

    def copy_of(self, real: str) -> Path:
        return self.folder / ("common" if real == self.common else f"worktree-{Path(real).name}")

    def mounts(self) -> Iterator[Mount]:
        yield from private_mounts(self.common, self.copy_of(self.common))
        for real in self._folders()[1:]:
            yield Mount(str(self.copy_of(real)), real, is_writable=True)

    def versions(self, *, is_real: bool = False) -> Versions:
        versions: Versions = {}
        for real in self._folders():
            present = names_of(place := real if is_real else self.copy_of(real))
            versions |= {(real, name): _version(place, name) if name in present else [] for name in _COPIED}
        return versions

    def has_changed(self) -> bool:
        """Whether a command has done something that is neither imported nor discarded."""
        return bool(self._private) and self.versions() != self._private

    def is_behind(self) -> bool:
        return self.versions(is_real=True) != self._real

    def is_in_progress(self) -> bool:
        """Whether a merge, a rebase or the like has stopped half way."""
        return any(
            os.path.lexists(self.copy_of(real) / name) for real in self._folders() for name in _IN_PROGRESS
        )

    def imported(self, state: State, versions: Versions, *, was_behind: bool) -> None:
        """Take note that the real folder now has the `state` that this one had at `versions`."""
        self.base, self._private = state, versions
        if not was_behind:
            self._real = self.versions(is_real=True)

    def discard(self, *, with_objects: bool) -> None:
        """Have the next refresh replace whatever commands have done."""
        self._real, self._private = {}, {}
        for real in self._folders():
            self._replace(real, [*_IN_PROGRESS, "lfs", *(["objects"] if with_objects else [])], None)

    def refresh(self, checkouts: Sequence[Checkout], hidden: Collection[str]) -> None:
        """Copy what has changed in the real folder, unless that would lose something. Raises SaysoError."""
        if self.has_changed():
            return
        before = self.checkouts, self.hidden, self._config
        if (checkouts, hidden) != (self.checkouts, self.hidden):
            redone = ("index", "info")
            self._real = {key: version for key, version in self._real.items() if key[1] not in redone}
            self.checkouts, self.hidden = checkouts, hidden
        # Until it has stood still, since the state must be that of the copy.
        for _ in range(3):
            if (versions := self.versions(is_real=True)) == self._real:
                return
            state = State.read(self.git, {each: Path(each.folder) for each in checkouts})
            indexes = {**self.base.indexes}
            with tempfile.TemporaryDirectory(dir=self.folder, ignore_cleanup_errors=True) as scratch:
                copies = {}
                for real in self._folders():
                    new = Path(scratch, self.copy_of(real).name)
                    stale = {name for name in _COPIED if versions[real, name] != self._real.get((real, name))}
                    stale.update(_REFS if stale.intersection(_REFS) else ())
                    copies[real] = self._copy(real, stale - {"index"}, new) | stale
                    for checkout in (each for each in checkouts if each.folder == real and "index" in stale):
                        indexes[checkout] = self._copy_index(checkout, state, new)
                if not self._swap_in(copies, Path(scratch)):
                    self.checkouts, self.hidden, self._config = before
                    return
            for checkout in filter(self.base.heads.__contains__, checkouts):
                if self._was_reset(checkout, state):
                    self._replace(checkout.folder, _IN_PROGRESS, None)
            self.base = state._replace(indexes=indexes)
            self._real, before = versions, (checkouts, hidden, self._config)

    def restore_config(self) -> bool:
        """Take back what a command has set, but for what its branches track. Returns whether it had."""
        if (config := self._private_config()) == self._config:
            return False
        was = _BRANCH_SECTION.sub("", self._config)
        with tempfile.TemporaryDirectory(dir=self.folder) as new:
            self._replace(self.common, self._copy(self.common, {"config"}, Path(new)), Path(new))
        return _BRANCH_SECTION.sub("", config) != was

    def added_upstreams(self) -> Iterator[tuple[str, str, str]]:
        """Each branch that tracks another only here, with that one's remote and name."""
        for section in self._added_sections(self._config):
            keys = dict(re.findall(r"(?m)^\t(remote|merge) = (\S+)$", section[0]))
            if len(keys) == 2:
                yield section[1], keys["remote"], keys["merge"]

    def hook_files(self) -> set[tuple[str, str]]:
        """The resolved path of each hook, with what tells that it has changed."""
        hooks = (os.path.realpath(f"{self.hooks}/{name}") for name in names_of(self.hooks) if "." not in name)
        return {(path, str(_version(*os.path.split(path)))) for path in hooks}

    def remove_locks(self) -> None:
        """Remove what a git that was stopped has left, which the person could not find."""
        for real in self._folders():
            self._replace(real, [lock.name for lock in self.copy_of(real).glob("*.lock")], None)

    def _folders(self) -> list[str]:
        return list(dict.fromkeys([self.common, *(each.folder for each in self.checkouts)]))

    def _was_reset(self, checkout: Checkout, real: State) -> bool:
        """Whether the person, or an undo, has put an end to whatever was in progress."""
        base = self.base
        if (real.heads[checkout], real.commit(checkout)) != (base.heads[checkout], base.commit(checkout)):
            return True
        if real.indexes[checkout] == base.indexes[checkout] or not real.commit(checkout):
            return False
        return not self.git.at(checkout).run("diff-index", "--cached", "--name-only", "HEAD", "--")

    def _copy(self, real: str, names: set[str], new: Path) -> set[str]:
        """Copy entries of a real folder to `new`. Returns their names, with those that this adds."""
        for folder in (self.copy_of(real), new):
            folder.mkdir(exist_ok=True)
        for name in names:
            copy_entry(Path(real, name), new / name)
        if (own := new / "config.worktree").is_file():
            own.write_text(_settings_in(str(own)), errors="surrogateescape")
        return names | self._add_shared(new, names) if real == self.common else names

    def _copy_index(self, checkout: Checkout, state: State, new: Path) -> frozenset[str]:
        """Copy an index, in which hidden files are skipped and have nothing staged. Returns its entries."""
        entries = state.indexes[checkout]
        with self.git.editing_index(checkout, self.folder) as (editor, index):
            if any(index.parent.glob("sharedindex.*")):
                editor.run("update-index", "--no-split-index")
            if hide_in_index(self.git, checkout, editor, names_in(checkout.top, self.hidden)):
                entries = entries_of(editor)
            with suppress(FileNotFoundError):
                index.rename(new / "index")
        return entries

    def _swap_in(self, copies: Mapping[str, set[str]], scratch: Path) -> bool:
        """Put the copies in place. Returns False, with nothing changed, if a job has used git meanwhile."""
        common, private, before = self.common, self.copy_of(self.common), self.versions()
        if any(before.get(key, version) != version for key, version in self._private.items()):
            return False
        refs = common, "refs"
        has_refs, wanted = "refs" in copies[common], _inodes(_version(scratch / private.name, "refs"))
        if has_refs and self._private:
            # Only once they are out of a job's reach is it certain that no commit has just landed in them.
            (private / "refs").rename(scratch / "refs")
            if _inodes(_version(scratch, "refs")) != _inodes(before[refs]):
                (scratch / "refs").rename(private / "refs")
                return False
        for real, names in copies.items():
            self._replace(real, sorted(names, key="refs".__ne__), scratch / self.copy_of(real).name)
        # What a job has done since then must count as a change, or it would never be imported.
        after = self.versions()
        self._private = {key: (after if key[1] in copies[key[0]] else before)[key] for key in after}
        if has_refs and _inodes(after[refs]) != wanted:
            self._private[refs] = []
        return True

    def _add_shared(self, new: Path, names: Collection[str]) -> set[str]:
        """Make what differs from the real folder. Returns the names of the entries that this adds."""
        # The person's config may include a file that is hidden, as for their identity at work.
        personal = self.git.at(self.checkouts[0]).settings("global") if {"config", "info"} & {*names} else {}
        if "config" in names:
            self._config = self._new_config(personal)
            (new / "config").write_text(self._config, errors="surrogateescape")
        if "info" in names:
            # So that `git add -A` passes over the stand-in for a file that is neither tracked nor ignored.
            hidden = {name for each in self.checkouts for name in names_in(each.top, self.hidden)}
            patterns = (re.sub(r"[\\*?\[ ]", r"\\\g<0>", name).replace("\n", "?") for name in sorted(hidden))
            (new / "info").mkdir(exist_ok=True)
            with (new / "info/exclude").open("a", errors="surrogateescape") as file:
                ignored = os.path.realpath(Path(personal.get("core.excludesfile", "/")).expanduser())
                file.write(f"\n{read_small_file(ignored)}" if is_within(ignored, self.hidden) else "")
                file.writelines(f"\n/{pattern}" for pattern in patterns)
        if os.path.lexists(self.copy_of(self.common) / "objects"):
            return set()
        (new / "objects/info").mkdir(parents=True)
        (new / "objects/info/alternates").write_text("../borrowed-objects\n")
        return {"objects"}

    def _new_config(self, personal: Mapping[str, str]) -> str:
        self.hooks = os.path.realpath(self.git.hooks_folder(self.checkouts[0]))
        if is_within(self.hooks, self.hidden):
            raise GitError("git's hooks are in a folder that the sandbox hides")
        real = _settings_in(f"{self.common}/config").rstrip("\n") + "\n"
        added = (section[0] for section in self._added_sections(self._private_config()))
        # A link is not mounted, since a command could point it at something hidden.
        hooks = Path(self.common, "hooks")
        first = {"core.hookspath": os.path.realpath(hooks)} if hooks.is_symlink() else {}
        first |= {key: value for key, value in personal.items() if re.fullmatch(_SHAPES_COMMITS, key)}
        lines = (
            "[{}]\n\t{} = {}\n".format(*key.split("."), json.dumps(value, ensure_ascii=False))
            for key, value in first.items()
        )
        return "".join([*lines, real, *added, _NO_UPKEEP])

    def _added_sections(self, config: str) -> Iterator[re.Match[str]]:
        known = {section[1] for section in _BRANCH_SECTION.finditer(read_small_file(f"{self.common}/config"))}
        return (section for section in _BRANCH_SECTION.finditer(config) if section[1] not in known)

    def _private_config(self) -> str:
        with suppress(SaysoError):
            return os.fsdecode(read_bytes(self.copy_of(self.common) / "config", 1 << 20) or b"")
        return ""

    def _replace(self, real: str, names: Collection[str], new: Path | None) -> None:
        """Put the entries of `new` in place of those with these names. What it lacks is removed."""
        with tempfile.TemporaryDirectory(dir=self.folder, ignore_cleanup_errors=True) as old:
            for name in names:
                entry = self.copy_of(real) / name
                # A file is replaced in one step, so that a running git never misses it.
                if not (new and (new / name).is_file() and entry.is_file()):
                    with suppress(FileNotFoundError):
                        entry.rename(Path(old, name))
                if new and (new / name).exists():
                    (new / name).rename(entry)


def private_mounts(common: str, private: Path) -> Iterator[Mount]:
    """What puts a private folder in place of a real one, and lends it what it only reads."""
    yield Mount(str(private), common, is_writable=True)
    (empty := private.with_name("empty")).mkdir(exist_ok=True)
    for name, source in _BORROWED.items():
        real = Path(common, source)
        yield Mount(str(real if real.is_dir() and not real.is_symlink() else empty), f"{common}/{name}")
    # A shared clone borrows in its turn, perhaps from the host's temporary folder.
    for line in read_small_file(f"{common}/objects/info/alternates").splitlines():
        if re.fullmatch(r"/tmp/.*/objects", line) and os.path.realpath(line) == line and Path(line).is_dir():
            yield Mount(line, line)


def _version(folder: str | Path, name: str) -> list[object]:
    """What changes when an entry does. It follows no link to a folder, which could lead anywhere."""
    found: list[object] = []
    waiting = [f"{folder}/{each}" for each in _WATCHED.get(name, (name,))]
    while waiting:
        with suppress(OSError):
            status = os.lstat(path := waiting.pop())
            found.append((path, status.st_ino, status.st_ctime_ns, status.st_size))
            if name == "refs" and not stat.S_ISLNK(status.st_mode):
                with os.scandir(path) as listing:
                    entries = list(listing)
                found += (entry.inode() for entry in entries)
                waiting += (entry.path for entry in entries if entry.is_dir(follow_symlinks=False))
    return found


def _inodes(refs: list[object]) -> set[int]:
    """The part of the refs' version that renaming their folder keeps. Git writes each ref as a new file."""
    return {each for each in refs if isinstance(each, int)}


def _settings_in(config: str) -> str:
    text = read_small_file(config)
    return without_credentials(text) if has_git_credentials(text) else text


def copy_entry(source: Path, target: Path) -> None:
    """Copy a file or a folder, less its links, which could lead to what is hidden."""

    def left_out(folder: str, names: list[str]) -> list[str]:
        if folder.endswith("/logs/refs"):
            return ["remotes"]
        return [name for name in names if name.endswith(".lock") or Path(folder, name).is_symlink()]

    # What git removes meanwhile changes the folder's version, so the copy is then made again.
    with suppress(FileNotFoundError, shutil.Error):
        if source.is_dir() and not source.is_symlink():
            shutil.copytree(source, target, ignore=left_out, dirs_exist_ok=True)
        elif source.is_file() and not source.is_symlink():
            shutil.copy2(source, target)
