"""Asks a server which models it has, and how many tokens it lets each hold."""

from contextlib import suppress
from typing import Any

import httpx2

from core.config.settings import ModelSettings
from core.errors import SaysoError
from core.http import http_client
from core.models.addresses import base_url
from core.models.connection import auth_headers

_TIMEOUT_SECONDS = 5
# What vLLM, OpenRouter, Anthropic, Groq and Mistral call it in their lists of models.
_WINDOW_FIELDS = (
    "max_model_len",
    "context_length",
    "max_input_tokens",
    "context_window",
    "max_context_length",
)


async def list_models(settings: ModelSettings) -> list[str]:
    """The names of the server's models. Empty if it does not say."""
    listed = await _get(settings, f"{base_url(settings)}/models")
    return [str(model["id"]) for model in _objects(listed, "data") if "id" in model]


async def find_window(settings: ModelSettings) -> int | None:
    """The tokens that the server really gives the model. A local server tells only once that is loaded."""
    base = base_url(settings)
    for model in _named(await _get(settings, f"{base}/models"), "data", settings.name):
        if window := _first_number(model, *_WINDOW_FIELDS):
            return window
    root = base.removesuffix("/v1")
    for model in _named(await _get(settings, f"{root}/api/ps"), "models", settings.name):  # Ollama
        return _first_number(model, "context_length")
    for model in _named(await _get(settings, f"{root}/api/v0/models"), "data", settings.name):  # LM Studio
        return _first_number(model, "loaded_context_length")
    generation = (await _get(settings, f"{root}/props")).get("default_generation_settings")  # llama.cpp
    return _first_number(generation, "n_ctx") if isinstance(generation, dict) else None


async def _get(settings: ModelSettings, url: str) -> dict[str, Any]:
    with suppress(httpx2.HTTPError, httpx2.InvalidURL, SaysoError, ValueError):
        async with http_client(url, timeout=_TIMEOUT_SECONDS, headers=auth_headers(settings)) as client:
            if isinstance(body := (await client.get(url)).raise_for_status().json(), dict):
                return body
    return {}


def _objects(body: dict[str, Any], key: str) -> list[dict[str, Any]]:
    found = body.get(key)
    return [each for each in found if isinstance(each, dict)] if isinstance(found, list) else []


def _named(body: dict[str, Any], key: str, name: str) -> list[dict[str, Any]]:
    names = (name, f"{name}:latest")
    return [model for model in _objects(body, key) if (model.get("id") or model.get("name")) in names]


def _first_number(fields: dict[str, Any], *names: str) -> int | None:
    return next((value for name in names if isinstance(value := fields.get(name), int) and value > 0), None)
