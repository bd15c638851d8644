"""Lets a request through only if it has the token, names this server and comes from its own page.

The token is never a cookie: browsers send those to every port of a host, and so to any development server
that the agent starts.
"""

from contextlib import suppress
from ipaddress import ip_address
from urllib.parse import urlsplit

from starlette.datastructures import MutableHeaders
from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from acp_server.web.address import Token

_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
        "base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
    ),
    "Cache-Control": "no-store",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


class Guard:
    """ASGI middleware that refuses strangers, and adds the security headers to every response."""

    def __init__(self, app: ASGIApp, token: Token, host: str, public_origin: str | None) -> None:
        self._app = app
        self._token = token
        self._public_origin = public_origin
        self._names = {"localhost", host.lower(), urlsplit(public_origin or "//localhost").hostname}
        self._on_every_address = host in ("0.0.0.0", "::")

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_HEADERS)
            await send(message)

        await (self._refusal(Request(scope)) or self._app)(scope, receive, send_with_headers)

    def _refusal(self, request: Request) -> Response | None:
        host = request.headers.get("host", "").lower()
        if not self._is_own(host):
            return PlainTextResponse("Unknown host. Behind a proxy, start `sayso web --public-url URL`.", 403)
        if request.headers.get("origin") not in (None, f"http://{host}", self._public_origin):
            return PlainTextResponse("Only Sayso's own page may call this server.", 403)
        given = request.query_params.get("token", "")
        if not (request.scope["path"].startswith("/static/") or self._token.admits(given)):
            return PlainTextResponse("Open the address that `sayso web` printed, with its token.", 401)
        return None

    def _is_own(self, host: str) -> bool:
        """Any other name may be a stranger's that now points here. A tunnel may change the port."""
        with suppress(ValueError):
            name = urlsplit(f"//{host}").hostname or ""
            return name in self._names or ip_address(name).is_loopback or self._on_every_address
        return False
