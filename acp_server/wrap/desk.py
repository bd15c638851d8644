"""A session's desk in an editor where the agent, not Sayso, writes the chat and draws most cards."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from acp_server.editor.cards import Card, Cards
from acp_server.editor.client import Client
from acp_server.editor.session import EditorSession
from acp_server.editor.updates import SessionUpdates
from acp_server.runtime import Runtime
from acp_server.wire.acp import Json
from acp_server.wrap.calls import Call
from acp_server.wrap.forms import FormsTransport
from acp_server.wrap.loose import list_at
from core.gate.describe import presentable
from core.text import one_line

_KINDS = ("read", "edit", "delete", "move", "search", "execute", "think", "fetch", "switch_mode")


class SharedFeed(SessionUpdates):
    def __init__(self, client: Client, session_id: str) -> None:
        super().__init__(client, session_id)
        self._reasons_to_speak = 0

    def agent_spoke(self) -> None:
        self._mid_paragraph = True

    @contextmanager
    def speaking(self) -> Iterator[None]:
        """The agent is at work, perhaps between turns, so notes about that work cannot wait for one."""
        self._reasons_to_speak += 1
        try:
            yield
        finally:
            self._reasons_to_speak -= 1

    def note(self, markdown: str) -> None:
        in_turn, self._in_turn = self._in_turn, self._in_turn or self._reasons_to_speak > 0
        super().note(markdown)
        self._in_turn = in_turn

    def update(self, kind: str, /, **fields: object) -> None:
        if self.session_id:  # a form may belong to no session
            super().update(kind, **fields)


class SharedCards(Cards):
    def __init__(self, updates: SessionUpdates) -> None:
        super().__init__(updates)
        self._drawn: set[str] = set()

    @contextmanager
    def borrowed(self, call: Call, title: str, diffs: Sequence[Json] = ()) -> Iterator[None]:
        """Use the call's card for a prompt, and then leave it to the agent.

        `diffs` take the place of the prompt's own text, so they must show the whole action.
        """
        raw_input = {name: presentable(value) for name, value in call.input.items() if isinstance(value, str)}
        kind = call.kind if call.kind in _KINDS else "other"
        card = Card(one_line(presentable(title), 200), kind, list(diffs), raw_input)
        if call.needs_card:
            call.needs_card = False
            self._drawn.add(call.id)
            self.open(call.id, card)
        self._open[call.id] = card
        try:
            yield
        finally:
            if not self.get(call.id):
                self._drawn.discard(call.id)
            elif (content := list_at(call.fields, "content")) != card.content:
                self.update(call.id, content=content)
            self._open.pop(call.id, None)

    def taken_over(self, call: Call) -> None:
        """The agent has begun to update a card that Sayso drew."""
        self._drawn.discard(call.id)

    def close_drawn(self) -> None:
        """Leave none of Sayso's own cards spinning."""
        for call_id in self._drawn - self._open.keys():
            self.updates.update("tool_call_update", toolCallId=call_id, status="completed")
        self._drawn &= self._open.keys()

    def close_all(self) -> None:
        """A card that is still open holds a sub-agent's prompt, which may outlive the turn."""
        self.close_drawn()


class SharedDesk(EditorSession):
    updates: SharedFeed
    cards: SharedCards

    def __init__(self, runtime: Runtime, client: Client, session_id: str, cwd: str) -> None:
        cards = SharedCards(SharedFeed(client, session_id))
        self.editor = FormsTransport(cards)
        super().__init__(runtime, cwd, cards, self.editor)
