"""Finds the user's toolchains in the home folder, from the `PATH` and other variables."""

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

from core.config.home import Home
from core.files.reading import read_small_file
from core.files.work_trees import work_tree_of
from core.policy.confinement import listed_path
from core.policy.credentials import is_public_pem
from core.policy.git_config import included_configs
from core.policy.rules.home import MOVED_BY, PUBLIC_FOLDERS, READABLE, TOOLCHAIN_PARTS, TOOLCHAIN_VARIABLES
from core.policy.secrets import Secrets

_Paths = tuple[str, ...]

_CERTIFICATES = r"(?i)cert|ca_?(?:bundle|info|file)"
# One object for one question, so that its answers can be remembered.
_secrets = lru_cache(maxsize=16)(Secrets)


def local_secrets(workspace: Sequence[str], excepted: Sequence[str] = ()) -> Secrets:
    """What is secret on this machine for a session in `workspace`. `excepted` paths count as not private."""
    includes = included_configs(map(str, filter(None, map(work_tree_of, workspace))))
    return Secrets(
        *_homes_and_readable(workspace, excepted), is_git_include=includes.__contains__, find_links=home_links
    )


def private_paths(workspace: Sequence[str], excepted: Sequence[str]) -> Secrets:
    """Like `local_secrets`, but quicker, since it knows neither the home's links nor git's included files."""
    return _secrets(*_homes_and_readable(workspace, excepted))


def _homes_and_readable(workspace: Sequence[str], excepted: Sequence[str]) -> tuple[_Paths, _Paths]:
    home = Path.home()
    listed = [os.path.normpath(Path(workspace[0], each)) for each in excepted]
    meant = (listed_path(each, (*workspace, *listed), os.path.realpath) for each in listed)
    readable = (*map(os.path.realpath, workspace), *meant, *find_toolchains(workspace))
    return (str(home), os.path.realpath(home)), readable


def home_links() -> Iterator[tuple[str, str]]:
    """Each link among the home folder's private entries, with where it leads, as into a dotfiles folder."""
    home = str(Path.home())
    secrets, folders, real_home = _secrets((home,)), [home], os.path.realpath(home)
    for folder in folders:
        with suppress(OSError), os.scandir(folder) as entries:
            for entry in entries:
                is_link, has_parts = entry.is_symlink(), secrets.leads_to_readable(entry.path)
                if (is_link or has_parts) and secrets.is_private(entry.path):
                    folders += [entry.path] if has_parts else []
                    if is_link and not is_general(target := os.path.realpath(entry), real_home):
                        yield entry.path, target


def is_general(target: str, home: str) -> bool:
    """Whether a link leads to what is there for other uses too, so that it makes nothing private."""
    path = Path(target)
    is_top = path.parent == path.parent.parent
    return is_top or Path(home).is_relative_to(path) or any(map(path.is_relative_to, PUBLIC_FOLDERS))


def has_private_parts(folder: Path) -> bool:
    """Whether a folder is or holds something private, as the home and a folder of dotfiles do."""
    home, linked = Path.home().resolve(), (Path(target) for _, target in home_links())
    if home.is_relative_to(folder) or _secrets((str(home),)).is_private(str(folder)):
        return True
    return any(each.is_relative_to(folder) or folder.is_relative_to(each) for each in linked)


def readable_mark(checkout: Path) -> Path:
    """The file, out of a job's reach, which says that all of its checkout may be read."""
    return checkout.with_name(f"{checkout.name}.readable")


def find_toolchains(workspace: Sequence[str]) -> tuple[str, ...]:
    """The resolved paths that are readable though they would be private: toolchains, and a job's checkout."""
    return _find(Path.home(), tuple(workspace), frozenset(os.environ.items()))


@lru_cache(maxsize=16)
def _find(home: Path, workspace: tuple[str, ...], environment: frozenset[tuple[str, str]]) -> tuple[str, ...]:
    finder = _Finder(home, workspace)
    jobs = Home.find().checkouts_dir
    checkouts = (each for folder in workspace for each in Path(folder).parents if each.parent.parent == jobs)
    found = {each for each in checkouts if os.path.lexists(readable_mark(each))}
    for name, value in environment:
        with suppress(OSError, RuntimeError):  # a folder that cannot be listed, or a loop of links
            found.update(finder.named_by(name, value))
    return tuple(sorted(map(str, found)))


class _Finder:
    """Works out what each variable makes readable. That is never a login, a config root or the home."""

    def __init__(self, home: Path, workspace: Sequence[str]) -> None:
        self._home = home.resolve()
        self._secrets = Secrets([str(self._home)])
        folders = {form for folder in workspace for form in (Path(folder), Path(folder).resolve())}
        self._workspace = [folder for folder in folders if not self._home.is_relative_to(folder.resolve())]

    def named_by(self, name: str, value: str) -> Iterator[Path]:
        if name == "PATH":
            for folder in self._paths(value):
                yield from self._behind(folder)
        elif name in TOOLCHAIN_VARIABLES:
            for folder in self._paths(value):
                yield from self._toolchain(folder)
        elif usual := MOVED_BY.get(name):
            entries = [each.removeprefix(f"{usual}/") for each in READABLE if each.startswith(f"{usual}/")]
            yield from (folder / entry for folder in self._paths(value) for entry in entries)
        elif re.search(_CERTIFICATES, name):
            for path in self._paths(value):
                files = path.iterdir() if path.is_dir() else [path]
                yield from (file for file in files if is_public_pem(read_small_file(str(file))))

    def _paths(self, value: str) -> Iterator[Path]:
        """The paths in the home folder. One in the workspace is left out, as a command can make it a link."""
        for path in map(Path, value.split(os.pathsep)):
            if path.is_absolute() and not any(map(path.is_relative_to, self._workspace)):
                real = path.resolve()
                if real.is_relative_to(self._home) and os.access(real, os.R_OK):
                    yield real

    def _behind(self, folder: Path) -> Iterator[Path]:
        """A folder of the PATH with its toolchain, and those of the programs that its links lead to."""
        yield from self._toolchain(folder.parent if folder.name in TOOLCHAIN_PARTS else folder)
        for link in filter(Path.is_symlink, folder.iterdir() if folder.is_dir() else ()):
            if _is_program(program := link.resolve()) and self._secrets.is_private(str(program)):
                yield program
                above = (each.parent for each in program.parents if each.name in TOOLCHAIN_PARTS)
                yield from self._toolchain(next(above, program.parent))

    def _toolchain(self, folder: Path) -> Iterator[Path]:
        """All of a folder such as `~/.tool/v/1.2`, but only parts of `~/.tool`, which may hold a login."""
        secrets = self._secrets
        if not (folder.is_dir() and secrets.is_private(str(folder))):
            return
        is_shared = secrets.leads_to_readable(str(folder))
        if not (is_shared or secrets.leads_to_readable(str(folder.parent))):
            yield folder
            return
        for part in folder.iterdir():
            is_part = part.name in TOOLCHAIN_PARTS or (re.search(r"\d\.\d", part.name) and part.is_dir())
            if (is_part or _is_program(part)) and not secrets.leads_to_readable(str(part)):
                yield part


def _is_program(path: Path) -> bool:
    """Windows, and some mounted disks, call every file executable."""
    is_data = path.suffix in (".json", ".toml", ".yaml", ".yml", ".db") or path.name.startswith(".")
    return not is_data and path.is_file() and os.access(path, os.X_OK)
