"""Listens and connects on the loopback that a session's confined commands share.

A socket stays in the network namespace where it was made. So the holder makes blank ones and hands them over,
and Sayso needs no way into the namespace itself.
"""

import os
import re
import socket
import sys
from array import array
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain
from pathlib import Path

import anyio

from core.errors import SaysoError
from core.sandbox.streams import TcpStream

ADDRESSES = ("127.0.0.1", "::1")
_SECONDS = 20
_LISTENING = "0A"


class Loopback:
    """Sayso's end of the sandbox's network. Each call raises SaysoError if the holder has ended.

    listener = await loopback.listen()
    _, port = listener.getsockname()  # for a confined command to connect to
    await streams.serve(listener, handle, slots)
    """

    def __init__(self, channel: socket.socket, holder_id: str) -> None:
        self._channel = channel
        self._tables = Path("/proc", holder_id, "net")
        self._asking = anyio.Lock(fast_acquire=True)
        # The inodes of the sockets on which Sayso itself listens.
        self._own: set[int] = set()

    async def listen(self, port: int = 0, address: str = ADDRESSES[0]) -> socket.socket:
        """Listen on a port, or on any free one. Raises OSError if it is taken."""
        blank = await self._socket(address)
        try:
            blank.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            blank.bind((address, port))
            blank.listen(socket.SOMAXCONN)
            self._own.add(os.fstat(blank.fileno()).st_ino)
            return blank
        except BaseException:
            blank.close()
            raise

    async def connect(self, port: int) -> TcpStream:
        """Connect to a confined server, on any address. Raises OSError if none listens there."""
        # The table is read only if it has to be.
        for address in chain(
            ADDRESSES, (address for address, its_port in self._servers() if its_port == port)
        ):
            with suppress(OSError):
                return await TcpStream.connect(await self._socket(address), address, port)
        raise ConnectionRefusedError(f"nothing listens on port {port} in the sandbox")

    def listening_ports(self) -> list[int]:
        """The ports on which confined commands listen."""
        return sorted({port for _, port in self._servers()})

    def missed_routes(self) -> int:
        """How often a command has tried an address or a DNS server that is out of reach."""
        with suppress(OSError):
            lines = (self._tables / "snmp").read_bytes().splitlines()
            rows = [line.split() for line in lines if line.startswith((b"Ip:", b"Udp:"))]
            counts = dict(zip(chain(*rows[::2]), chain(*rows[1::2]), strict=False))
            return int(counts.get(b"OutNoRoutes", 0)) + int(counts.get(b"NoPorts", 0))
        return 0

    def _servers(self) -> Iterator[tuple[str, int]]:
        """The addresses and ports on which confined commands listen."""
        for table, family in (("tcp", socket.AF_INET), ("tcp6", socket.AF_INET6)):
            with suppress(OSError):  # IPv6 may be off
                for row in map(str.split, (self._tables / table).read_text().splitlines()[1:]):
                    if row[3] == _LISTENING and int(row[9]) not in self._own:
                        *words, port = (int(each, 16) for each in re.findall(r"\w{4,8}", row[1]))
                        yield socket.inet_ntop(family, array("I", words).tobytes()), port

    async def _socket(self, address: str) -> socket.socket:
        if sys.platform != "linux":
            raise OSError("only Linux has network namespaces")
        async with self._asking:
            # An answer that nobody reads would be taken for that of the next request.
            with anyio.move_on_after(_SECONDS, shield=True), suppress(ConnectionError):
                self._channel.send(b"6" if ":" in address else b"4")
                await anyio.wait_readable(self._channel)
                said, descriptors, _, _ = socket.recv_fds(self._channel, 200, 1)
                if descriptors:
                    made = socket.socket(fileno=descriptors[0])
                    made.set_inheritable(False)
                    return made
                if said:
                    raise OSError(said.decode())
            self._channel.shutdown(socket.SHUT_RDWR)
        raise SaysoError("the process that holds the sandbox's network has ended")
