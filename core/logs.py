"""The log file. Editors rarely show stderr, and some never read it."""

import logging
import os
import sys
from contextlib import suppress
from io import TextIOWrapper
from pathlib import Path

from core.config.home import Home
from core.files.atomic import make_private_dir
from core.text.redaction import redact

_ROTATE_AT_BYTES = 5_000_000


def log_to_file(home: Home) -> None:
    """Warnings and errors, or whatever `SAYSO_LOG` names, such as `info`."""
    handler = _PrivateLog(home.logs_dir / "sayso.log", encoding="utf-8", errors="replace", delay=True)
    handler.setFormatter(logging.Formatter("%(asctime)s %(process)d %(levelname)s %(name)s: %(message)s"))
    logging.basicConfig(handlers=[handler], level=logging.WARNING, force=True)
    # Libraries stay at warnings: below that they log addresses, which can hold tokens.
    level = logging.getLevelNamesMapping().get(os.environ.get("SAYSO_LOG", "").upper(), logging.WARNING)
    for package in ("core", "transport_plugins", "acp_server"):
        logging.getLogger(package).setLevel(level)
    ignore_broken_pipes()


def ignore_broken_pipes() -> None:
    """Keep asyncio from logging a write that just missed a child's end. The writer hears of it anyway.

    Early Python 3.11 logs it with a traceback, as an exception that was never retrieved.
    """
    logging.getLogger("asyncio").addFilter(_is_no_broken_pipe)


def _is_no_broken_pipe(record: logging.LogRecord) -> bool:
    return not (record.exc_info and record.exc_info[0] is BrokenPipeError and record.msg.startswith("Future"))


class _PrivateLog(logging.FileHandler):
    """A file that only the user can read, with no secrets in it."""

    def format(self, record: logging.LogRecord) -> str:
        return redact(super().format(record))

    def emit(self, record: logging.LogRecord) -> None:
        with suppress(OSError):  # a log that cannot be opened must not stop the work
            super().emit(record)

    def handleError(self, record: logging.LogRecord) -> None:  # noqa: N802
        """Ignore a full disk. The base class would print a traceback, and the message with its secrets."""
        if not isinstance(sys.exception(), OSError):
            super().handleError(record)

    def _open(self) -> TextIOWrapper:
        path = Path(self.baseFilename)
        make_private_dir(path.parent)
        if path.exists() and path.stat().st_size > _ROTATE_AT_BYTES:
            path.replace(path.with_suffix(".old.log"))
        path.touch(0o600)
        return super()._open()
