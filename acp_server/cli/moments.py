"""Reads a moment in the past from the command line."""

import time
from contextlib import suppress
from datetime import datetime

from core.config.durations import parse_unclamped
from core.errors import SaysoError


def parse_moment(text: str, flag: str) -> float:
    """Seconds since the Unix epoch, from a date or from how long ago it was. Raises SaysoError."""
    with suppress(ValueError, OverflowError):
        return datetime.fromisoformat(text).timestamp()
    with suppress(ValueError, SaysoError):
        return time.time() - parse_unclamped(text)
    raise SaysoError(f"{flag} takes a duration such as 2h or a date such as 2026-01-31, not {text!r}.")
