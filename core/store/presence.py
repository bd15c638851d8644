"""Tells which processes are alive. Each holds a file lock, which the system frees however it ends."""

import os
import re
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path

from core.files.atomic import PRIVATE, make_private_dir
from core.files.reading import names_of
from core.platform import IS_WINDOWS, try_lock
from core.store.database import StoreError

_NEW_SECONDS = 60


class Presence:
    """A folder of named locks."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._held: dict[str, int] = {}

    def try_hold(self, name: str) -> bool:
        """Take the lock `name` until `release`. Returns False if somebody has it. Raises StoreError."""
        try:
            make_private_dir(self._folder)
            descriptor = self._lock(name, os.O_CREAT)
        except OSError as error:
            raise StoreError(f"Cannot lock a file in {self._folder} ({error}). Check that folder.") from error
        if descriptor is not None:
            self._held[name] = descriptor
        return descriptor is not None

    def release(self, name: str) -> None:
        if name in self._held:
            self._unlock(name, self._held.pop(name))

    @contextmanager
    def holding(self, name: str) -> Iterator[None]:
        """Be present under a name that no other process uses."""
        while not self.try_hold(name):
            pass  # another process is looking at the new file, which takes it a few system calls
        try:
            yield
        finally:
            self.release(name)

    def serving(self, port: int) -> AbstractContextManager[None]:
        """Mark a port of this machine as Sayso's own, which no confined command may reach."""
        return self.holding(process_name(f"port-{port}-"))

    def is_served(self, port: int) -> bool:
        return self.any_held(f"port-{port}-")

    def renew(self, prefix: str = "") -> None:
        """Take again each lock with that prefix whose file has been deleted, as by a tool that cleans up."""
        for name, descriptor in list(self._held.items()):
            if name.startswith(prefix) and not self._is_current(name, descriptor):
                with suppress(StoreError):
                    if self.try_hold(name):
                        os.close(descriptor)

    def is_held(self, name: str) -> bool:
        try:
            descriptor = self._lock(name)
        except FileNotFoundError:
            return _names_living_process(name)
        except OSError:
            return False
        if descriptor is not None:
            self._unlock(name, descriptor)
        return descriptor is None

    def any_held(self, prefix: str) -> bool:
        return any(self.is_held(file.stem) for file in self._files(prefix, ".lock"))

    def lease(self, name: str, until: float) -> None:
        """Count as present until that time, even if this process ends. It replaces an earlier lease."""
        with suppress(OSError):  # the locks report a folder that cannot be used
            (file := make_private_dir(self._folder) / f"{name}.lease").touch(PRIVATE)
            os.utime(file, (until, until))

    def any_leased(self, prefix: str, now: float) -> bool:
        """Whether a lease with that prefix still runs. Those that are long over are removed."""
        for file in self._files(prefix, ".lease"):
            with suppress(OSError):
                if (until := file.stat().st_mtime) > now:
                    return True
                if until < now - _NEW_SECONDS:
                    file.unlink()
        return False

    def remove_stale(self, prefix: str, now: float) -> None:
        """Remove the files that killed processes left. A new one may be about to be locked, so it stays."""
        for file in self._files(prefix, ".lock"):
            with suppress(OSError):
                if file.stat().st_mtime < now - _NEW_SECONDS:
                    self.is_held(file.stem)

    def _files(self, prefix: str, suffix: str) -> list[Path]:
        """A glob would compile a pattern for each prefix, while a prompt waits to go out."""
        names = (name for name in names_of(self._folder) if name.startswith(prefix) and name.endswith(suffix))
        return [self._folder / name for name in names]

    def _file(self, name: str) -> Path:
        return self._folder / f"{name}.lock"

    def _lock(self, name: str, flags: int = 0) -> int | None:
        descriptor = os.open(self._file(name), os.O_RDWR | flags, PRIVATE)
        # Whoever had it last may have deleted the file since it was opened.
        if try_lock(descriptor) and self._is_current(name, descriptor):
            return descriptor
        os.close(descriptor)
        return None

    def _unlock(self, name: str, descriptor: int) -> None:
        if self._is_current(name, descriptor):
            with suppress(OSError):
                self._file(name).unlink()
        os.close(descriptor)
        if IS_WINDOWS:  # which deletes no file that anyone has open
            with suppress(OSError):
                self._file(name).unlink()

    def _is_current(self, name: str, descriptor: int) -> bool:
        with suppress(OSError):
            return os.path.samestat(os.fstat(descriptor), self._file(name).stat())
        return False


def process_name(prefix: str) -> str:
    """A new name that also says which process has it, and since when, for while its file is missing."""
    return f"{prefix}{os.urandom(6).hex()}-{os.getpid()}-{int(time.time()) + 1}"


def _names_living_process(name: str) -> bool:
    if not (named := re.search(r"-(\d+)-(\d+)$", name)):
        return False
    import psutil

    with suppress(psutil.Error):
        process = psutil.Process(int(named[1]))
        return process.create_time() <= int(named[2]) and process.status() != psutil.STATUS_ZOMBIE
    return False
