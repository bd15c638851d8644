"""Server-sent events from a model server, with every failure put into plain words."""

import os
import ssl
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from http import HTTPStatus

import httpx2
import msgspec

from core.config.settings import ModelSettings
from core.config.wording import format_duration
from core.models.messages import ModelError
from core.policy.redaction import redact
from core.text import one_line

_CONNECT_SECONDS = 15
_EVENT_BYTES = 32 * 2**20
_ERROR_BYTES = 4096
_FIXES = {
    HTTPStatus.UNAUTHORIZED: " Check the key in the variable that `model.api_key_env` names.",
    HTTPStatus.FORBIDDEN: " Check the key in the variable that `model.api_key_env` names.",
    HTTPStatus.NOT_FOUND: " Check `model.name` and `model.base_url`, which usually ends in /v1.",
}


def api_key(settings: ModelSettings, usual_variable: str) -> str:
    """The provider's usual variable is for its own server only, so that its key goes nowhere else."""
    variable = settings.api_key_env or ("" if settings.base_url else usual_variable)
    key = os.environ.get(variable, "").strip()
    if not (key.isascii() and key.isprintable()):
        raise ModelError(f"The key in ${variable} holds characters that no key has. Set it again.")
    return key


class Http:
    def __init__(self) -> None:
        self._clients: dict[bool, httpx2.AsyncClient] = {}

    async def aclose(self) -> None:
        for client in self._clients.values():
            await client.aclose()

    @asynccontextmanager
    async def events(
        self, url: str, headers: Mapping[str, str], body: object, stall_timeout: float
    ) -> AsyncIterator[httpx2.EventSource]:
        try:
            async with self._client(url).stream(
                "POST",
                url,
                headers={"content-type": "application/json", "accept": "text/event-stream", **headers},
                content=msgspec.json.encode(body),
                timeout=httpx2.Timeout(stall_timeout, connect=min(stall_timeout, _CONNECT_SECONDS)),
            ) as response:
                if not response.is_success:
                    raise await _refusal(response)
                yield httpx2.EventSource(response, max_event_size=_EVENT_BYTES)
        except (
            httpx2.ConnectError,
            httpx2.ConnectTimeout,
            httpx2.UnsupportedProtocol,
            httpx2.InvalidURL,
        ) as error:
            fix = "Check that it is running, and `model.base_url`."
            raise ModelError(redact(f"Cannot reach the model server at {url} ({error}). {fix}")) from error
        except httpx2.TimeoutException as error:
            silence = f"The model server sent nothing for {format_duration(stall_timeout)}."
            raise ModelError(f"{silence} If it is only slow, raise `model.stall_timeout`.") from error
        except httpx2.HTTPError as error:
            raise ModelError(redact(f"The model server's reply broke off ({error}). Try again.")) from error

    def _client(self, url: str) -> httpx2.AsyncClient:
        secure = not url.startswith("http://")
        if secure not in self._clients:
            # Certificates are slow to load, and a plain address needs none. This context trusts nobody.
            verify = True if secure else ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
            self._clients[secure] = httpx2.AsyncClient(
                verify=verify, limits=httpx2.Limits(max_connections=None)
            )
        return self._clients[secure]


async def _refusal(response: httpx2.Response) -> ModelError:
    body = await anext(response.aiter_bytes(_ERROR_BYTES), b"")
    try:
        said = error_text(msgspec.json.decode(body))
    except (msgspec.DecodeError, UnicodeDecodeError):
        said = body.decode(errors="replace")
    fix = next((fix for status, fix in _FIXES.items() if status == response.status_code), "")
    said = one_line(redact(said.strip()), 400).rstrip(".")
    return ModelError(
        f"The model server answered {response.status_code}: {said or response.reason_phrase}.{fix}"
    )


def error_text(error: object) -> str:
    """The message inside whichever shape of error a server uses."""
    if isinstance(error, dict):
        inner = error.get("error") or error.get("message") or error.get("detail")
        return error_text(inner) if inner else str(error)
    return str(error)
