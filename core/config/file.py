"""The config on disk, followed as it changes."""

import os
import stat
import time
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from core.config import loader
from core.config.errors import ConfigError, quoted
from core.config.settings import Settings
from core.files.text_file import TextFile

MAX_BYTES = 1 << 20
# The coarsest step of a file system's clock. Two saves within one step can have the same times.
_CLOCK_STEP_SECONDS = 2


def read_bytes(path: Path) -> bytes:
    """The file's content, which is nothing if there is no such file. Raises `ConfigError`."""
    try:
        # Opening a pipe would wait for ever.
        if not stat.S_ISREG((status := path.stat()).st_mode):
            raise ConfigError(f"{path} is not a regular file. Move it away, or make it a YAML file.")
        if status.st_size > MAX_BYTES:
            raise ConfigError(f"{path} is over 1 MiB, which is too large for a config.")
        with path.open("rb", buffering=0) as file:
            return file.readall()
    except FileNotFoundError:
        if path.is_symlink():
            raise ConfigError(f"{path} links to a file that is missing. Mend or remove the link.") from None
        return b""
    except OSError as error:
        raise ConfigError(f"{path} cannot be read: {error.strerror}.") from None


def describe_dropped(path: Path, before: Iterable[str], after: Iterable[str]) -> list[str]:
    """A notice if deny rules went away, which a slip in an edit can do without making the file invalid."""
    kept = set(after)
    dropped = [quoted(rule) for rule in before if rule not in kept]
    more = f" and {len(dropped) - 5} more" if len(dropped) > 5 else ""
    return [f"{path} no longer denies {', '.join(dropped[:5])}{more}."] if dropped else []


def _version_of(path: Path) -> tuple[int, ...] | None:
    """What any later save will change. None if the file is missing, or too new for that to be sure."""
    with suppress(OSError):
        status = path.stat()
        if time.time() - max(status.st_mtime, status.st_ctime) > _CLOCK_STEP_SECONDS:
            return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns
    return None


class ConfigFile:
    """Reads the config again when it changes, and keeps the last good settings if it breaks."""

    def __init__(self, path: Path) -> None:
        self.path = path
        # What the last read found: the content, or why there was none.
        self._seen: bytes | str | None = None
        self._version: tuple[int, ...] | None = None
        self._good: Settings | None = None
        self._error = ""
        self._notices: list[str] = []
        self._denied_since_notice: dict[str, None] = {}

    def current(self) -> Settings:
        """The settings in force. Raises `ConfigError` only while there has never been a good config."""
        self._refresh()
        if self._good is None:
            raise ConfigError(self._error)
        return self._good

    def take_notices(self) -> list[str]:
        """What the person should know about the file as it is now. Each change is reported once."""
        self._refresh()
        notices, self._notices = self._notices, []
        denied = self._good.all_deny_rules if self._good else ()
        notices += describe_dropped(self.path, self._denied_since_notice, denied)
        self._denied_since_notice = dict.fromkeys(denied)
        return notices

    def _refresh(self) -> None:
        if (version := _version_of(self.path)) and version == self._version:
            return
        found: bytes | str
        try:
            found, self._version = read_bytes(self.path), version
        except ConfigError as error:
            found, self._version = str(error), None
        if found == self._seen:
            return
        self._seen = found
        if isinstance(found, str):
            self._refuse(found)
            return
        try:
            self._adopt(TextFile.decode(found))
        except ConfigError as error:
            self._refuse(str(error))

    def _adopt(self, file: TextFile) -> None:
        if not file.text.strip() and self._good and self._good.all_deny_rules:
            raise ConfigError(f"{self.path} is empty or gone. To drop the deny list, write `deny: []`.")
        settings, problems = loader.read(file.text, os.environ)
        if errors := [problem.located_in(self.path) for problem in problems if problem.fatal]:
            raise ConfigError("\n".join(errors))
        self._good = settings
        self._denied_since_notice |= dict.fromkeys(self._good.all_deny_rules)
        self._notices = [problem.located_in(self.path) for problem in problems]
        if file.escaped:
            self._notices.append(
                f"{self.path} has bytes that are not UTF-8, and those were read as Latin-1. Save it as UTF-8."
            )

    def _refuse(self, cause: str) -> None:
        self._error = cause
        if self._good:
            self._notices = [f"Kept the last good config because the new one cannot be used: {cause}"]
