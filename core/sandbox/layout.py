"""Works out what a confined command may write, read and inherit."""

import os
import re
import sys
import threading
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cache, lru_cache
from pathlib import Path
from typing import NamedTuple

from msgspec import Struct

import core
from core.config.home import Home
from core.config.settings import SandboxSettings
from core.errors import SaysoError
from core.files.work_trees import is_work_tree
from core.policy.confinement import Confinement, listed_path
from core.policy.credentials import is_secret_variable
from core.policy.git_config import included_configs
from core.policy.rules.home import PUBLIC_FOLDERS
from core.policy.rules.places import USUAL_OWN_FOLDERS
from core.policy.secrets import SECRET_FILES, SECRET_FOLDERS, has_secret_name
from core.policy.toolchains import private_paths
from core.sandbox.change_times import ChangeTimes
from core.sandbox.git_folders import configs_with_credentials, git_paths, indexes_without, worktree_folders
from core.sandbox.hiding import Hiding, around
from core.sandbox.limits import thread_limit
from core.sandbox.paths import existing, exists, folders_above, is_within, outermost, resolved
from core.sandbox.replicas import Replica, plan_replicas
from core.sandbox.scan import Found, Scanner

_MOST_FOLDERS = 200_000
# How far the home folder, and a folder that a link leads to, are searched for the names of secrets.
_HOME_DEPTH, _OTHER_FOLDERS = 3, 1500
# How far the rest of a monorepo is searched, and what marks its top.
_PROJECT_FOLDERS = 20_000
_PROJECT_MARKS = (
    ".hg",
    ".jj",
    "package.json",
    "pnpm-workspace.yaml",
    "Cargo.toml",
    "go.work",
    "pyproject.toml",
)
# An install needs these, even with a password in them.
_FOR_NETWORK = re.compile(r"(?i)_proxy$|index_url$|_index$|registry$|^goproxy$")
_is_secret_variable = lru_cache(maxsize=512)(is_secret_variable)


class Mount(NamedTuple):
    source: str
    target: str
    is_writable: bool = False


class Layout(Struct, frozen=True):
    """What one command can reach, as resolved paths.

    Each of the first three lists overrides the one before it, and everything else is read-only.
    """

    writable: Sequence[str]
    read_only: Sequence[str] = ()
    hidden: Sequence[str] = ()
    network: bool = False
    # What the user or the command has named for reading. A backend must not leave these out of its view.
    readable: Sequence[str] = ()
    # Writable folders that cannot be renamed, which would let something else take a read-only path's name.
    pinned: Sequence[str] = ()
    # What these files read as, where a backend can replace a file: settings, and git's index.
    stand_ins: Mapping[str, bytes] = {}
    # What is hidden from the session's other commands, but not, or not wholly, from this one.
    excepted: Sequence[str] = ()
    # An entry that appears while the command runs is hidden too, if its folder and first letters are here.
    private_prefixes: Sequence[str] = ()
    # What takes the place of the home folder and of tools' folders, where a backend can do that.
    replicas: Mapping[str, Replica] = {}
    # When the search for its secrets began, by `time.monotonic`.
    scanned_at: float = 0
    # The most threads that it can have at once, where a backend can limit that.
    max_threads: int = 0
    # Mounted last, over all the rest: private git folders and stand-in programs.
    mounts: Sequence[Mount] = ()


def _own_paths(home: Home) -> list[str]:
    """Sayso's config and state, here and where another window may keep them. They are not resolved."""
    usual = map(Path.home().joinpath, USUAL_OWN_FOLDERS)
    return list(dict.fromkeys(map(str, (*home, home.config_file, home.plugins_dir, *usual))))


def overlaps_own(home: Home, folders: Sequence[str]) -> bool:
    """Whether writing in `folders` could change Sayso's config or state, or put something in their place."""
    own = [*map(os.path.realpath, home), *existing(_own_paths(home))]
    above = map(os.path.realpath, folders_above(_own_paths(home)))
    return any(is_within(each, folders) for each in (*own, *above)) or any(
        is_within(each, own) for each in folders
    )


def writable_folders(workspace: Sequence[str], settings: SandboxSettings) -> list[str]:
    return existing([*workspace, *_listed(settings.writable, workspace, settings)])


def readable_paths(workspace: Sequence[str], settings: SandboxSettings) -> list[str]:
    """What the user has uncovered."""
    return existing(_listed(settings.readable, workspace, settings))


def _listed(entries: Iterable[str], workspace: Sequence[str], settings: SandboxSettings) -> Iterator[str]:
    """The paths that a setting lists, less those behind a link that a command could have made."""

    def absolute(entry: str) -> str:
        return os.path.normpath(Path(os.path.realpath(workspace[0]), entry))

    for entry in entries:
        writable = (*workspace, *map(absolute, settings.writable))
        path = listed_path(absolute(entry), (*writable, *existing(writable)), os.path.realpath)
        if resolved(path) == path:
            yield path


@cache
def installation() -> list[str]:
    """Sayso's own code, and the Python that runs it."""
    packages = Path(core.__file__).parents[1]
    return existing(
        [sys.prefix, sys.base_prefix, *(packages / p for p in ("core", "acp_server", "transport_plugins"))]
    )


def inherited_variables(
    environment: Mapping[str, str], settings: SandboxSettings, *, network: bool
) -> set[str]:
    """The names of the variables that do not look like secrets."""

    def is_inherited(name: str, value: str) -> bool:
        if name in settings.readable or (network and _FOR_NETWORK.search(name)):
            return True
        # Git takes a setting from a pair of variables, and fails if only one of them is left.
        if name.startswith("GIT_CONFIG_KEY_"):
            return not _is_secret_variable("", value)
        return not _is_secret_variable(name, value)

    kept = {name for name, value in environment.items() if is_inherited(name, value)}
    if any(name.startswith("GIT_CONFIG_") for name in environment.keys() - kept):
        kept.discard("GIT_CONFIG_COUNT")
    return kept


def npm_variables(layout: Layout, cwd: str) -> dict[str, str]:
    """The settings of a hidden `.npmrc` as variables, for a sandbox that cannot replace a file."""
    folders = (Path.home(), *reversed(Path(cwd).parents), Path(cwd))
    files = existing(folder / ".npmrc" for folder in folders)
    if set(files).isdisjoint(layout.hidden):
        return {}
    # A variable outranks every file, so the files that are not hidden count too, the nearest one last.
    text = b"\n".join(layout.stand_ins.get(file, b"") for file in files).decode(errors="replace")
    return {
        f"npm_config_{key if key.startswith('@') else key.replace('-', '_')}": value.strip("\"'")
        for key, value in re.findall(r"(?m)^ *([\w@:.-]+) *= *(.*?)\s*$", text)
    }


class Layouts:
    """Makes the layout for each of a session's commands, from the disk as it is then. Its calls block."""

    def __init__(self, home: Home) -> None:
        self._home = home
        self._user_home = os.path.realpath(Path.home())
        self._own_paths = _own_paths(home)
        names = (*SECRET_FOLDERS, *SECRET_FILES)
        self._usual_secrets = [f"{base}/{name}" for base in (self._user_home, "") for name in names]
        self._times = ChangeTimes()
        self._scanners: dict[tuple[str, int], Scanner] = {}
        # What earlier commands have searched stays hidden, since they may still be running.
        self._searched: dict[str, Found] = {}
        self._lock = threading.Lock()

    def make(self, workspace: Sequence[str], settings: SandboxSettings, confinement: Confinement) -> Layout:
        """Raises SaysoError if a folder is too large to search."""
        writable = writable_folders(workspace, settings)
        readable = readable_paths(workspace, settings)
        scanned_at = time.monotonic()
        repositories, secrets = self._find(writable, confinement)
        ours = [entry for entry in repositories if is_within(writable[0], [entry.rpartition("/")[0]])]
        needed = [*writable, *installation(), *(path for entry in ours for path in worktree_folders(entry))]
        hiding = self._hiding(repositories, secrets, workspace, needed)

        for_all = self._hidden(hiding.paths, readable, needed)
        stand_ins = {path: data for path, data in hiding.settings.items() if not is_within(path, readable)}
        stand_ins |= indexes_without([*for_all, *stand_ins], repositories, workspace)
        allowed = existing(confinement.readable)
        hidden = list(around(for_all, allowed))
        excepted = {*for_all}.difference(hidden) | {path for path in stand_ins if is_within(path, allowed)}

        git = [path for entry in repositories for path in git_paths(entry)]
        protected = [*git, *installation(), *(path for path in hiding.settings if path not in excepted)]
        protected += (unsaved := existing(confinement.read_only))
        uncovered = (*readable, *(path for path in hiding.paths if is_within(path, readable)))
        protected += (path for path in uncovered if path not in writable and not is_within(path, allowed))
        fixed = [
            *writable,
            *readable,
            *(set(needed) - {*installation()}),
            *existing([self._home.state_dir]),
        ]
        return Layout(
            writable,
            read_only=[path for path in protected if is_within(path, writable)],
            hidden=hidden,
            network=confinement.network,
            readable=[*readable, *allowed, *confinement.searched],
            pinned=folders_to_pin([*installation(), *unsaved], writable),
            stand_ins=stand_ins,
            excepted=sorted(excepted),
            private_prefixes=[each for each in hiding.private_prefixes if not is_within(each, writable)],
            scanned_at=scanned_at,
            max_threads=thread_limit(settings),
            replicas=plan_replicas(hiding, {*for_all}, fixed),
        )

    def scan(self, folders: Sequence[str]) -> dict[str, Found]:
        """Search all of each folder. Raises SaysoError if one is too large for that."""
        found = {folder: self._scan(folder, _MOST_FOLDERS) for folder in folders}
        if large := [folder for folder, each in found.items() if each.folders]:
            raise SaysoError(f"{large[0]} has over {_MOST_FOLDERS:,} folders, too many to search for secrets")
        return found

    def _scan(self, folder: str, max_folders: int, max_depth: int = sys.maxsize) -> Found:
        with self._lock:
            if (key := (folder, max_folders)) not in self._scanners:
                self._scanners[key] = Scanner(
                    folder, self._times, max_depth=max_depth, max_folders=max_folders
                )
            return self._scanners[key].scan()

    def _find(self, writable: Sequence[str], confinement: Confinement) -> tuple[list[str], list[str]]:
        """Search the workspace, the project around it, the home folder, and what the command searches.

        Returns each `.git` in the first two, and the secrets in all of them.
        """
        searched = [path for path in confinement.searched if Path(path).is_dir()]
        self._searched = self._searched | self.scan(searched)
        projects = {top for folder in writable if (top := self._project_around(folder))}
        elsewhere = [self._scan(self._user_home, _OTHER_FOLDERS, _HOME_DEPTH), *self._searched.values()]
        inside = self.scan(writable).values()
        near = [*inside, *(self._scan(top, _PROJECT_FOLDERS) for top in projects)]
        secrets = [path for each in (*near, *elsewhere) for path in each.secrets]
        secrets += self._behind_links(inside, writable)
        secrets += configs_with_credentials({entry for each in (*near, *elsewhere) for entry in each.git})
        return list(dict.fromkeys(entry for each in near for entry in each.git)), secrets

    def _behind_links(self, inside: Iterable[Found], writable: Sequence[str]) -> list[str]:
        """The secrets that links out of the workspace lead to."""
        targets = existing(link for each in inside for link in each.links)
        outside = outermost(path for path in targets if not is_within(path, (*writable, *PUBLIC_FOLDERS)))
        secrets = list(filter(has_secret_name, outside))
        for folder in filter(os.path.isdir, outside):
            secrets += self._scan(folder, _OTHER_FOLDERS).secrets
        return secrets

    def _project_around(self, folder: str) -> str | None:
        """The outermost folder above this one that looks like a project's top."""
        above = sorted(each for each in folders_above([folder]) if not is_within(self._user_home, [each]))
        return next(filter(_is_project, above), None)

    def _hiding(
        self,
        repositories: Sequence[str],
        secrets: Sequence[str],
        workspace: Sequence[str],
        needed: Sequence[str],
    ) -> Hiding:
        hiding = Hiding(private_paths(workspace, needed), self._user_home, needed)
        hiding.add_private(self._user_home)
        for path in {*secrets, *filter(exists, self._usual_secrets)}:
            hiding.add_named(path)
        hiding.paths += _runtime_folder()
        for path in included_configs(entry.rpartition("/")[0] for entry in repositories):
            if not is_within(path, existing(self._own_paths)):
                hiding.add_included(path)
        return hiding

    def _hidden(self, secrets: Sequence[str], readable: Sequence[str], needed: Sequence[str]) -> list[str]:
        # A link that is called a secret must not hide a folder that the command needs.
        spared = {*needed, *folders_above(needed)}
        paths = (p for p in secrets if p not in spared and not is_within(p, ("/dev", "/proc", "/sys")))
        return outermost([*around(filter(exists, paths), readable), *existing(self._own_paths)])


def _is_project(folder: str) -> bool:
    return is_work_tree(folder) or any(exists(f"{folder}/{mark}") for mark in _PROJECT_MARKS)


def folders_to_pin(paths: Sequence[str], writable: Sequence[str]) -> list[str]:
    """The writable folders above `paths`, whose renaming would move them."""
    return sorted(each for each in folders_above(paths).difference(writable) if is_within(each, writable))


def _runtime_folder() -> Iterator[str]:
    """The folder of the desktop's sockets and tokens, less what a version manager has put on the PATH."""
    for folder in existing(filter(None, [os.environ.get("XDG_RUNTIME_DIR")])):
        on_path = [
            Path(each).relative_to(folder) for each in os.get_exec_path() if each.startswith(f"{folder}/")
        ]
        yield from around([folder], [f"{folder}/{path.parts[0]}" for path in on_path if path.parts])
