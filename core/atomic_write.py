"""Replacing a file so that a reader, or a crash, sees the old one or the new one and nothing between."""

import os
import tempfile
from pathlib import Path

from core.config.home import make_private_dir
from core.errors import SaysoError

PRIVATE = 0o600


def write_atomically(path: Path, data: bytes, mode: int = PRIVATE) -> None:
    """A symlink stays one: the file behind it is replaced. Raises `SaysoError`."""
    target = Path(os.path.realpath(path))
    try:
        # A rename would go through, but whoever made the file read-only meant it.
        if target.exists() and not os.access(target, os.W_OK):
            raise SaysoError(f"{path} is read-only, so it was left as it is.")
        make_private_dir(target.parent)
        descriptor, name = tempfile.mkstemp(dir=target.parent, prefix=f".{target.name}.")
        draft = Path(name)
        try:
            with os.fdopen(descriptor, "wb") as file:
                file.write(data)
                file.flush()
                os.fsync(descriptor)
            draft.chmod(mode)
            draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise SaysoError(f"{path} cannot be written ({error.strerror}), so it was left as it is.") from None
