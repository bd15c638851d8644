"""A scripted Chat Completions server on loopback. Each request takes the next reply from its script."""

import json
import threading
from collections import deque
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

# Among a reply's events: send nothing more until the client hangs up; drop the connection.
STALL, CUT = object(), object()


@dataclass
class Status:
    code: int
    body: object
    headers: dict = field(default_factory=dict)


def chunk(finish=None, **delta):
    choice = {"index": 0, "delta": delta, "finish_reason": finish}
    return {
        "id": "c",
        "object": "chat.completion.chunk",
        "created": 0,
        "model": "scripted",
        "choices": [choice],
    }


def says(*pieces):
    return [*(chunk(content=piece) for piece in pieces), chunk("stop"), "[DONE]"]


def calls(*named_arguments):
    """A reply that calls tools, each given as (name, arguments). The arguments arrive in two halves."""
    events = []
    for index, (name, arguments) in enumerate(named_arguments):
        text = arguments if isinstance(arguments, str) else json.dumps(arguments)
        first = {"name": name, "arguments": text[: len(text) // 2]}
        events.append(
            chunk(tool_calls=[{"index": index, "id": f"c{index}", "type": "function", "function": first}])
        )
        events.append(chunk(tool_calls=[{"index": index, "function": {"arguments": text[len(text) // 2 :]}}]))
    return [*events, chunk("tool_calls"), "[DONE]"]


def runs(*commands):
    return calls(*(("terminal", {"command": command}) for command in commands))


def asks(*questions):
    return calls(("clarify", {"questions": list(questions)}))


class ScriptedModel(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self.settings = {"name": "scripted", "base_url": self.url}
        self.requests, self.headers = [], []
        self.replies = deque()
        self.hung_up = threading.Event()
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.socket.close()

    def script(self, *replies):
        """Once the script runs out, the model says "Done."."""
        self.replies.extend(replies)

    def tool_results(self):
        """What the model has been told of its calls, as of its last request."""
        return [message["content"] for message in self.requests[-1]["messages"] if message["role"] == "tool"]

    def handle_error(self, request, client_address):
        """Clients are killed and cancelled on purpose."""


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def do_POST(self):
        self.server.headers.append(self.headers)
        self.server.requests.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
        reply = self.server.replies.popleft() if self.server.replies else says("Done.")
        if isinstance(reply, Status):
            body = json.dumps(reply.body).encode()
            self._start(
                reply.code, {"Content-Type": "application/json", "Content-Length": len(body), **reply.headers}
            )
            self.wfile.write(body)
            return
        self._start(200, {"Content-Type": "text/event-stream", "Transfer-Encoding": "chunked"})
        for event in reply:
            if event is STALL:
                self.rfile.read(1)
                self.server.hung_up.set()
            if event is STALL or event is CUT:
                self.close_connection = True
                return
            data = f"data: {event if isinstance(event, str) else json.dumps(event)}\n\n".encode()
            self.wfile.write(b"%x\r\n%s\r\n" % (len(data), data))
        self.wfile.write(b"0\r\n\r\n")

    def _start(self, code, headers):
        self.send_response(code)
        for name, value in headers.items():
            self.send_header(name, str(value))
        self.end_headers()
