"""The page's routes. The server renders every piece of HTML, and the page's script puts it in place."""

from collections.abc import Callable
from pathlib import Path

import msgspec
from starlette.applications import Starlette
from starlette.requests import ClientDisconnect, Request
from starlette.responses import HTMLResponse, JSONResponse, PlainTextResponse, Response
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles

from acp_server.web.content import HISTORY_ROWS, Content
from acp_server.web.events import EventStream
from acp_server.web.submissions import WEB, SessionRequest, Submission
from core.away.sessions import RETRY, LiveSessions
from core.errors import SaysoError
from core.gate.inbox import Inbox, Receipt
from core.store.state import State

_RECEIPTS_KEPT = 256


class Site:
    """The page, its stream of events, and the requests that it makes."""

    def __init__(self, state: State, stopping: Callable[[], bool]) -> None:
        self._state = state
        self._inbox = Inbox(state)
        self._sessions = LiveSessions(state)
        self._content = Content(state)
        self._stopping = stopping
        self._streams: set[EventStream] = set()
        # By key, for a page that sends a message again because the reply was lost.
        self._receipts: dict[str, Receipt] = {}

    def app(self) -> Starlette:
        routes = [
            Route("/", self._page),
            Route("/events", self._events),
            Route("/leave", self._leave, methods=["POST"]),
            Route("/history", self._history),
            Route("/prompts/{id}", self._prompt),
            Route("/prompts/{id}", self._answer, methods=["POST"]),
            Route("/sessions", self._tell_session, methods=["POST"]),
            Mount("/static", StaticFiles(directory=Path(__file__).with_name("static"))),
        ]
        return Starlette(routes=routes, exception_handlers={SaysoError: _explain, ClientDisconnect: _explain})

    async def _page(self, _: Request) -> Response:
        return HTMLResponse(await self._content.page())

    async def _events(self, request: Request) -> Response:
        tab = request.query_params.get("tab", "")
        return EventStream(self._state, self._content, tab, self._streams, self._stopping)

    async def _leave(self, request: Request) -> Response:
        for stream in self._streams:
            if stream.tab == request.query_params.get("tab"):
                stream.leave()
        return Response(status_code=204)

    async def _history(self, request: Request) -> Response:
        rows = request.query_params.get("rows", "")
        limit = int(rows) if rows.isdecimal() and len(rows) < 9 else HISTORY_ROWS
        return HTMLResponse(await self._content.history(request.query_params.get("outcome", ""), limit))

    async def _prompt(self, request: Request) -> Response:
        await self._state.database.connect()
        record = self._state.ledger.get(request.path_params["id"])
        if not (record and record.prompt):
            return PlainTextResponse("There is no such prompt.", 404)
        prompt = record.prompt
        return JSONResponse({"html": self._content.card(prompt), "ending": self._content.ending(prompt)})

    async def _answer(self, request: Request) -> Response:
        await self._state.database.connect()
        record = self._state.ledger.get(request.path_params["id"])
        if not (record and record.prompt):
            return _respond(Receipt("invalid", "There is no such prompt, so nothing changed."))
        try:
            submission = msgspec.json.decode(await request.body(), type=Submission)
            answer = submission.to_answer(record.prompt)
        except (ValueError, msgspec.DecodeError) as error:
            return _respond(Receipt("invalid", f"Nothing changed: {error}."))
        receipt = await self._inbox.submit(answer, key=submission.key)
        return _respond(receipt, ending=self._content.ending(record.prompt))

    async def _tell_session(self, request: Request) -> Response:
        try:
            asked = msgspec.json.decode(await request.body(), type=SessionRequest)
        except (ValueError, msgspec.DecodeError) as error:
            return _respond(Receipt("invalid", f"Nothing was sent: {error}."))
        if not self._content.may_send():
            fix = "Put `web` in `notifications.transports`, and turn on `notifications.replies`."
            return _respond(Receipt("invalid", f"Sending from this page is off. {fix}"))
        if asked.key in self._receipts:
            return _respond(self._receipts[asked.key])
        if asked.action == "stop":
            receipt = await self._sessions.stop(asked.session_id, WEB, key=asked.key)
        else:
            text = RETRY if asked.action == "retry" else asked.text
            receipt = await self._sessions.send(asked.session_id, text, WEB, key=asked.key)
        if asked.key:
            self._receipts = dict([*self._receipts.items(), (asked.key, receipt)][-_RECEIPTS_KEPT:])
        return _respond(receipt)


def _respond(receipt: Receipt, **more: object) -> Response:
    code = {"accepted": 200, "late": 409, "invalid": 400}[receipt.status]
    return JSONResponse({"status": receipt.status, "message": receipt.message} | more, code)


def _explain(_: Request, error: Exception) -> Response:
    return PlainTextResponse(str(error), 503)
