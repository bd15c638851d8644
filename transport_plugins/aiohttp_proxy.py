"""Sayso's choice of proxy, for the SDKs that are built on aiohttp. aiohttp itself speaks no SOCKS."""

from typing import Any, NamedTuple

import aiohttp
import aiohttp_socks
from yarl import URL

from core.http import PROXY_ADVICE, proxy_for
from transport_plugins.api import TransportError, UnavailableError

CONNECTION_ERRORS = (
    aiohttp.ClientError,
    aiohttp_socks.ProxyError,
    aiohttp_socks.ProxyConnectionError,
    aiohttp_socks.ProxyTimeoutError,
    EOFError,  # a SOCKS proxy hung up
    TimeoutError,
)


class Proxy(NamedTuple):
    """The way to a server. At most one of the two addresses is set."""

    # For aiohttp's own `proxy` argument.
    http: str | None = None
    socks: str | None = None

    @classmethod
    def to(cls, url: str) -> "Proxy":
        """The proxy for an HTTP or WebSocket address. Raises TransportError if it cannot be used."""
        if not (address := proxy_for(f"http{url[2:]}" if url.startswith("ws") else url)):
            return cls()
        try:
            proxy = URL(address)
            if proxy.host and proxy.scheme in ("http", "https"):
                return cls(http=address)
            if proxy.host and proxy.scheme in ("socks5", "socks5h"):
                return cls(socks=str(proxy.with_scheme("socks5").with_port(proxy.port or 1080)))
        except ValueError:
            pass
        # The address is left out, as it may hold a password.
        raise TransportError(f"Write the proxy as http://HOST:PORT or socks5://HOST:PORT. {PROXY_ADVICE}")

    def connector(self, **options: Any) -> aiohttp.TCPConnector:
        if self.socks:
            return aiohttp_socks.ProxyConnector.from_url(self.socks, rdns=True, **options)
        return aiohttp.TCPConnector(**options)

    def unreachable(self, service: str, error: BaseException) -> UnavailableError:
        """Explain one of `CONNECTION_ERRORS`."""
        # The text of this one has the proxy's address, password included.
        is_refusal = isinstance(error, aiohttp.ClientHttpProxyError)
        cause = "the proxy refused" if is_refusal else str(error) or "no reply in time"
        advice = f" {PROXY_ADVICE}" if self.http or self.socks else ""
        return UnavailableError(f"{service} cannot be reached ({cause}).{advice}")
