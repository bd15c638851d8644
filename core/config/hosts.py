"""Reads the hosts and ports that confined commands may reach, and gives each one spelling."""

import ipaddress
import re
from contextlib import suppress

from core.config.errors import ConfigError, quoted

# The last label starts with a letter, since resolvers take `0x7f.1` and `2130706433` for addresses.
_NAME = re.compile(r"(?:[a-z0-9_][a-z0-9_-]{0,62}\.)*[a-z][a-z0-9_-]{0,62}")
_LONGEST_NAME = 253
_PORTS = range(1, 65536)


def canonical_host(text: str) -> str | None:
    """A name in lower-case ASCII, or an address in its shortest form. None if `text` is neither."""
    with suppress(ValueError):
        address = ipaddress.ip_address(text.removeprefix("[").removesuffix("]"))
        return None if "%" in text else str(getattr(address, "ipv4_mapped", None) or address)
    with suppress(UnicodeError):
        name = text.removesuffix(".").encode("idna").decode().lower()
        return name if len(name) <= _LONGEST_NAME and _NAME.fullmatch(name) else None
    return None


def parse_host(text: str, *, wildcard: bool = True) -> str:
    """An entry of `sandbox.hosts`. Raises ConfigError."""
    text = text.strip()
    prefix = "*." if wildcard and text.startswith("*.") else ""
    host = canonical_host(text.removeprefix(prefix))
    if re.search(r"(?:^|[./])localhost(?:$|[:/])", host or text):
        raise ConfigError(f"{quoted(text)} is this machine. Give the port of its service, by itself.")
    if host is None:
        also = ", `*.example` for all below a domain" if wildcard else ""
        raise ConfigError(
            f"{quoted(text)} is not a host. Give a name such as `docs.example`{also}, or an IP address, "
            "with no scheme, port or path."
        )
    return prefix + host


def parse_port(text: str) -> str:
    """An entry of `sandbox.ports`. Raises ConfigError."""
    if not (re.fullmatch(r"[0-9]{1,5}", text.strip()) and int(text) in _PORTS):
        raise ConfigError(f"{quoted(text)} is not a port. Give a number from 1 to 65535, such as 5432.")
    return str(int(text))


def parse_destination(text: str) -> str:
    """A host, or a port of this machine's loopback, which is all digits. Raises ConfigError."""
    return parse_port(text) if text.strip().isdigit() else parse_host(text)
