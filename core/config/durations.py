"""Reading a length of time the way people write it."""

import math
import re

from core import platform
from core.config.errors import ConfigError, quoted

# Waits on Windows are counted in 32-bit milliseconds.
LONGEST = platform.LONGEST_WAIT_SECONDS

_UNITS = {
    name: seconds
    for seconds, names in (
        (0.001, "ms msec msecs millisecond milliseconds"),
        (1, "s sec secs second seconds"),
        (60, "m min mins minute minutes"),
        (3600, "h hr hrs hour hours"),
        (86400, "d day days"),
        (7 * 86400, "w wk wks week weeks"),
        (365 * 86400, "y yr yrs year years"),
    )
    for name in names.split()
}
_NO_LIMIT = {"off", "false", "no", "none", "never", "forever", "disabled", "unlimited"}
_NO_LIMIT |= {".inf", "inf", "infinite", "infinity"}

_NUMBER = r"(?:[0-9]++(?>_[0-9]++)*+(?:\.[0-9]*+)?|\.[0-9]++)(?:e[+-]?[0-9]++)?"
_PART = rf"({_NUMBER})\s*([a-z]++)(?:[\s,]*+(?:and\s+)?(?=[0-9.]))?"
_CLOCK = r"[0-9]+(?::[0-5][0-9]){1,2}"


def parse_duration(value: object) -> float:
    """Seconds, at most `LONGEST`, from `300`, `"0300"`, `"5 Minutes"`, `"1h30m"` or `"1:30:00"`.

    Raises `ConfigError` for anything else, and for whatever would mean "no deadline".
    """
    return min(parse_unclamped(value), LONGEST)


def parse_unclamped(value: object, *, allow_zero: bool = False) -> float:
    """Like `parse_duration`, but of any length. A delay, unlike a deadline, may be zero."""
    text = str(value).strip().lower()
    magnitude = text[1:] if text.startswith(("+", "-")) else text
    seconds = 0.0 if magnitude in _NO_LIMIT and not allow_zero else _seconds(magnitude)
    if seconds is None or math.isnan(seconds):
        raise ConfigError(
            f"{quoted(value)} is not a duration. Write seconds (`300`), or `5m`, `90 seconds`, `1h30m`."
        )
    if allow_zero and text.startswith("-"):
        raise ConfigError(f"{quoted(value)} is negative. Write `0` for no delay.")
    if not allow_zero and (seconds == 0 or text.startswith("-")):
        raise ConfigError(
            f"{quoted(value)} is not allowed, because every wait must end. "
            "To wait longer, raise the timeout instead, such as `24h`."
        )
    return seconds


def _seconds(text: str) -> float | None:
    if re.fullmatch(_NUMBER, text):
        return float(text)
    if re.fullmatch(_CLOCK, text):
        return sum(float(part) * 60.0**place for place, part in enumerate(reversed(text.split(":"))))
    if not re.fullmatch(f"(?:{_PART})+", text):
        return None
    parts = re.findall(_PART, text)
    if any(unit not in _UNITS for _, unit in parts):
        return None
    # Rounded, or 1.1h would be 3960.0000000000005 seconds and never read as whole minutes.
    return round(sum(float(amount) * _UNITS[unit] for amount, unit in parts), 9)
