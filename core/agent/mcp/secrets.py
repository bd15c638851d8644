"""Keeps what a server was given in confidence out of the chat, and so out of the store and the model."""

import re
from collections.abc import Iterable

from core.config.settings import McpServerSettings
from core.redaction import MARK, redact
from core.text import one_line, visible

_SECRET_NAME = r"(?i)token|key|secret|pass|auth|credential|cookie"
# Hiding a shorter value would garble ordinary text.
_SHORTEST = 6


def without_secrets(text: str, settings: McpServerSettings) -> str:
    """For a tool's result, where a value such as a folder's name is harmless and needed."""
    given = (*settings.env.items(), *settings.headers.items())
    return _hide(text, (value for name, value in given if re.search(_SECRET_NAME, name)))


def explain(error: BaseException, settings: McpServerSettings) -> str:
    """A failure in one line, with nothing that the server was given."""
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    # An address can hold a token in any part after its host.
    rest_of_url = re.sub(r"^\w+://[^/?@]*(?=[/?]|$)|^\w+://", "", settings.url)
    given = (*settings.env.values(), *settings.headers.values(), rest_of_url)
    said = redact(_hide(str(error).strip() or type(error).__name__, given))
    return one_line(visible(said), 600).rstrip(".")


def _hide(text: str, values: Iterable[str]) -> str:
    # "Bearer x" may come back as "x".
    for secret in (part for value in values for part in (value, value.rpartition(" ")[2])):
        if len(secret) >= _SHORTEST:
            text = text.replace(secret, MARK)
    return text
