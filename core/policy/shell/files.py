"""Where paths lead: their spellings, their links and what their globs match."""

import posixpath
from collections.abc import Iterable
from fnmatch import fnmatchcase

from core.files.work_trees import is_work_tree
from core.policy.platforms import SHARES
from core.policy.shell.calls import Arg
from core.policy.verdicts import PolicyContext

# No system takes a longer path.
MAX_PATH = 4096
_MAX_NAMES = 20_000


def is_within(path: str, folder: str) -> bool:
    return path == folder or path.startswith(folder.rstrip("/") + "/")


def normalise(path: str) -> str:
    return "/" + posixpath.normpath(path).lstrip("/")


class Files:
    """A cached, read-only view of the file system, through the functions in the `PolicyContext`."""

    def __init__(self, context: PolicyContext) -> None:
        self.context = context
        self._resolved: dict[str, str] = {}
        self._listed: dict[str, list[str]] = {}
        self._names_left = _MAX_NAMES
        self.rules = context.path_rules
        self.cwd = self.rules.canonical(context.cwd)
        self.home = self.canonical(context.user_home)
        self._protected = list(map(self.canonical, context.protected))
        self._additional = list(map(self.canonical, context.additional_dirs))
        self._paths: dict[tuple[str, str, tuple[str, ...]], list[str]] = {}

    @property
    def gave_up(self) -> bool:
        """Whether a glob had more names to match than were looked at."""
        return self._names_left < 0

    def start_over(self) -> None:
        """Let another pass over the same command match as many names as the first."""
        self._names_left = _MAX_NAMES

    def canonical(self, path: str) -> str:
        return self.rules.canonical(path, self.cwd)

    def _is_on_disk(self, path: str) -> bool:
        """Whether to ask the system about a path. To ask about a share, Windows logs in to its server."""
        if not self.rules.has_drives:
            return True
        if path.startswith(SHARES):
            return not self._is_foreign_share(path)
        return self.rules.native(path) != path

    def _is_foreign_share(self, path: str) -> bool:
        if not (self.rules.has_drives and path.startswith(SHARES)):
            return False
        used = (self.cwd, self.home, *self._additional, *self._protected)
        return all(path.lower().split("/")[:3] != each.lower().split("/")[:3] for each in used)

    def resolve(self, path: str) -> str:
        if path not in self._resolved:
            try:
                is_possible = len(path) <= MAX_PATH and self._is_on_disk(path)
                found = self.context.resolve(self.rules.native(path)) if is_possible else normalise(path)
                self._resolved[path] = (
                    normalise(self.canonical(found)) if self.rules.has_drives else self.canonical(found)
                )
            except (OSError, ValueError):
                self._resolved[path] = normalise(path)
        return self._resolved[path]

    def spellings(self, arg: Arg, folders: Iterable[str]) -> list[str]:
        """The absolute paths that an argument may name, with those that it matches if it is a glob."""
        text = self.canonical(arg.text)
        text = self.home + text[1:] if text.partition("/")[0] == "~" else text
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

    def targets(self, arg: Arg, folders: Iterable[str]) -> list[str]:
        """Each spelling with its symlinks followed."""
        return list(map(self.resolve, self.spellings(arg, folders)))

    def entries(self, arg: Arg, folder: str) -> list[str]:
        """Like `paths`, for what removes a symlink itself unless a slash follows its name."""
        places_and_names = map(posixpath.split, self.spellings(arg, [folder]))
        return [normalise(posixpath.join(self.resolve(place), name)) for place, name in places_and_names]

    def matches(self, arg: Arg, folder: str) -> list[str]:
        if not arg.glob or len(arg.glob) > MAX_PATH:
            return []
        glob = self.canonical(arg.glob)
        found = ["/" if glob.startswith("/") else folder]
        for part in glob.replace("/**/", "/").split("/"):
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
                found = (
                    self.context.list_folder(self.rules.native(folder)) if self._is_on_disk(folder) else []
                )
                self._listed[folder] = sorted(found)
            except (OSError, ValueError):
                self._listed[folder] = []
        return self._listed[folder]

    def read(self, path: str) -> str:
        """The text of a small file, such as git's config. Empty if there is none."""
        return self.context.read_file(self.rules.native(path)) if self.exists(path) else ""

    def walk(self, folder: str) -> Iterable[tuple[str, list[str], list[str]]]:
        found = self.context.walk(self.rules.native(folder)) if self.names(folder) else ()
        return ((self.canonical(path), folders, files) for path, folders, files in found)

    def exists(self, path: str) -> bool:
        folder, name = posixpath.split(normalise(path))
        names = self.names(folder)
        return name in names or (self.rules.ignores_case and name.lower() in map(str.lower, names))

    def repository(self, folder: str) -> str | None:
        """The top of the git repository that `folder` is in."""
        while not (self.exists(f"{folder}/.git") and is_work_tree(folder, self.names, self.read)):
            if folder == posixpath.dirname(folder):
                return None
            folder = posixpath.dirname(folder)
        return folder
