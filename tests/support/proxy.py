"""An HTTP and SOCKS5 proxy on loopback. Whatever host it is asked for, it connects to one local port."""

import re
import socket
import threading
from contextlib import suppress
from socketserver import BaseRequestHandler, ThreadingTCPServer


class Proxy(ThreadingTCPServer):
    daemon_threads = True

    def __init__(self, port, *, refuses=False):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.address = f"127.0.0.1:{self.server_address[1]}"
        self.port, self.refuses, self.asked_for = port, refuses, []
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.socket.close()


class _Handler(BaseRequestHandler):
    def handle(self):
        first = self.request.recv(65536)
        to_send = self._socks() if first[:1] == b"\5" else self._http(first)
        if self.server.refuses:
            self.request.sendall(b"HTTP/1.1 403 Forbidden\r\nContent-Length: 6\r\n\r\nDenied")
            return
        with socket.create_connection(("127.0.0.1", self.server.port)) as server:
            server.sendall(to_send)
            threading.Thread(target=_copy, args=(server, self.request), daemon=True).start()
            _copy(self.request, server)

    def _socks(self):
        self.request.sendall(b"\5\0")
        self.server.asked_for.append(self.request.recv(512)[5:-2].decode())
        self.request.sendall(b"\5\0\0\1" + bytes(6))
        return b""

    def _http(self, head):
        self.server.asked_for.append(re.match(rb"\w+ (?:\w+://)?([^:/ ]+)", head)[1].decode())
        if head.startswith(b"CONNECT"):
            self.request.sendall(b"HTTP/1.1 200 OK\r\n\r\n")
            return b""
        return re.sub(rb"\w+://[^/]+", b"", head, count=1)


def _copy(source, target):
    with suppress(OSError):
        while data := source.recv(65536):
            target.sendall(data)
        target.shutdown(socket.SHUT_WR)
