"""Where a model's server is, and which API it is asked in."""

from typing import Literal

from core.config.settings import ModelSettings

_OWN_SERVERS = {"openai": "https://api.openai.com", "anthropic": "https://api.anthropic.com"}


def base_url(settings: ModelSettings) -> str:
    """The address that the API's paths go after, such as `https://api.openai.com/v1`."""
    if is_providers_own(settings):
        return f"{_OWN_SERVERS[settings.provider]}/v1"
    given = settings.base_url.rstrip("/")
    return f"{given.removesuffix('/v1')}/v1" if settings.provider == "anthropic" else given


def is_providers_own(settings: ModelSettings) -> bool:
    return settings.base_url.lower().rstrip("/").removesuffix("/v1") in ("", _OWN_SERVERS[settings.provider])


def api_of(settings: ModelSettings) -> Literal["messages", "responses", "chat_completions"]:
    if settings.provider == "anthropic":
        return "messages"
    if settings.api == "auto":
        return "responses" if is_providers_own(settings) else "chat_completions"
    return settings.api
