"""Reads that go through folders, such as `grep -r`, and the secrets that they would show if unconfined."""

import posixpath
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from fnmatch import fnmatchcase

from msgspec import Struct

from core.policy.repositories import Repository
from core.policy.secrets import PACKAGE_FOLDERS
from core.policy.shell.calls import Arg
from core.policy.shell.disk import Disk
from core.policy.shell.files import is_within
from core.policy.shell.find import ANY_FILE
from core.policy.shell.options import Options

_MAX_FILES = 50_000
# The sandbox does not look for secrets in these either.
_SKIPPED = PACKAGE_FOLDERS | {".git"}
# These print what is in the working tree's tracked files. `git status` does with `-vv`.
_SHOW_WORKING_TREE = ("git diff", "git diff-files", "git diff-index", "git grep", "git status")
_ONLY_NAMES = ("--stat", "--numstat", "--shortstat", "--name-only", "--name-status", "--quiet")
_WITH_PATCH = ("-p", "-u", "-U", "--patch", "--unified", "--patch-with-stat", "--binary", "--check", "-W")


class FolderRead(Struct, frozen=True):
    """A read of the files below a folder, which the command does not name one by one."""

    # A resolved path. It may turn out to be a file, or to be missing.
    folder: str
    # Globs for the names of the files that are read. Empty means all.
    names: tuple[str, ...] = ()
    # It reads only the files that git tracks.
    only_tracked: bool = False
    # It reads no file of the folder's but git's config, which has this secret among its files.
    secret_config: str = ""


def of_paths(paths: Sequence[Arg], options: Options, folders: Sequence[str], disk: Disk) -> list[FolderRead]:
    """What a recursive program, such as `grep -r`, reads below the paths that it is given."""
    is_narrowed = not (options.unlisted or options.has("--exclude", "--exclude-from"))
    names = tuple(arg.text for arg in options.values("--include")) if is_narrowed else ()
    roots = (each for path in paths for each in disk.targets(path, folders))
    # What `find` picks by name may be a folder, and all in it is then read.
    found = (read.folder for read in of_globs(paths, folders, disk))
    return [FolderRead(root, names) for root in dict.fromkeys([*roots, *found])]


def of_globs(paths: Sequence[Arg], folders: Sequence[str], disk: Disk) -> list[FolderRead]:
    """What is read through globs of any depth, which also stand for the output of `find`."""
    reads = []
    for path in paths:
        top, is_deep, rest = posixpath.join(".", path.glob).partition(ANY_FILE)
        if is_deep:
            name = posixpath.basename(rest)
            roots = disk.spellings(Arg(top or "/", glob=top), folders)
            reads += [FolderRead(disk.resolve(root), (name,) if name else ()) for root in roots]
    return reads


def of_git(
    name: str, options: Options, paths: Sequence[Arg], folders: Sequence[str], disk: Disk
) -> list[FolderRead]:
    """What a git command shows of the working tree, the index and the config. Commits are not searched."""
    if _shows_config(name, options):
        found = [Repository(folder, disk) for folder in folders]
        reads = (FolderRead(each.top or disk.cwd, secret_config=each.secret_config()) for each in found)
        return [read for read in reads if read.secret_config]
    if name not in _SHOW_WORKING_TREE or (name == "git status" and not options.has("-v", "--verbose")):
        return []
    if options.has(*_ONLY_NAMES) and not options.has(*_WITH_PATCH):
        return []
    named = [each for path in paths for each in disk.targets(path, folders)]
    on_disk = [path for path in named if disk.exists(path)]
    tops = [disk.repository(disk.resolve(folder)) for folder in folders]
    # Given a path outside the repository, `git diff` compares plain folders.
    is_outside = any(top is None or not is_within(path, top) for top in tops for path in on_disk)
    if is_outside or options.has("--no-index"):
        return list(map(FolderRead, on_disk))
    if options.has("--untracked"):
        return [FolderRead(top) for top in dict.fromkeys(tops) if top]
    is_range = name == "git diff" and len(paths) == 1 and ".." in paths[0].text and not on_disk
    if is_range:
        return []
    roots = on_disk if on_disk and on_disk == named else filter(None, tops)
    return [FolderRead(root, only_tracked=True) for root in dict.fromkeys(roots)]


def _shows_config(name: str, options: Options) -> bool:
    """Whether a git command may print a setting that holds a credential, as a remote's URL may."""
    if name.startswith("git config"):
        return [key.text for key in options.operands] not in (["user.name"], ["user.email"])
    if name == "git ls-remote":  # it names the remote that it has chosen
        return not options.operands
    return name.startswith("git remote ") or (name == "git remote" and bool(options.flags))


class SecretFinder:
    """Looks for the secrets that reads would show. One serves one decision, and bounds the work for it."""

    def __init__(self, disk: Disk) -> None:
        self._disk = disk
        self._files_left = _MAX_FILES
        self._found: dict[tuple[str, bool], list[str] | None] = {}

    def first_in(self, read: FolderRead) -> str | None:
        """The path of a secret that the read would show. The folder's own, if it is too large to tell."""
        if read.secret_config:
            return read.secret_config
        key = read.folder, read.only_tracked
        if key not in self._found:
            self._found[key] = self._secrets_below(*key)
        if (secrets := self._found[key]) is None:
            return read.folder
        # Programs differ from fnmatch in what these characters mean, so such a glob may match any name.
        globs = ["*" if re.search(r"[\[\\/]", glob) else glob.lower() for glob in read.names] or ["*"]
        names = ((path, posixpath.basename(path).lower()) for path in secrets)
        return next((path for path, name in names if any(fnmatchcase(name, glob) for glob in globs)), None)

    def _secrets_below(self, root: str, only_tracked: bool) -> list[str] | None:
        disk = self._disk
        if only_tracked and disk.names(root):
            with suppress(OSError):  # then any file may be tracked
                names = disk.context.tracked_files(disk.rules.native(root))
                return list(filter(disk.is_secret, (posixpath.join(root, name) for name in names)))
        secrets = []
        for folder, files in self._walk(root):
            self._files_left -= len(files) + 1
            if self._files_left < 0:
                return None
            # A virtual environment is often called `.env`.
            is_secret_folder = "pyvenv.cfg" not in files and disk.is_secret(folder)
            for path in (posixpath.join(folder, name) for name in files):
                if is_secret_folder or disk.is_secret(path) or disk.is_secret(self._target(path)):
                    secrets.append(path)
        return secrets

    def _walk(self, root: str) -> Iterator[tuple[str, list[str]]]:
        """Each folder below `root`, with its files. Links are followed, as some programs do."""
        roots = [root]
        for each in roots:
            for folder, folders, files in self._disk.walk(each):
                if ".git" in folders:
                    yield f"{folder}/.git", ["config"]
                folders[:] = [name for name in folders if name not in _SKIPPED]
                yield folder, files
                for target in (self._target(posixpath.join(folder, name)) for name in folders):
                    if not any(is_within(target, seen) for seen in roots):
                        roots.append(target)

    def _target(self, path: str) -> str:
        is_link = self._disk.context.is_link(self._disk.rules.native(path))
        return self._disk.resolve(path) if is_link else path
