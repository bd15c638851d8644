"""Lists the paths to hide, so that what is readable among them stays as it is."""

import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import Literal

from core.errors import SaysoError
from core.files.no_follow import read_bytes
from core.files.reading import read_small_file
from core.policy.credentials import has_git_credentials, without_credentials
from core.policy.secrets import Secrets, has_secret_name, is_git_config
from core.policy.toolchains import is_general
from core.sandbox.paths import folders_above, is_within

_SETTINGS_BYTES = 1 << 20


class Hiding:
    """Collects what one command must not see. Its calls block."""

    def __init__(self, secrets: Secrets, home: str, needed: Sequence[str]) -> None:
        """No link in the home folder hides any of the `needed` folders, such as the workspace."""
        self._secrets = secrets
        self.home = home
        self._needed = needed
        self.paths: list[str] = []
        # What each settings file reads as, which is its text without credentials.
        self.settings: dict[str, bytes] = {}
        # An entry that appears later is private if its folder and first letters are here.
        self.private_prefixes = [f"{home}/."]
        # The entries of each of those folders, by its resolved path, and the paths of the readable ones.
        self.listed: dict[str, list[os.DirEntry[str]]] = {}
        self.readable: set[str] = set()

    def add_named(self, path: str) -> None:
        """Add a path that a scan has found by its name."""
        real = os.path.realpath(path)
        if self._secrets.is_settings(real) or is_git_config(real):
            self._add_settings(real)
        elif not real.endswith(".pem") or self._secrets.is_secret(real):
            self.paths.append(real)

    def add_included(self, path: str) -> None:
        """Take the credentials out of a file that git's config includes, unless it is wholly hidden."""
        is_hidden = self._secrets.is_private(path) or has_secret_name(path) or is_within(path, self.paths)
        if not is_hidden and has_git_credentials(read_small_file(path)):
            self._add_settings(path)

    def add_private(self, folder: str) -> None:
        """Add the private entries of the home folder, or of a folder in it such as `.config`."""
        resolved, entries = os.path.realpath(folder), _entries(folder)
        if resolved == folder or self._is_only_private(resolved):
            self.listed[resolved] = entries
        for entry in entries:
            path = entry.path
            kind = _kind_of(self._secrets, path)
            if kind in ("settings", "named", "plain"):
                self.readable.add(path)
                if kind == "settings":
                    self._add_settings(os.path.realpath(path))
                elif kind == "named":
                    self.add_named(path)
            elif kind == "partly private" and entry.is_dir():
                self.private_prefixes.append(f"{os.path.realpath(path)}/")
                self.add_private(path)
            elif not entry.is_symlink() and resolved == folder:
                self.paths.append(path)
            elif self._is_only_private(real := os.path.realpath(path)):
                self.paths.append(real)

    def _is_only_private(self, target: str) -> bool:
        """Whether to hide where a private entry leads."""
        return not (is_general(target, self.home) or is_within(target, self._needed))

    def _add_settings(self, path: str) -> None:
        with suppress(SaysoError, OSError):
            data = read_bytes(Path(path), _SETTINGS_BYTES) or b""
            self.settings[path] = _without_credentials(data)
            if self.settings[path] == data:
                return
        self.paths.append(path)


@lru_cache(maxsize=64)
def _without_credentials(data: bytes) -> bytes:
    return without_credentials(data.decode(errors="surrogateescape")).encode(errors="surrogateescape")


@lru_cache(maxsize=4096)
def _kind_of(
    secrets: Secrets, path: str
) -> Literal["settings", "named", "plain", "partly private", "private"]:
    """What an entry in the home folder is, as far as its path tells."""
    if secrets.is_settings(path):
        return "settings"
    if not secrets.is_private(path):
        return "named" if has_secret_name(path) else "plain"
    return "partly private" if secrets.leads_to_readable(path) else "private"


def around(hidden: Iterable[str], readable: Sequence[str]) -> Iterator[str]:
    """What is left of `hidden` without `readable`. A folder with a readable path becomes its entries."""
    prefixes = tuple(f"{path.rstrip('/')}/" for path in readable)
    above = folders_above(readable)
    for path in hidden:
        if f"{path}/".startswith(prefixes):
            continue
        if path in above and (entries := _entries(path)):
            yield from around((entry.path for entry in entries if not entry.is_symlink()), readable)
        else:
            yield path


def _entries(folder: str) -> list[os.DirEntry[str]]:
    try:
        return list(os.scandir(folder))
    except (FileNotFoundError, NotADirectoryError):
        return []
    except OSError as error:
        raise SaysoError(f"{folder} cannot be searched for secrets ({error.strerror})") from error
