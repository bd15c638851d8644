"""Makes every HTTP client, so that all of them treat proxies and certificates alike."""

import ipaddress
import ssl
from collections.abc import Mapping
from contextlib import suppress
from fnmatch import fnmatch
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

from core.errors import SaysoError

if TYPE_CHECKING:
    import httpx2

PROXY_ADVICE = "Check the proxy in $HTTPS_PROXY, $HTTP_PROXY or $ALL_PROXY, or list the server in $NO_PROXY."
# The address is left out, as it may hold a password.
BAD_PROXY = (
    "The proxy in $HTTPS_PROXY, $HTTP_PROXY or $ALL_PROXY cannot be used. "
    "Write it as http://HOST:PORT or socks5://HOST:PORT, or list the server in $NO_PROXY."
)


def http_client(
    url: str, *, timeout: "float | httpx2.Timeout", headers: Mapping[str, str] | None = None
) -> "httpx2.AsyncClient":
    """Make a client for the server at `url`, through the proxy that `proxy_for` names.

    Raises SaysoError if the environment's proxy or certificates cannot be used.
    """
    import httpx2

    proxy, limits = proxy_for(url), httpx2.Limits(max_connections=None)
    try:
        transport = httpx2.AsyncHTTPTransport(verify=tls_context(url), limits=limits, proxy=proxy)
    except (ValueError, httpx2.InvalidURL):
        raise SaysoError(BAD_PROXY) from None
    return httpx2.AsyncClient(transport=transport, headers=headers, timeout=timeout)


def tls_context(url: str) -> ssl.SSLContext:
    """The certificates to trust for the server at `url`. Raises SaysoError."""
    import httpcore2

    if url.startswith("http://"):  # certificates are slow to load, so this one trusts nobody
        return ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    try:
        return httpcore2.default_ssl_context()
    except OSError as error:
        raise SaysoError(f"Cannot load the certificates ({error}). Check $SSL_CERT_FILE.") from error


def proxy_for(url: str) -> str | None:
    """The address of the proxy that leads to `url`. None for loopback, and for what `NO_PROXY` lists."""
    if is_loopback(url):
        return None
    from urllib.request import getproxies, proxy_bypass

    address, proxies = urlsplit(url), getproxies()
    proxy = proxies.get(address.scheme) or proxies.get("all")
    if not proxy or proxy_bypass(address.netloc.rpartition("@")[2]):
        return None
    if any(_covers(entry.strip(), address.hostname or "") for entry in proxies.get("no", "").split(",")):
        return None
    if "://" not in proxy:
        return f"http://{proxy}"
    return proxy.replace("socks://", "socks5://", 1)  # GNOME leaves the version out


def is_loopback(url: str) -> bool:
    """Whether `url` names this machine."""
    host = (urlsplit(url).hostname or "").removesuffix(".")
    return any(
        _covers(entry, host) for entry in ("localhost", "*.localhost", "127.0.0.0/8", "::1", "0.0.0.0")
    )


def _covers(entry: str, host: str) -> bool:
    """Match a network such as `10.0.0.0/8` or a pattern such as `*.corp`, which `proxy_bypass` does not."""
    with suppress(ValueError):
        return ipaddress.ip_address(host) in ipaddress.ip_network(entry, strict=False)
    return fnmatch(host, entry.partition("://")[2] or entry)
