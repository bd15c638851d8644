"""What a session has in the editor, for the built-in agent and a wrapped one alike."""

from collections.abc import Iterator
from contextlib import contextmanager

from acp_server.editor.cards import Cards
from acp_server.editor.transport import EditorTransport
from acp_server.editor.updates import SessionUpdates
from acp_server.runtime import Runtime
from acp_server.wire.acp import StopReason
from acp_server.wire.agent_methods import PromptResult
from core.gate.context import SessionContext
from core.gate.session import SessionGate


class EditorSession:
    """A session's updates and cards, and the gate that asks through them."""

    def __init__(self, runtime: Runtime, updates: SessionUpdates, context: SessionContext) -> None:
        self.updates = updates
        self.cards = Cards(updates)
        self.transport = EditorTransport(self.cards, lambda: self.gate.cwd)
        queue = updates.client.prompt_queue
        self.gate = SessionGate(runtime.services, context, self.cards, self.transport, queue)
        self._config = runtime.config

    @contextmanager
    def turn(self) -> Iterator[None]:
        """Open a turn. When it ends, no card is left spinning, and the person knows why it stopped."""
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

    def reply(self, stop_reason: StopReason, *, failed: bool = False) -> PromptResult:
        """The result of `session/prompt`. Its `_meta` tells a script how the turn went."""
        refused = [outcome.status for outcome in self.cards.refusals]
        return PromptResult(stop_reason, meta={"sayso": {"refused": refused, "failed": failed}})

    def _show_config_notices(self) -> None:
        self._config.current()
        for notice in self._config.take_notices():
            self.cards.warn(notice)
