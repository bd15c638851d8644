"""The value in force for a key, as text."""

import json
import os
from typing import Any

import yaml

from core.config import schema
from core.config.errors import ConfigError
from core.config.schema import Shape
from core.config.settings import ProjectSettings, Settings, TransportSettings

_ON_BY_DEFAULT = {"editor": TransportSettings(), "inbox": TransportSettings()}


def show(settings: Settings, dotted: str = "") -> str:
    """A single value bare, a list as JSON, a section as YAML. Only a single value shows its secret."""
    key = schema.split(dotted) if dotted else ()
    schema.require(key)
    value = _data(settings, schema.root())
    value["transports"] = _data(_ON_BY_DEFAULT | settings.transports, schema.require(("transports",)))
    # The reviewer uses the agent's model unless it has its own.
    if key[:2] == ("reviewer", "model") and settings.reviewer.model is None:
        value["reviewer"]["model"] = value["model"]
    for name in key:
        if not isinstance(value, dict) or name not in value:
            problem = settings.transport(key[1]).problem if key[0] == "transports" else ""
            raise ConfigError(problem or f"{dotted} is not set.")
        value = value[name]
    if isinstance(value, dict):
        secrets = {os.environ[name]: name for name in settings.secret_variables if os.environ.get(name)}
        return yaml.safe_dump(_masked(value, secrets), sort_keys=False, allow_unicode=True).rstrip("\n")
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def _data(value: Any, shape: Shape) -> Any:
    if isinstance(value, ProjectSettings):
        # Only what it sets: the rest comes from the global settings.
        own: dict[str, Any] = {"command_allowlist": list(value.command_allowlist)}
        for section, name in value.given:
            field = shape.fields[section].fields[name]
            own.setdefault(section, {})[name] = _data(getattr(getattr(value, section), name), field)
        return own
    if shape.kind == "section" and value is not None:
        fields = {name: _data(getattr(value, name), field) for name, field in shape.fields.items()}
        return value.options | fields if shape.other else fields
    if shape.other:
        return {name: _data(item, shape.other) for name, item in value.items()}
    if isinstance(value, tuple):
        return list(value)
    return int(value) if isinstance(value, float) and value.is_integer() else value


def _masked(value: Any, secrets: dict[str, str]) -> Any:
    if isinstance(value, dict):
        return {name: _masked(item, secrets) for name, item in value.items()}
    if isinstance(value, list):
        return [_masked(item, secrets) for item in value]
    for secret, name in secrets.items():
        # A short value turns up inside other words by chance.
        if isinstance(value, str) and (value == secret or len(secret) >= 8):
            value = value.replace(secret, f"${{{name}}}")
    return value
