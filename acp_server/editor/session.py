"""What a session has in the editor, for the built-in agent and a wrapped one alike."""

from collections.abc import Iterator
from contextlib import contextmanager

from acp_server.editor.cards import Cards
from acp_server.runtime import Runtime
from acp_server.wire.acp import Json, StopReason
from core.gate.context import SessionContext
from core.gate.session import SessionGate
from core.gate.transport import Transport


class EditorSession:
    def __init__(self, runtime: Runtime, cwd: str, cards: Cards, editor: Transport) -> None:
        self.updates = updates = cards.updates
        self.cards = cards
        context = SessionContext(id=updates.session_id, cwd=cwd)
        self.gate = SessionGate(runtime.services, context, cards, editor, updates.client.prompt_queue)
        self._config = runtime.config

    @contextmanager
    def turn(self) -> Iterator[None]:
        self.gate.begin_turn()
        self.cards.refusals.clear()
        with self.updates.turn():
            self._show_config_notices()
            try:
                yield
            finally:
                self.cards.close_all()
                self._show_config_notices()
                if self.gate.tripped:
                    self.updates.note(
                        f"**Stopped:** {self.gate.breaker.refusals} prompts in a row were refused or "
                        "went unanswered (`approvals.denial_breaker_threshold`). Send a message to go on."
                    )

    def reply(self, stop_reason: StopReason, *, failed: bool = False) -> Json:
        """The result of `session/prompt`. Its `_meta` tells a script how the turn went."""
        refused = [outcome.status for outcome in self.cards.refusals]
        return {"stopReason": stop_reason, "_meta": {"sayso": {"refused": refused, "failed": failed}}}

    def _show_config_notices(self) -> None:
        self._config.current()
        for notice in self._config.take_notices():
            self.cards.warn(notice)
