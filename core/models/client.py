"""Posts requests to model servers, and keeps the connections open."""

import os
from collections import defaultdict

import httpx2
import msgspec

from core.config.settings import ModelSettings
from core.config.variables import key_variable
from core.http import PROXY_ADVICE, http_client, proxy_for
from core.models.addresses import is_providers_own
from core.models.failures import refusal
from core.models.messages import Listener, ModelError, Reply, TransientError
from core.models.stream import Draft, ReplyReader
from core.redaction import redact
from core.time_format import format_duration

_CONNECT_SECONDS = 15
_ERROR_BYTES = 4096
_UNREACHABLE = (
    httpx2.ConnectError,
    httpx2.ConnectTimeout,
    httpx2.UnsupportedProtocol,
    httpx2.InvalidURL,
    httpx2.ProxyError,
)


def _api_key(settings: ModelSettings) -> str:
    """The key to send. The provider's usual variable is for its own server, so that it goes nowhere else."""
    variable = key_variable(settings) if settings.api_key_env or is_providers_own(settings) else ""
    key = os.environ.get(variable, "").strip()
    if not (key.isascii() and key.isprintable()):
        raise ModelError(f"The key in ${variable} holds characters that no key has. Set it again.")
    return key


def auth_headers(settings: ModelSettings) -> dict[str, str]:
    key = _api_key(settings)
    if settings.provider == "anthropic":
        return {"anthropic-version": "2023-06-01"} | ({"x-api-key": key} if key else {})
    return {"authorization": f"Bearer {key}"} if key else {}


class ModelClient:
    """The HTTP clients of one process, and what it has learned of each server."""

    def __init__(self) -> None:
        # By address and model: the optional parts of a request that it has refused.
        self.refused_parts: defaultdict[tuple[str, str], set[str]] = defaultdict(set)
        self._reached: set[str] = set()
        self._clients: dict[str, httpx2.AsyncClient] = {}

    async def aclose(self) -> None:
        for client in self._clients.values():
            await client.aclose()

    async def stream(
        self,
        url: str,
        body: object,
        settings: ModelSettings,
        draft: Draft,
        listener: Listener | None,
    ) -> Reply:
        """Post `body`, and put the reply together in `draft`. Raises ModelError."""
        reading = ReplyReader(draft, listener, settings.stall_timeout)
        try:
            with reading.silence:
                async with self._client_for(url).stream(
                    "POST",
                    url,
                    headers={
                        "content-type": "application/json",
                        "accept": "text/event-stream",
                        **auth_headers(settings),
                    },
                    content=msgspec.json.encode(body),
                ) as response:
                    self._reached.add(url)
                    if not response.is_success:
                        said = await anext(response.aiter_bytes(_ERROR_BYTES), b"")
                        raise refusal(response, said, settings)
                    return await reading.read(response)
        except _UNREACHABLE as error:
            # A server that has answered before is probably restarting. Otherwise the address is wrong.
            kind = TransientError if url in self._reached else ModelError
            fix = PROXY_ADVICE if proxy_for(url) else "Check that it is running, and `model.base_url`."
            raise kind(redact(f"Cannot reach the model server at {url} ({error}). {fix}")) from error
        except httpx2.HTTPError as error:
            raise reading.broke_off(redact(f" ({error or type(error).__name__})")) from error
        silence = f"The model server sent nothing for {format_duration(settings.stall_timeout)}."
        raise ModelError(f"{silence} If it is only slow, raise `model.stall_timeout`.")

    def _client_for(self, url: str) -> httpx2.AsyncClient:
        if url not in self._clients:
            self._clients[url] = http_client(url, timeout=httpx2.Timeout(None, connect=_CONNECT_SECONDS))
        return self._clients[url]
