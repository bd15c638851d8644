"""The base of the scripted services that also have a WebSocket, and of the people who use them."""

import asyncio
import itertools
import socket
from collections import defaultdict, deque
from contextlib import ExitStack

from aiohttp import web
from anyio.from_thread import start_blocking_portal

from tests.support.observe import eventually
from transport_plugins.away_contract import Seen
from transport_plugins.contract import Shown

CHOICES = {"Deny": "deny", "Allow once": "once", "Allow for session": "session", "Always allow": "always"}


class RefusedError(Exception):
    """The request breaks one of the service's documented rules."""


def require(condition, rule):
    if not condition:
        raise RefusedError(rule)


def fits(text, limit):
    return 0 < len(text.encode("utf-16-le")) // 2 <= limit and text.strip()


class SocketService:
    """A subclass defines `serve_socket(request)`, `respond(request)` and `refusal(rule)`."""

    def __init__(self):
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.url = f"http://127.0.0.1:{self._listener.getsockname()[1]}"
        self.socket_url = self.url.replace("http", "ws") + "/socket"
        # By message id: as it is now, and as it first arrived.
        self.messages, self.originals = {}, {}
        # By the last part of a path: replies to give in place of the next real ones.
        self.faults = defaultdict(deque)
        self.broken_rules, self.sockets = [], []
        self.ids = itertools.count(1_000_000)
        self._open = ExitStack()

    def __enter__(self):
        self.run = self._open.enter_context(start_blocking_portal()).call
        self.run(self._start)
        return self

    def __exit__(self, *_):
        with self._open:
            self.drop_sockets()
            self.run(self._runner.cleanup)
        assert not self.broken_rules

    def drop_sockets(self, code=4000):
        async def drop():
            await asyncio.gather(*(open_socket.close(code=code) for open_socket in self.sockets))

        self.run(drop)

    async def accept(self, request):
        accepted = web.WebSocketResponse(timeout=0.2)
        await accepted.prepare(request)
        return accepted

    async def _start(self):
        self._runner = web.ServerRunner(web.Server(self._handle), shutdown_timeout=0.1)
        await self._runner.setup()
        await web.SockSite(self._runner, self._listener).start()

    async def _handle(self, request):
        if faults := self.faults[request.path.rpartition("/")[2]]:
            return faults.popleft()
        try:
            return await (self.serve_socket if request.path == "/socket" else self.respond)(request)
        except RefusedError as error:
            self.broken_rules.append(str(error))
            return self.refusal(str(error))


class ButtonUser:
    """A subclass defines `text(message)`, `buttons(message)`, `click(message, payload)` and `submit(...)`."""

    def __init__(self, service, user):
        self.service, self.user = service, user

    def original(self, prompt):
        sent = list(self.service.originals.values())
        return next(
            (m for m in sent if any(prompt.id in payload for payload in self.buttons(m).values())), None
        )

    def message(self, prompt):
        return (original := self.original(prompt)) and self.service.messages[original["id"]]

    def sees(self, prompt):
        if message := self.message(prompt):
            return Shown(self.text(message), [CHOICES[b] for b in self.buttons(message) if b in CHOICES])
        return None

    def press(self, message, label):
        """Returns the click, for `notice` and `form`."""
        return self.click(message, self.buttons(message)[label])

    def picks(self, prompt, choice):
        return self.press(self.original(prompt), next(label for label, c in CHOICES.items() if c == choice))

    def reads(self, words):
        shown = [Seen(self.text(m), list(self.buttons(m)), m) for m in list(self.service.messages.values())]
        shown = [*map(Seen, list(self.service.notices.values())), *shown]
        return next((seen for seen in reversed(shown) if words in seen.text), None)

    def taps(self, seen, label):
        self.press(seen.source, label)

    def replies(self, seen, text):
        self.submit(seen.source, self.form(seen.source), text)

    def notice(self, click):
        return eventually(lambda: self.service.notices.get(click))

    def form(self, message):
        click = self.press(message, [*self.buttons(message)][-1])
        return eventually(lambda: self.service.forms.get(click))

    def step(self, prompt, label=None, text=None):
        """Press or type, and wait for the message to change."""
        before = self.message(prompt)
        if label:
            self.press(before, label)
        else:
            self.submit(before, self.form(before), text)
        eventually(lambda: self.message(prompt) != before)

    def answers(self, prompt, values):
        for question, value in zip(prompt.questions, values, strict=True):
            labels = [*(f"☐ {pick}" for pick in value), "Done"] if question.multi_select else [value]
            for label in labels:
                self.step(prompt, label if question.choices else None, value)
