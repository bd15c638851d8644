"""Keeping a transport's tokens out of whatever its process says."""

import os
import re
from collections.abc import Callable, Iterator
from functools import partial
from urllib.parse import quote

from core.config.settings import Settings
from core.redaction import MARK

_SECRET_KEY = re.compile("token|secret|pass|key|auth|topic|credential", re.IGNORECASE)
# Anything shorter would also be found in ordinary words.
_SHORTEST = 6


def concealer(settings: Settings, name: str) -> Callable[[str], str]:
    """Hides each value that came from the environment, or whose key says that it is secret."""
    secrets = {os.environ.get(variable, "").strip() for variable in settings.secret_variables}
    secrets.update(_secret_values(settings.transport(name).options))
    forms = {form for secret in secrets if len(secret) >= _SHORTEST for form in _spellings(secret)}
    if not forms:
        return str
    return partial(re.compile("|".join(map(re.escape, sorted(forms, key=len, reverse=True)))).sub, MARK)


def _spellings(secret: str) -> tuple[str, ...]:
    return secret, repr(secret)[1:-1], quote(secret, safe="", errors="replace")


def _secret_values(value: object, is_secret: bool = False) -> Iterator[str]:
    if isinstance(value, dict):
        for key, inner in value.items():
            yield from _secret_values(inner, is_secret or bool(_SECRET_KEY.search(key)))
    elif isinstance(value, list):
        for inner in value:
            yield from _secret_values(inner, is_secret)
    elif is_secret:
        yield str(value).strip()
