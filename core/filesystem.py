"""Creates private folders, and replaces a file so that a reader, or a crash, sees the old or the new one."""

import os
import stat
from contextlib import suppress
from pathlib import Path

from core.errors import SaysoError

PRIVATE = 0o600


def make_private_dir(folder: Path) -> Path:
    """Create `folder`, and any missing parent, for this user alone."""
    if not folder.parent.exists():
        make_private_dir(folder.parent)
    folder.mkdir(mode=0o700, exist_ok=True)
    return folder


def write_atomically(path: Path, data: bytes, mode: int | None = PRIVATE) -> None:
    """Replace or create the file at `path`. A symlink stays one. Raises SaysoError.

    With no `mode`, a file keeps its own permissions, and a new one gets the usual ones.
    """
    target = Path(os.path.realpath(path))
    draft = target.with_name(f".sayso-{os.urandom(6).hex()}")
    try:
        exists = target.exists()
        # A rename would go through, but whoever made the file read-only meant it.
        if exists and not os.access(target, os.W_OK):
            raise SaysoError(f"{path} is read-only, so it was left as it is.")
        make_private_dir(target.parent)
        try:
            draft.touch(0o666 if mode is None and not exists else PRIVATE, exist_ok=False)
            with draft.open("wb") as file:
                if mode is not None:
                    draft.chmod(mode)
                elif exists:
                    _copy_permissions(target.stat(), draft)
                file.write(data)
                file.flush()
                os.fsync(file.fileno())
            draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise SaysoError(f"{path} cannot be written ({error.strerror}), so it was left as it is.") from None


def _copy_permissions(source: os.stat_result, draft: Path) -> None:
    with suppress(OSError, AttributeError):  # only root may give a file away, and Windows has no `chown`
        os.chown(draft, source.st_uid, source.st_gid)
    draft.chmod(stat.S_IMODE(source.st_mode))
