"""Reads JSON that another program wrote. A value of the wrong type counts as absent."""

from typing import Any

from acp_server.wire.acp import Json


def at(value: object, *path: str) -> Any:
    for key in path:
        value = value.get(key) if isinstance(value, dict) else None
    return value


def text_at(value: object, *path: str) -> str:
    return found if isinstance(found := at(value, *path), str) else ""


def object_at(value: object, *path: str) -> Json:
    return found if isinstance(found := at(value, *path), dict) else {}


def list_at(value: object, *path: str) -> list[Any]:
    return found if isinstance(found := at(value, *path), list) else []


def merged(base: Any, extra: Any) -> Any:
    """Return `base` with `extra` merged in. Objects are merged, lists are joined, and else `extra` wins."""
    if isinstance(base, dict) and isinstance(extra, dict):
        return base | {key: merged(base.get(key), value) for key, value in extra.items()}
    if isinstance(base, list) and isinstance(extra, list):
        return base + [item for item in extra if item not in base]
    return extra
