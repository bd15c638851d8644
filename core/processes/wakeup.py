"""Wakes one process from another, so that it need not poll the store many times a second.

A wake-up carries no data and may be lost, as between two network namespaces. It goes over one of Linux's
abstract sockets, which leave no file behind however the process ends. Other systems only poll.
"""

import socket
import sys
from collections.abc import Awaitable, Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial

import anyio

from core import platform

Wait = Callable[[], Awaitable[None]]

IS_SUPPORTED = platform.IS_LINUX


def wake(name: str) -> None:
    """Wake the process that listens as `name`, if there is one."""
    with suppress(OSError), _socket() as sender:
        sender.sendto(b"!", _address(name))


@contextmanager
def listening(name: str) -> Iterator[Wait | None]:
    """Yield a function that waits for the next wake-up, or None where there can be none."""
    with ExitStack() as held:
        wait = None
        with suppress(OSError):
            receiver = held.enter_context(_socket())
            receiver.bind(_address(name))
            wait = partial(_next_wakeup, receiver)
        yield wait


async def _next_wakeup(receiver: socket.socket) -> None:
    await anyio.wait_readable(receiver)
    with suppress(BlockingIOError):
        receiver.recv(1)


def _socket() -> socket.socket:
    if sys.platform == "linux":
        return socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM | socket.SOCK_NONBLOCK)
    raise OSError("only Linux has abstract sockets")


def _address(name: str) -> str:
    return f"\0sayso-{name}"
