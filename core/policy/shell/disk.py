"""What kind of place a path is. One `Disk` serves one decision."""

import posixpath
import re
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property

from core.policy.confinement import listed_path
from core.policy.git_config import included_configs
from core.policy.rules import places
from core.policy.secrets import Secrets, aims_at_secret
from core.policy.shell.calls import Arg
from core.policy.shell.files import MAX_PATH, Files, is_within, normalise
from core.policy.verdicts import PolicyContext

# There is no telling where this link leads for the command, since `self` is Sayso when it looks.
_PROCESS_FOLDER = re.compile(r"/+(?:proc|dev)/.*/cwd(?:/|$)")


def _as_folders(paths: Iterable[str]) -> tuple[str, ...]:
    """For `(path + "/").startswith(...)`, which is `is_within` for many folders at once."""
    return tuple(path.rstrip("/") + "/" for path in paths)


class Disk(Files):
    """Tells the workspace, secrets, the system's files and Sayso's own apart."""

    def __init__(self, context: PolicyContext) -> None:
        super().__init__(context)
        self.sayso_home = next(iter(self._protected), "")
        self._homes = {normalise(self.home), self.resolve(self.home)}
        self.workspace = [self.resolve(folder) for folder in (self.cwd, *self._additional)]
        self._own = list(dict.fromkeys(self._own_paths()))
        # Some file systems ignore case.
        self._own_folders = _as_folders(map(str.lower, self._own))
        self._is_secret: dict[str, bool] = {}
        # The secrets that `reaches_hidden` has let pass.
        self.uncovered_secrets: list[Arg] = []
        sandbox = context.settings.sandbox
        excepted = map(self._as_listed, (*sandbox.readable, *sandbox.writable))
        readable = [self.cwd, *self.workspace, *excepted, *map(self.canonical, context.toolchains)]
        self._temporary = [context.temporary] if context.temporary else []
        readable += self._temporary
        self._secrets = Secrets(self._homes, readable, self.read, self._is_git_include, self._home_links)

    def _home_links(self) -> list[tuple[str, str]]:
        return [(self.canonical(link), self.canonical(target)) for link, target in self.context.home_links()]

    def _as_listed(self, entry: str) -> str:
        """The path that an entry of `sandbox.readable` or `sandbox.writable` means."""
        listed = (path for each in self.context.settings.sandbox.writable for path in self._forms(each))
        return listed_path(self._forms(entry)[0], (self.cwd, *self.workspace, *listed), self.resolve)

    def _forms(self, entry: str) -> list[str]:
        """An entry as it is written, and with all its links followed."""
        return self.paths(Arg(entry), self.workspace[:1])

    def locate(self, text: str, start: str) -> str:
        """Resolve a path as git's files spell it, from a folder."""
        text = self.canonical(text)
        text = self.home + text[1:] if text.startswith("~/") else text
        return self.resolve(normalise(posixpath.join(start, text)))

    def _own_paths(self) -> Iterator[str]:
        usual = (f"{home}/{folder}" for home in self._homes for folder in places.USUAL_OWN_FOLDERS)
        for path in (*self._protected, *usual):
            if any(is_within(folder, path) for folder in (self.workspace[0], *self._homes)):
                # Someone works or lives in Sayso's folder. Their files are not Sayso's.
                yield from (f"{path}/{name}" for name in places.OWN_ENTRIES)
                if path.endswith("/plugins"):
                    yield path
            else:
                yield path

    def is_secret(self, path: str) -> bool:
        """Whether `path` is a secret, a raw device, or one of Sayso's own files, which hold tokens."""
        if path not in self._is_secret:
            is_device = places.is_disk(path) or path == "/dev/mem" or self._is_foreign_share(path)
            self._is_secret[path] = is_device or self._secrets.is_secret(path) or self.is_own(path)
        return self._is_secret[path]

    def _is_git_include(self, path: str) -> bool:
        """Whether git's config includes this file. Most decisions need not read that."""
        return path not in self.workspace and self.exists(path) and path in self._git_includes

    @cached_property
    def _git_includes(self) -> frozenset[str]:
        return included_configs(filter(None, map(self.repository, self.workspace)), self.read, self.locate)

    def is_guarded(self, path: str) -> bool:
        """Whether a confined command needs an exception to use `path`. An `.npmrc` does, to be changed."""
        return self.is_secret(path) or (self._secrets.is_settings(path) and self.in_workspace(path))

    def is_uncovered(self, arg: Arg, folders: Iterable[str]) -> bool:
        """Whether `sandbox.readable` lets the agent read all that `arg` names, as it does in `auto`."""
        if not (self._uncovered and arg.known):
            return False
        paths = set(self.targets(arg, folders))
        listed = {path for path in paths if f"{path}/".startswith(self._uncovered) and not self.is_own(path)}
        return bool(listed) and not any(map(self.exists, paths - listed))

    @cached_property
    def _uncovered(self) -> tuple[str, ...]:
        listed = self.context.settings.sandbox.readable if self.context.mode == "auto" else ()
        return _as_folders(map(self._as_listed, listed))

    def reaches_secret(self, arg: Arg, folders: Iterable[str], *, recursive: bool = False) -> bool:
        """Whether reading `arg` from any of `folders` may show a secret."""
        folders = tuple(folders)
        top, is_deep, _ = arg.glob.partition("/**")
        if is_deep and self.reaches_secret(Arg(top or "/"), folders, recursive=True):
            return True
        paths = self.paths(arg, folders)
        if any(self.is_secret(path) or (recursive and self._holds_secrets(path)) for path in paths):
            return True
        if len(arg.glob) > MAX_PATH or any(map(_PROCESS_FOLDER.match, (arg.text, *paths))):
            return True
        return bool(arg.glob) and any(
            aims_at_secret(posixpath.join(folder, self.canonical(arg.glob))) for folder in folders
        )

    def reaches_hidden(self, arg: Arg, folders: Sequence[str], *, recursive: bool = False) -> bool:
        """Like `reaches_secret`, but a secret that the user has uncovered is only noted."""
        is_secret = self.reaches_secret(arg, folders, recursive=recursive)
        if is_secret and self.is_uncovered(arg, folders):
            self.uncovered_secrets.append(arg)
            return False
        return is_secret

    def named_secret(
        self, args: Iterable[Arg], folders: Sequence[str], *, hidden: bool = False
    ) -> Arg | None:
        """The first argument that names a secret, for a program whose arguments are not understood."""
        reaches = self.reaches_hidden if hidden else self.reaches_secret
        return next((a for a in args for path in embedded_paths(a) if reaches(path, folders)), None)

    def _holds_secrets(self, folder: str) -> bool:
        """Whether searching all of a folder goes through the usual places for secrets."""
        if folder == self.workspace[0] and folder != "/":
            return False
        return any(
            is_within(store.lower(), folder.lower()) for store in (*self._homes, *places.SECRET_STORES)
        )

    def is_own(self, path: str) -> bool:
        return (path.lower() + "/").startswith(self._own_folders)

    def holds_own(self, folder: str) -> bool:
        return any(self._is_within(own, folder) for own in self._own)

    def spells_own(self, text: str) -> bool:
        """Whether code or other free text has one of Sayso's paths in it."""
        text = self.rules.fold(re.sub(r"\\+", "/", text) if self.rules.has_drives else text)
        for own in self._own:
            hidden = (home for home in self._homes if own.startswith((f"{home}/.", f"{home}/AppData/")))
            spellings = [own, self.rules.native(own).replace("\\", "/"), *(own[len(h) + 1 :] for h in hidden)]
            spellings = list(map(self.rules.fold, spellings))
            if any(f"{each}{end}" in text for each in spellings for end in "/'\" "):
                return True
        return False

    def is_critical(self, path: str) -> bool:
        """Whether wiping `path` wipes the system or the home folder."""
        while posixpath.basename(path) in ("*", "**", ".*", ".[!.]*", "?*"):
            path = posixpath.dirname(path)
        if self.rules.has_drives and re.fullmatch(places.WINDOWS_CRITICAL, path):
            return True
        critical = map(self.rules.fold, places.CRITICAL_FOLDERS)
        return self.rules.fold(path).removeprefix("/private") in critical or any(
            self._is_within(home, path) for home in self._homes
        )

    def _is_within(self, path: str, folder: str) -> bool:
        return is_within(self.rules.fold(path), self.rules.fold(folder))

    def in_workspace(self, path: str) -> bool:
        # A Mac's disk may heed case after all, so there a path in another case counts as outside.
        holds = self._is_within if self.rules.has_drives else is_within
        return any(holds(path, folder) for folder in self.workspace)

    def is_scratch(self, path: str) -> bool:
        """Whether `path` is in the workspace or a temporary folder, or keeps nothing that is written."""
        is_temp = any(is_within(path, folder) for folder in places.TEMP_FOLDERS)
        is_home = any(self._is_within(path, home) for home in self._homes)
        is_sessions = any(is_within(path, folder) for folder in self._temporary)
        return (
            self.in_workspace(path) or path in places.NULL_DEVICES or is_sessions or (is_temp and not is_home)
        )

    @cached_property
    def writable(self) -> list[str]:
        """The forms of the folders in `sandbox.writable`."""
        listed = self.context.settings.sandbox.writable
        return [path for folder in listed for path in (self._forms(folder)[0], self._as_listed(folder))]

    def is_writable(self, path: str) -> bool:
        """Whether what a confined command writes to a resolved path reaches the real file."""
        return self.in_workspace(path) or any(is_within(path, folder) for folder in self.writable)

    def is_temporary(self, path: str) -> bool:
        return self.is_scratch(path) and not self.in_workspace(path)

    def is_system(self, path: str) -> bool:
        folder = self.rules.fold(path + "/")
        is_listed = folder.startswith(self._system_folders) or (
            self.rules.has_drives and re.match(places.WINDOWS_SYSTEM, folder) is not None
        )
        return is_listed and not folder.startswith(self._users_folders)

    @cached_property
    def _system_folders(self) -> tuple[str, ...]:
        return _as_folders(map(self.rules.fold, places.SYSTEM_FOLDERS))

    @cached_property
    def _users_folders(self) -> tuple[str, ...]:
        """A project in `/opt/app` or `/var/www` is not the system's, and nor is a home folder."""
        projects = [path for path in self.workspace if path.count("/") > 1 and not is_within(path, "/etc")]
        return _as_folders(map(self.rules.fold, [*projects, *self._homes - {"/"}, *places.TEMP_FOLDERS]))

    def is_startup(self, path: str) -> bool:
        """Whether a shell, git or the desktop runs what is in this file."""
        folder = path.lower() + "/"
        in_git = "/.git/hooks/" in folder or "/.git/config/" in folder
        name = self.rules.fold(posixpath.basename(path))
        return in_git or name in places.STARTUP_NAMES or folder.startswith(self._startup)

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
