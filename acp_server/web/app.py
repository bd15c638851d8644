"""The page's routes. The server renders every piece of HTML, and the page's script puts it in place."""

from collections.abc import Callable
from pathlib import Path

import msgspec
from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import HTMLResponse, JSONResponse, PlainTextResponse, Response
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles

from acp_server.web import views
from acp_server.web.events import InboxEventStream
from core.errors import SaysoError
from core.gate.inbox import Inbox
from core.prompts import Answer, Prompt
from core.store.ledger import Filter, Record
from core.store.state import State

_BY = "web"
_HISTORY_ROWS = 50


class Submission(msgspec.Struct, frozen=True):
    # Of the prompt that the page showed.
    digest: str
    # A choice, or "answer".
    reply: str
    values: tuple[str | tuple[str, ...], ...] = ()
    reason: str = ""

    def to_answer(self, prompt: Prompt) -> Answer:
        """Raises ValueError for anything that `prompt` did not offer."""
        if self.reply == "deny":
            answer = prompt.decline(by=_BY, reason=self.reason)
        elif prompt.kind == "clarify" and self.reply == "answer":
            answer = prompt.answer(*self.values, by=_BY)
        elif prompt.kind == "approval":
            answer = prompt.answer(self.reply, by=_BY)
        else:
            raise ValueError("a question takes an answer")
        return msgspec.structs.replace(answer, digest=self.digest)


class Site:
    def __init__(self, state: State, stopping: Callable[[], bool]) -> None:
        self._state = state
        self._inbox = Inbox(state)
        self._stopping = stopping

    def app(self) -> Starlette:
        routes = [
            Route("/", self._page),
            Route("/events", self._events),
            Route("/history", self._history),
            Route("/prompts/{id}", self._answer, methods=["POST"]),
            Mount("/static", StaticFiles(directory=Path(__file__).with_name("static"))),
        ]
        return Starlette(routes=routes, exception_handlers={SaysoError: _explain})

    async def _page(self, _: Request) -> Response:
        return HTMLResponse(views.page(await self._inbox.pending(), self._decided()))

    async def _events(self, _: Request) -> Response:
        return InboxEventStream(self._state, self._inbox, self._stopping)

    async def _history(self, request: Request) -> Response:
        return HTMLResponse(views.history(self._decided(request.query_params.get("outcome", ""))))

    async def _answer(self, request: Request) -> Response:
        record = self._state.ledger.get(request.path_params["id"])
        if not (record and record.prompt):
            return _receipt("invalid", "There is no such prompt, so nothing changed.")
        try:
            answer = msgspec.json.decode(await request.body(), type=Submission).to_answer(record.prompt)
        except (ValueError, msgspec.DecodeError) as error:
            return _receipt("invalid", f"Nothing changed: {error}.")
        receipt = await self._inbox.submit(answer)
        return _receipt(receipt.status, receipt.message)

    def _decided(self, outcome: str = "") -> list[Record]:
        """Newest first."""
        records = list(self._state.ledger.history(Filter(outcome=outcome), _HISTORY_ROWS))
        return [record for record in reversed(records) if record.outcome]


def _receipt(status: str, message: str) -> Response:
    code = {"accepted": 200, "late": 409, "invalid": 400}[status]
    return JSONResponse({"status": status, "message": message}, code)


def _explain(_: Request, error: Exception) -> Response:
    return PlainTextResponse(str(error), 503)
