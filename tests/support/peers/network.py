"""A network that has only loopback, so that other people's programs can reach nothing else. Linux only."""

import ctypes
import os
import socket
import struct
from contextlib import ExitStack, contextmanager

_CLONE_NEWNET = 0x40000000
_SIOCSIFFLAGS = 0x8914
_IFF_UP = 1


@contextmanager
def loopback_only():
    """Holds for the calling thread, and for the threads and processes that it starts in the block.

    It needs root, or to be run under `unshare --map-root-user --net`. Raises PermissionError otherwise.
    """
    import fcntl  # Windows has none, and every test run imports this module

    with ExitStack() as leaving:
        if [name for _, name in socket.if_nameindex()] != ["lo"]:
            outside = os.open("/proc/thread-self/ns/net", os.O_RDONLY)
            leaving.callback(os.close, outside)
            _call("unshare", _CLONE_NEWNET)
            leaving.callback(_call, "setns", outside, _CLONE_NEWNET)
        with socket.socket() as any_socket:
            fcntl.ioctl(any_socket, _SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", _IFF_UP))
        yield


def _call(function, *arguments):
    if getattr(ctypes.CDLL(None, use_errno=True), function)(*arguments):
        raise OSError(
            ctypes.get_errno(), f"{function} failed. Run this under `unshare --map-root-user --net`"
        )
