"""Where paths lead, and what kind of place that is. One `Disk` serves one decision."""

import posixpath
import re
from collections.abc import Iterable, Iterator
from fnmatch import fnmatchcase
from functools import cached_property

from core.policy.rules import places
from core.policy.secrets import aims_at_secret, is_secret
from core.policy.shell.calls import Arg
from core.policy.verdicts import PolicyContext

# No system takes a longer path.
_MAX_PATH = 4096
_MAX_NAMES = 20_000
_SYSTEM_FOLDERS = tuple(f"{folder}/" for folder in places.SYSTEM_FOLDERS)


def is_within(path: str, folder: str) -> bool:
    return path == folder or path.startswith(folder.rstrip("/") + "/")


def _as_folders(paths: Iterable[str]) -> tuple[str, ...]:
    """For `(path + "/").startswith(...)`, which is `is_within` for many folders at once."""
    return tuple(path.rstrip("/") + "/" for path in paths)


def normalise(path: str) -> str:
    return "/" + posixpath.normpath(path).lstrip("/")


class Disk:
    """A cached, read-only view of the file system, through the functions in the `PolicyContext`."""

    def __init__(self, context: PolicyContext) -> None:
        self._context = context
        self._resolved: dict[str, str] = {}
        self._listed: dict[str, list[str]] = {}
        self._names_left = _MAX_NAMES
        self.home = context.user_home
        self.inherited = context.inherited
        self.sayso_home = next(iter(context.protected), "")
        self._homes = {normalise(self.home), self.resolve(self.home)}
        self.workspace = [self.resolve(folder) for folder in (context.cwd, *context.additional_dirs)]
        self._own = list(dict.fromkeys(self._own_paths()))
        # Some file systems ignore case.
        self._own_folders = _as_folders(map(str.lower, self._own))
        self._private: dict[str, bool] = {}
        self._paths: dict[tuple[str, str, tuple[str, ...]], list[str]] = {}

    @property
    def gave_up(self) -> bool:
        """Whether a glob had more names to match than were looked at."""
        return self._names_left < 0

    def _own_paths(self) -> Iterator[str]:
        usual = (f"{home}/{folder}" for home in self._homes for folder in places.USUAL_OWN_FOLDERS)
        for path in (*self._context.protected, *usual):
            if any(is_within(folder, path) for folder in (self.workspace[0], *self._homes)):
                # Someone works or lives in Sayso's folder. Their files are not Sayso's.
                yield from (f"{path}/{name}" for name in places.OWN_ENTRIES)
                if path.endswith("/plugins"):
                    yield path
            else:
                yield path

    def resolve(self, path: str) -> str:
        if path not in self._resolved:
            try:
                is_possible = len(path) <= _MAX_PATH
                self._resolved[path] = self._context.resolve(path) if is_possible else normalise(path)
            except (OSError, ValueError):
                self._resolved[path] = normalise(path)
        return self._resolved[path]

    def spellings(self, arg: Arg, folders: Iterable[str]) -> list[str]:
        """The absolute paths that an argument may name, with those that it matches if it is a glob."""
        text = self.home + arg.text[1:] if arg.text.partition("/")[0] == "~" else arg.text
        starts = ["/"] if text.startswith("/") else folders
        paths = []
        for start in starts:
            paths += [*self.matches(arg, start), posixpath.join(start, text)]
        return paths

    def paths(self, arg: Arg, folders: Iterable[str]) -> list[str]:
        """Each spelling, both as written and with its symlinks followed."""
        key = (arg.text, arg.glob, tuple(folders))
        if key not in self._paths:
            spellings = self.spellings(arg, key[2])
            self._paths[key] = list(
                dict.fromkeys([*map(normalise, spellings), *map(self.resolve, spellings)])
            )
        return self._paths[key]

    def entries(self, arg: Arg, folder: str) -> list[str]:
        """Like `paths`, for what removes a symlink itself unless a slash follows its name."""
        places_and_names = map(posixpath.split, self.spellings(arg, [folder]))
        return [normalise(posixpath.join(self.resolve(place), name)) for place, name in places_and_names]

    def matches(self, arg: Arg, folder: str) -> list[str]:
        if not arg.glob or len(arg.glob) > _MAX_PATH:
            return []
        found = ["/" if arg.glob.startswith("/") else folder]
        for part in arg.glob.replace("/**/", "/").split("/"):
            if any(wildcard in part for wildcard in "*?["):
                found = [posixpath.join(each, name) for each in found for name in self._matching(each, part)]
            elif part:
                found = [posixpath.join(each, part) for each in found]
        return found

    def _matching(self, folder: str, pattern: str) -> list[str]:
        if self.gave_up:
            return []
        names = self.names(folder)
        self._names_left -= len(names)
        # fnmatch has no classes such as `[[:alpha:]]`, so those match anything.
        widened = pattern.partition("[")[0] + "*" if "[:" in pattern else pattern.replace("[^", "[!")
        return [n for n in names if (pattern[0] == "." or n[0] != ".") and fnmatchcase(n, widened)]

    def names(self, folder: str) -> list[str]:
        if folder not in self._listed:
            try:
                self._listed[folder] = sorted(self._context.list_folder(folder))
            except (OSError, ValueError):
                self._listed[folder] = []
        return self._listed[folder]

    def read(self, path: str) -> str:
        """The text of a small file, such as git's config. Empty if there is none."""
        try:
            return self._context.read_file(path) if self.exists(path) else ""
        except (OSError, ValueError):
            return ""

    def walk(self, folder: str) -> Iterable[tuple[str, list[str], list[str]]]:
        return self._context.walk(folder) if self.names(folder) else ()

    def exists(self, path: str) -> bool:
        folder, name = posixpath.split(normalise(path))
        return name in self.names(folder)

    def repository(self, folder: str) -> str | None:
        """The top of the git repository that `folder` is in."""
        while ".git" not in self.names(folder):
            if folder == posixpath.dirname(folder):
                return None
            folder = posixpath.dirname(folder)
        return folder

    def is_private(self, path: str) -> bool:
        """Whether `path` is a secret, a raw device, or one of Sayso's own files, which hold tokens."""
        if path not in self._private:
            is_device = places.is_disk(path) or path == "/dev/mem"
            self._private[path] = is_device or is_secret(path) or self.is_own(path)
        return self._private[path]

    def reaches_secret(self, arg: Arg, folders: Iterable[str], *, recursive: bool = False) -> bool:
        """Whether reading `arg` from any of `folders` may show a secret."""
        folders = tuple(folders)
        top, is_deep, _ = arg.glob.partition("/**")
        if is_deep and self.reaches_secret(Arg(top or "/"), folders, recursive=True):
            return True
        paths = self.paths(arg, folders)
        if any(self.is_private(path) or (recursive and self._holds_secrets(path)) for path in paths):
            return True
        if len(arg.glob) > _MAX_PATH:
            return True
        return bool(arg.glob) and any(aims_at_secret(posixpath.join(folder, arg.glob)) for folder in folders)

    def named_secret(self, args: Iterable[Arg], folders: Iterable[str]) -> Arg | None:
        """The first argument that names a secret, for a program whose arguments are not understood."""
        return next(
            (a for a in args for path in embedded_paths(a) if self.reaches_secret(path, folders)), None
        )

    def _holds_secrets(self, folder: str) -> bool:
        """Whether searching all of a folder goes through the usual places for secrets."""
        if folder == self.workspace[0] and folder != "/":
            return False
        stores = [f"{home}/{name}" for home in self._homes for name in places.HOME_SECRET_STORES]
        return any(is_within(store, folder) for store in (*stores, *places.SECRET_STORES))

    def is_own(self, path: str) -> bool:
        return (path.lower() + "/").startswith(self._own_folders)

    def holds_own(self, folder: str) -> bool:
        return any(is_within(own, folder) for own in self._own)

    def spells_own(self, text: str) -> bool:
        """Whether code or other free text has one of Sayso's paths in it."""
        for own in self._own:
            spellings = [own, *(own[len(home) + 1 :] for home in self._homes if own.startswith(home + "/."))]
            if any(f"{each}{end}" in text for each in spellings for end in "/'\" "):
                return True
        return False

    def is_critical(self, path: str) -> bool:
        """Whether wiping `path` wipes the system or the home folder."""
        while posixpath.basename(path) in ("*", "**", ".*", ".[!.]*", "?*"):
            path = posixpath.dirname(path)
        return path.removeprefix("/private") in places.CRITICAL_FOLDERS or any(
            is_within(home, path) for home in self._homes
        )

    def in_workspace(self, path: str) -> bool:
        return any(is_within(path, folder) for folder in self.workspace)

    def is_scratch(self, path: str) -> bool:
        """Whether `path` is in the workspace or a temporary folder, or keeps nothing that is written."""
        is_temp = any(is_within(path, folder) for folder in places.TEMP_FOLDERS)
        is_home = any(is_within(path, home) for home in self._homes)
        return self.in_workspace(path) or path in places.NULL_DEVICES or (is_temp and not is_home)

    def is_system(self, path: str) -> bool:
        folder = path + "/"
        return folder.startswith(_SYSTEM_FOLDERS) and not folder.startswith(self._users_folders)

    @cached_property
    def _users_folders(self) -> tuple[str, ...]:
        """A project in `/opt/app` or `/var/www` is not the system's, and nor is a home folder."""
        projects = [path for path in self.workspace if path.count("/") > 1 and not is_within(path, "/etc")]
        return _as_folders([*projects, *self._homes - {"/"}, *places.TEMP_FOLDERS])

    def is_startup(self, path: str) -> bool:
        """Whether a shell, git or the desktop runs what is in this file."""
        folder = path.lower() + "/"
        in_git = "/.git/hooks/" in folder or "/.git/config/" in folder
        return in_git or posixpath.basename(path) in places.STARTUP_NAMES or folder.startswith(self._startup)

    @cached_property
    def _startup(self) -> tuple[str, ...]:
        return _as_folders(f"{home}/{name}".lower() for home in self._homes for name in places.HOME_STARTUP)


def embedded_paths(arg: Arg) -> list[Arg]:
    """The paths that an argument may hold: itself, or the end of `--file=x`, `-fx`, `@x` or `HEAD:x`."""
    text = arg.text
    if not re.search("^-|[=@:<]", text):
        return [arg]
    tails = {text.partition(mark)[2] for mark in "=@:<"} | {text.rpartition("=")[2].partition(":")[0]}
    if text.startswith("-") and not text.startswith("--"):
        tails.add(text[2:])
    if "://" in text and "file://" not in text:
        return [arg] if text.startswith(("/", ".")) else []
    return [arg, *(Arg(tail, glob=tail if arg.glob else "") for tail in sorted(tails - {"", text}))]
