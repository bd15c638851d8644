"""Opens the socket, says where the page is, and serves it until told to stop."""

import secrets
import socket
import sys
import webbrowser
from contextlib import suppress
from ipaddress import ip_address
from urllib.parse import urlsplit

import uvicorn

from acp_server.web.app import Site
from acp_server.web.guard import Guard
from core.config.home import Home
from core.errors import SaysoError
from core.logs import log_to_file
from core.processes.marks import started_by_agent
from core.store.state import State

# A browser remembers its permission to notify by port, so the same one is tried first each time.
USUAL_PORT = 7297


def serve(host: str, port: int | None, public_url: str | None, *, open_browser: bool) -> None:
    home = Home.find()
    if started_by_agent(home):
        raise SaysoError("An agent started this process, so it may not answer. Use your own terminal.")
    public_origin = _origin(public_url) if public_url else None
    token = secrets.token_urlsafe(24)
    with State(home) as state, _listen(host, port) as listener:
        state.ledger.pending()  # a store that cannot be read is reported now, in the terminal
        log_to_file(home)
        site = Site(state, stopping=lambda: server.should_exit)
        app = Guard(site.app(), token, host, public_origin)
        server: uvicorn.Server = uvicorn.Server(
            uvicorn.Config(app, log_config=None, access_log=False, lifespan="off", ws="none")
        )
        address = f"{public_origin or _own_origin(listener)}/?token={token}"
        print(address, flush=True)
        print("Prompts wait here while the page is open. Ctrl-C stops the server.", file=sys.stderr)
        if not ip_address(listener.getsockname()[0]).is_loopback:
            print(
                "Warning: this is plain HTTP, so others on the network can read the token.", file=sys.stderr
            )
        if open_browser:
            webbrowser.open(address)
        with suppress(KeyboardInterrupt):
            server.run([listener])


def _listen(host: str, port: int | None) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    if port is None:
        with suppress(OSError):
            return socket.create_server((host, USUAL_PORT), family=family)
    try:
        return socket.create_server((host, port or 0), family=family)
    except OSError as error:
        raise SaysoError(
            f"Cannot listen on {host}: {error.strerror}. Check --host, or pass --port 0 for any free port."
        ) from error


def _own_origin(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    if ip_address(host).is_unspecified:
        host = "::1" if ":" in host else "127.0.0.1"
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


def _origin(url: str) -> str:
    """The origin as a browser writes it: in lower case, and without the scheme's own port."""
    with suppress(ValueError):
        parts = urlsplit(url.lower())
        if parts.scheme in ("http", "https") and parts.hostname and parts.path in ("", "/"):
            own_port = ":443" if parts.scheme == "https" else ":80"
            return f"{parts.scheme}://{parts.netloc.removesuffix(own_port)}"
    raise SaysoError(
        f"--public-url must be an address with no path, such as https://box.example. Got {url!r}."
    )
