"""Which processes are alive. Each holds a file lock, which the system frees however the process ends."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING

from core.filesystem import make_private_dir
from core.store.database import StoreError

if TYPE_CHECKING:
    from filelock import BaseFileLock

_NEW_SECONDS = 60


class Presence:
    """A folder of named locks."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder

    @contextmanager
    def holding(self, name: str) -> Iterator[None]:
        """Be present as `name`, which no other process may use."""
        try:
            make_private_dir(self._folder)
            lock = self._lock(name)
            lock.acquire(timeout=1)  # another process may be probing it
        except OSError as error:
            raise StoreError(f"Cannot lock a file in {self._folder} ({error}). Check that folder.") from error
        try:
            yield
        finally:
            self._discard(lock)

    def is_held(self, name: str) -> bool:
        if not self._file(name).exists():
            return False
        lock = self._lock(name)
        try:
            lock.acquire(blocking=False)
        except TimeoutError:
            return True
        self._discard(lock)
        return False

    def any_held(self, prefix: str) -> bool:
        return any(self.is_held(file.stem) for file in self._folder.glob(f"{prefix}*.lock"))

    def remove_stale(self, prefix: str, now: float) -> None:
        """Remove the files that killed processes left. A new one may be about to be locked, so it stays."""
        for file in self._folder.glob(f"{prefix}*.lock"):
            with suppress(OSError):
                if file.stat().st_mtime < now - _NEW_SECONDS:
                    self.is_held(file.stem)

    def _file(self, name: str) -> Path:
        return self._folder / f"{name}.lock"

    def _lock(self, name: str) -> "BaseFileLock":
        from filelock import FileLock

        return FileLock(self._file(name), mode=0o600, thread_local=False)

    @staticmethod
    def _discard(lock: "BaseFileLock") -> None:
        with suppress(OSError):
            Path(lock.lock_file).unlink()
        lock.release()
