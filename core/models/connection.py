"""Posts requests to a model server, and keeps the connections open.

It uses `httpcore2`, the layer below `httpx2`, which is slow to import and would handle every token.
"""

import os
from base64 import b64encode
from collections import defaultdict
from collections.abc import AsyncIterator, Mapping
from contextlib import AbstractAsyncContextManager, aclosing, suppress
from string import punctuation
from urllib.parse import quote, unquote_to_bytes, urlsplit

import httpcore2
import msgspec

from core import __version__
from core.config.settings import ModelSettings
from core.config.variables import key_variable
from core.errors import SaysoError
from core.http import BAD_PROXY, PROXY_ADVICE, proxy_for, tls_context
from core.models.addresses import is_providers_own
from core.models.failures import refusal
from core.models.messages import Listener, ModelError, Reply, TransientError
from core.models.stream import Draft, ReplyReader, broke_off
from core.text.redaction import redact
from core.text.time_format import format_duration

_CONNECT_SECONDS = 15
_IDLE_SECONDS = 5
_PROXY_SCHEMES = ("http://", "https://", "socks5://", "socks5h://")
_ERROR_BYTES = 16_384
_UNREACHABLE = (
    httpcore2.ConnectError,
    httpcore2.ConnectTimeout,
    httpcore2.UnsupportedProtocol,
    httpcore2.ProxyError,
)
_BROKEN = (httpcore2.NetworkError, httpcore2.ProtocolError, httpcore2.TimeoutException)


class Connection:
    """One address of a server, and what is known of it. It is reached through the environment's proxy."""

    def __init__(self, url: str) -> None:
        """Raises ValueError for a bad address, and SaysoError for a bad proxy or bad certificates."""
        # By model: the optional parts of a request that the server has refused.
        self.refused_parts: defaultdict[str, set[str]] = defaultdict(set)
        self._has_answered = False
        self._address = url
        self._url = _encoded(url)
        self._headers = {
            "host": urlsplit(url).netloc.rpartition("@")[2].encode("idna").decode(),
            "user-agent": f"sayso/{__version__}",
            "content-type": "application/json",
            "accept": "text/event-stream",
            "accept-encoding": "identity",
        }
        if credentials := _credentials(url):
            self._headers["authorization"] = f"Basic {b64encode(b':'.join(credentials)).decode()}"
        self._pool = httpcore2.AsyncConnectionPool(
            tls_context(url), _proxy(url), max_connections=None, keepalive_expiry=_IDLE_SECONDS
        )

    async def stream(
        self, body: object, settings: ModelSettings, draft: Draft, listener: Listener | None
    ) -> Reply:
        """Post `body`, and put the reply together in `draft`. Raises ModelError."""
        url, reading = self._address, ReplyReader(draft, listener, settings.stall_timeout)
        posting = self.post(msgspec.json.encode(body), auth_headers(settings))
        try:
            with reading.silence:
                async with posting as response, aclosing(response.aiter_stream()) as received:
                    self._has_answered = True
                    if not 200 <= response.status < 300:
                        retry_after = _header_of(response, "retry-after")
                        raise refusal(url, response.status, await _start_of(received), retry_after, settings)
                    return await reading.read(_header_of(response, "content-type"), received)
        except _UNREACHABLE as error:
            # A server that has answered before is probably restarting. Otherwise the address is wrong.
            kind = TransientError if self._has_answered else ModelError
            raise kind(cannot_reach(url, error, is_proxied=bool(proxy_for(url)))) from error
        except _BROKEN as error:
            raise broke_off(redact(f" ({error or type(error).__name__})")) from error
        silence = f"The model server sent nothing for {format_duration(settings.stall_timeout)}."
        raise TransientError(f"{silence} If it is only slow, raise `model.stall_timeout`.")

    def post(
        self, body: bytes, headers: Mapping[str, str]
    ) -> AbstractAsyncContextManager[httpcore2.Response]:
        return self._pool.stream(
            "POST",
            self._url,
            headers=[*{**headers, **self._headers}.items()],
            content=body,
            extensions={"timeout": {"connect": _CONNECT_SECONDS}},
        )

    async def aclose(self) -> None:
        await self._pool.aclose()


def _header_of(response: httpcore2.Response, name: str) -> str:
    found = (value for key, value in response.headers if key.lower() == name.encode())
    return next(found, b"").decode("latin-1")


def _proxy(url: str) -> httpcore2.Proxy | None:
    if not (proxy := proxy_for(url)):
        return None
    with suppress(ValueError):
        if proxy.lower().startswith(_PROXY_SCHEMES):
            return httpcore2.Proxy(_encoded(proxy), _credentials(proxy))
    raise SaysoError(BAD_PROXY)


def _encoded(url: str) -> httpcore2.URL:
    """The address in ASCII, without its credentials. Raises ValueError."""
    address = urlsplit(url)
    target = (address.path or "/") + (f"?{address.query}" if address.query else "")
    return httpcore2.URL(
        scheme=address.scheme,
        host=(address.hostname or "").encode("idna"),
        port=address.port,
        target=quote(target, safe=punctuation),
    )


def _credentials(url: str) -> tuple[bytes, bytes] | None:
    address = urlsplit(url)
    user, password = (unquote_to_bytes(part or "") for part in (address.username, address.password))
    return (user, password) if user or password else None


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


async def _start_of(received: AsyncIterator[bytes]) -> bytes:
    start = b""
    async for piece in received:
        if len(start := start + piece) >= _ERROR_BYTES:
            break
    return start[:_ERROR_BYTES]


def cannot_reach(url: str, error: Exception, *, is_proxied: bool = False) -> str:
    fix = PROXY_ADVICE if is_proxied else "Check that it is running, and `model.base_url`."
    return redact(f"Cannot reach the model server at {url} ({error}). {fix}")
