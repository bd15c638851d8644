"""A TCP proxy on loopback that stalls and cuts connections, as a phone's network does."""

import socket
import threading
from contextlib import suppress
from socketserver import BaseRequestHandler, ThreadingTCPServer
from urllib.parse import urlsplit


class FlakyLink(ThreadingTCPServer):
    """Stands in front of the local server at `address`. Its own `address` is the same page through it."""

    daemon_threads = True

    def __init__(self, address):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.port = urlsplit(address).port
        self.address = address.replace(f":{self.port}/", f":{self.server_address[1]}/")
        # A request that has these bytes waits for `released`, or gets no reply.
        self.stalls = self.cuts_reply_to = None
        self.stalled, self.released = threading.Event(), threading.Event()
        # Replies and events wait while this is clear.
        self.replies_flow = threading.Event()
        self.replies_flow.set()
        self.is_down = False
        self.clients = set()
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def go_down(self):
        self.is_down = True
        for client in list(self.clients):
            with suppress(OSError):
                client.shutdown(socket.SHUT_RDWR)

    def __exit__(self, *_):
        self.released.set()
        self.replies_flow.set()
        self.go_down()
        self.shutdown()
        self.socket.close()


class _Handler(BaseRequestHandler):
    cuts_reply = False

    def handle(self):
        link = self.server
        link.clients.add(self.request)
        with suppress(OSError), socket.create_connection(("127.0.0.1", link.port)) as server:
            replies = threading.Thread(target=self._pass_replies, args=(server,), daemon=True)
            replies.start()
            while not link.is_down and (data := self.request.recv(65536)):
                if link.stalls and link.stalls in data:
                    link.stalled.set()
                    link.released.wait()
                self.cuts_reply = bool(link.cuts_reply_to and link.cuts_reply_to in data)
                server.sendall(data)
            replies.join(0.3)  # the server may drop a request whose connection has closed
            server.shutdown(socket.SHUT_RDWR)
        link.clients.discard(self.request)

    def _pass_replies(self, server):
        with suppress(OSError):
            while data := server.recv(65536):
                if self.cuts_reply:
                    # Half of it, because a browser that gets nothing sends its request again.
                    self.request.sendall(data[:40])
                    break
                self.server.replies_flow.wait()
                self.request.sendall(data)
            self.request.shutdown(socket.SHUT_RDWR)
