"""Checking the mapping under `transports.NAME`. No error repeats a value, which may be a token."""

import difflib
from collections.abc import Mapping
from typing import Any, TypeVar
from urllib.parse import urlsplit

import msgspec
from msgspec import Struct
from msgspec.structs import FieldInfo

from transport_plugins.api import TransportError

S = TypeVar("S", bound=Struct)

# Sayso reads these itself.
COMMON_KEYS = ("enabled", "after")


def read_options(name: str, settings: Mapping[str, Any], shape: type[S]) -> S:
    """`settings` as a `shape`. Raises TransportError for a key that is missing, unknown or of a wrong type.

    A number will do for text, and one value or `a,b` for a `tuple[str, ...]`.
    """
    fields = {field.name: field for field in msgspec.structs.fields(shape)}
    for key in settings:
        if key not in (*fields, *COMMON_KEYS):
            meant = difflib.get_close_matches(key, [*fields, *COMMON_KEYS], 1)
            hint = f"Did you mean `{meant[0]}`?" if meant else f"It takes: {', '.join(fields)}."
            raise TransportError(f"`transports.{name}.{key}` is not a setting. {hint}")
    given = {key: value for key, value in settings.items() if key in fields and value not in (None, "", [])}
    if missing := [key for key, field in fields.items() if field.required and key not in given]:
        raise TransportError(f"Set {' and '.join(f'`transports.{name}.{key}`' for key in missing)}.")
    return shape(**{key: _convert(name, fields[key], value) for key, value in given.items()})


def web_address(key: str, url: str) -> str:
    """`url`, once it is known to be one. `key` names its setting."""
    try:
        parts = urlsplit(url)
        if parts.scheme in ("http", "https") and parts.hostname and parts.port != 0 and url.isprintable():
            return url
    except ValueError:
        pass
    raise TransportError(f"`{key}` must be an address that starts with https:// or http://.")


def _convert(name: str, field: FieldInfo, value: object) -> object:
    if field.type is str:
        value = _as_text(value)
    elif field.type == tuple[str, ...]:
        items = value if isinstance(value, list) else [item for item in str(value).split(",") if item.strip()]
        value = [_as_text(item) for item in items]
    try:
        return msgspec.convert(value, field.type, strict=False)
    except msgspec.ValidationError as error:
        raise TransportError(f"`transports.{name}.{field.name}` is wrong: {error}.") from None


def _as_text(value: object) -> object:
    return str(value).strip() if type(value) in (str, int) else value
