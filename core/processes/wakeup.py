"""Wakes one process from another, so that it need not look for news many times a second.

A ring says nothing and may be lost, as between two network namespaces. The bell is one of Linux's
abstract sockets, which leave no file behind however the process ends. Other systems have none.
"""

import socket
import sys
from collections.abc import Awaitable, Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial

import anyio

Wait = Callable[[], Awaitable[None]]


def ring(name: str) -> None:
    with suppress(OSError), _socket() as sender:
        sender.sendto(b"!", _address(name))


@contextmanager
def listening(name: str) -> Iterator[Wait | None]:
    """Yields the way to wait for the next ring, or None if there can be no bell."""
    with ExitStack() as held:
        wait = None
        with suppress(OSError):
            bell = held.enter_context(_socket())
            bell.bind(_address(name))
            wait = partial(_next_ring, bell)
        yield wait


async def _next_ring(bell: socket.socket) -> None:
    await anyio.wait_readable(bell)
    with suppress(BlockingIOError):
        bell.recv(1)


def _socket() -> socket.socket:
    if sys.platform != "linux":
        raise OSError("abstract sockets are Linux's alone")
    return socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM | socket.SOCK_NONBLOCK)


def _address(name: str) -> str:
    return f"\0sayso-{name}"
