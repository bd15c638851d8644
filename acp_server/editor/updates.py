"""One session's stream of updates to the editor."""

from collections.abc import Iterator
from contextlib import contextmanager

from acp_server.editor.client import Client
from acp_server.wire.acp import Json, text_block


class SessionUpdates:
    def __init__(self, client: Client, session_id: str) -> None:
        self.client = client
        self.session_id = session_id
        self._in_turn = False
        self._held_notes: list[str] = []
        # Editors join neighbouring chunks, so a note must first end the text before it.
        self._mid_paragraph = False

    @contextmanager
    def turn(self) -> Iterator[None]:
        """ACP allows no update for a turn after its reply, so notes from between turns wait for this."""
        self._in_turn, self._mid_paragraph = True, False
        held, self._held_notes = self._held_notes, []
        for markdown in held:
            self.note(markdown)
        try:
            yield
        finally:
            self._in_turn = False

    def update(self, kind: str, /, **fields: object) -> None:
        update: Json = {"sessionUpdate": kind, **fields}
        self.client.peer.notify("session/update", {"sessionId": self.session_id, "update": update})

    async def say(self, text: str) -> None:
        self._mid_paragraph = True
        self.update("agent_message_chunk", content=text_block(text))
        await self.client.peer.outbox.drain()

    async def think(self, text: str) -> None:
        self.update("agent_thought_chunk", content=text_block(text))
        await self.client.peer.outbox.drain()

    def note(self, markdown: str) -> None:
        """A paragraph from Sayso itself."""
        if not self._in_turn:
            self._held_notes.append(markdown)
            return
        lead, self._mid_paragraph = "\n\n" if self._mid_paragraph else "", False
        self.update("agent_message_chunk", content=text_block(f"{lead}{markdown}\n\n"))
