"""An editor's attachment to a session, for the built-in agent and a wrapped one alike."""

import time
from collections.abc import Sequence
from typing import Protocol

import anyio

from acp_server.editor import cards
from acp_server.editor.buffers import EditorBuffers, OptionalBuffers
from acp_server.editor.client import Client
from acp_server.editor.terminal import EditorTerminal, has_usable_terminal
from acp_server.editor.transport import EditorTransport
from acp_server.editor.updates import SessionUpdates
from acp_server.wire import session_updates as wire
from acp_server.wire.acp import ConfigOption, Json, StopReason, TextBlock, timestamp
from acp_server.wire.agent_methods import PromptResult
from core.gate.describe import presentable
from core.jsonrpc.peer import WithFollowUp
from core.session import events
from core.session.clients import Attachment
from core.session.remote import origin
from core.session.session import Session
from core.session.turn import Ending, Turn, UserInput
from core.text.display import code_span

_REPEAT_AFTER_SECONDS = (0.25, 1, 4)
_STOP_REASONS: dict[Ending, StopReason] = {
    "finished": "end_turn",
    "failed": "end_turn",
    "stopped": "cancelled",
    "out_of_tokens": "max_tokens",
    "out_of_time": "max_turn_requests",
    "out_of_steps": "max_turn_requests",
    "refusal": "refusal",
}


class Pickers(Protocol):
    """What a session offers in the editor's pickers."""

    @property
    def mode_id(self) -> str: ...

    def options(self) -> Sequence[ConfigOption | Json]: ...

    def with_modes(self, opened: Json) -> Json:
        """The result that opened the session, with the mode and the options as they are now."""


class EditorSession:
    """Subscribes to a session, and shows its events to one editor as ACP updates."""

    def __init__(
        self, session: Session, client: Client, pickers: Pickers, *, lends_files: bool = True
    ) -> None:
        self.session = session
        self._client = client
        self._pickers = pickers
        self._updates = updates = SessionUpdates(client, session.id)
        # The mode and the options that the editor knows. None until it knows the session.
        self._shown: tuple[str, Sequence[ConfigOption | Json]] | None = None
        # The turns that this editor asked for, whose replies say how they ended.
        self._own_turns: set[Turn] = set()
        terminal = EditorTerminal(updates, session.steps, session.runtime.supervisor)
        buffers = OptionalBuffers if session.clients.is_detached else EditorBuffers
        self._attachment = Attachment(
            self._show,
            EditorTransport(updates, session.steps, lambda: session.gate.cwd),
            client.peer.outbox.drain,
            buffers(updates) if lends_files and client.offers("fs") else None,
            terminal if has_usable_terminal(client) else None,
        )
        session.clients.attach(self._attachment)
        if session.turn:
            updates.begin_turn()

    def detach(self) -> None:
        self.session.clients.detach(self._attachment)

    async def prompt(self, message: UserInput) -> Turn:
        """Give the session a message, and wait for its turn to end. Withdrawing the request stops it."""
        self._own_turns.add(turn := self.session.submit(message))
        try:
            await turn.wait()
        except anyio.get_cancelled_exc_class():
            if not self._client.peer.is_closed:  # what becomes of the turn then is up to the server
                self.session.withdraw(turn)
                with anyio.CancelScope(shield=True):
                    await turn.wait()
            raise
        finally:
            self._own_turns.remove(turn)
        return turn

    async def answer(self, message: UserInput) -> PromptResult:
        """The reply to `session/prompt`. Raises what ended the turn, if an error did."""
        if (turn := await self.prompt(message)).error:
            raise turn.error
        return prompt_result(turn)

    def withdraw(self, message: UserInput) -> None:
        """Stop the turn of a message that this editor sent."""
        for turn in [each for each in self._own_turns if each.message is message]:
            self.session.withdraw(turn)

    async def replay(self) -> None:
        """Show all that has happened in the session. Raises StoreError."""
        updates = self._updates
        for event in self.session.transcript.replay():
            match event:
                case events.TurnBegan():
                    updates.is_mid_paragraph = False
                    self._show_message(event)
                case events.TurnEnded("failed", failure) if failure:
                    updates.note(f"**Error:** {failure}", is_urgent=True)
                case events.Note(text, message_id):
                    updates.note(text, message_id, is_urgent=True)
                case _:
                    self._show_work(event)
            # A detached session may be in a turn, whose events must not get in between.
            if updates.is_backed_up and not self.session.clients.is_detached:
                await self._client.peer.outbox.drain()

    def join(self) -> None:
        """In place of a replay, take up the notes that the session has made since its last turn."""
        for event in self.session.transcript.held:
            if isinstance(event, events.Note):
                self._updates.note(event.text, event.message_id)

    def opened(self, result: Json) -> WithFollowUp:
        """The reply that opens the session, with the mode and the options as they are now."""
        self.knows_options()
        return WithFollowUp(self._pickers.with_modes(result), self.announce_commands)

    def knows_options(self) -> None:
        """Take note that a reply is about to give the editor the mode and the options."""
        self._shown = self._pickers.mode_id, self._pickers.options()

    def announce_commands(self) -> None:
        """Send the slash commands, and repeat them for an editor that may not yet know the session.

        Zed refuses a command that it has not been told of, and nothing says whether a list has arrived.
        """

        async def repeat() -> None:
            for seconds in _REPEAT_AFTER_SECONDS:
                await anyio.sleep(seconds)
                self._show_commands()

        self._show_commands()
        if self._client.quirks.drops_early_updates:
            self.session.background.start(repeat)

    def _show(self, event: events.Event) -> None:
        updates, turn = self._updates, self.session.turn
        match event:
            case events.Relayed(frame, meaning):
                updates.is_mid_paragraph |= isinstance(meaning, events.Said)
                self._client.peer.outbox.add(frame)
            case events.Note(text, message_id, is_urgent):
                updates.note(text, message_id, is_urgent=is_urgent)
            case events.TurnBegan():
                if turn not in self._own_turns:
                    self._show_message(event)
                updates.begin_turn()
            case events.TurnEnded(_, failure) if turn and turn not in self._own_turns:
                self._end_other_turn(turn, failure)
            case events.TurnEnded():
                updates.end_turn()
            case events.Changed("options") if self._shown:
                self._show_options(*self._shown)
            case events.Changed("commands") if self._shown:
                self._show_commands()
            case events.Changed("title") if not (header := self.session.journal.header).agent:
                updates.send(wire.SessionInfoUpdate(header.title, timestamp(time.time())))
            case _:
                self._show_work(event)

    def _show_work(self, event: events.Event) -> None:
        updates, client = self._updates, self._client
        match event:
            case events.Said(text, message_id):
                updates.is_mid_paragraph = True
                updates.send(wire.MessageChunk(TextBlock(text), message_id))
            case events.Thought(text, message_id):
                updates.send(wire.ThoughtChunk(TextBlock(text), message_id))
            case events.StepOpened():
                updates.send(cards.opened(event, client.quirks))
            case events.StepChanged(step_id):
                card = self.session.steps.get(step_id)
                updates.send(cards.changed(event, card.kind if card else "other", client.quirks))
            case events.StepProgress(step_id, content) if not updates.is_backed_up:
                updates.send(wire.ToolCallUpdate(step_id, content=cards.card_content(content)))
            case events.Planned(tasks):
                updates.send(wire.Plan([wire.PlanEntry(t.content, t.status, t.priority) for t in tasks]))
            case events.ContextUsed(tokens, window, cost, currency):
                updates.send(wire.Usage(tokens, window, None if cost is None else wire.Cost(cost, currency)))
            case events.Alert(title, description) if client.offers("session", "notices"):
                updates.send(wire.Notice("warning", title, description))
            case events.Compacting(compaction_id, status, error) if client.offers("session", "compaction"):
                updates.send(wire.Compaction(compaction_id, status, error))

    def _show_message(self, began: events.TurnBegan) -> None:
        for block in began.content or [TextBlock(began.text)]:
            self._updates.send(wire.UserChunk(block, began.message_id))

    def _end_other_turn(self, turn: Turn, failure: str) -> None:
        """Say how a turn went that this editor has no request open for."""
        if failure or turn.ending == "stopped":
            self._updates.note(f"**Error:** {failure}" if failure else "**Stopped.**")
        self._updates.end_turn()
        if not self._client.quirks.shows_other_turns:
            text, route = code_span(presentable(turn.message.text), 400), turn.message.route
            asked = f"Meanwhile, {text} was sent through {origin(route) if route else 'another client'}."
            words = "" if turn.only_reports else self.session.summary.last_words
            self._updates.note(f"{asked}\n\n{words}".strip())

    def _show_options(self, mode_id: str, options: Sequence[ConfigOption | Json]) -> None:
        now = self._shown = self._pickers.mode_id, self._pickers.options()
        if now[0] != mode_id:
            self._updates.send(wire.CurrentMode(now[0]))
        if now[1] != options:
            self._updates.send(wire.ConfigOptions(now[1]))

    def _show_commands(self) -> None:
        """List Sayso's commands after a wrapped agent's, and in place of any that have the same name."""
        ours = self.session.commands
        theirs = [listed for name, listed in self.session.agent_commands.items() if name not in ours]
        listed = (
            wire.AvailableCommand(name, each.description, wire.CommandInput(each.hint) if each.hint else None)
            for name, each in ours.items()
        )
        self._updates.send(wire.AvailableCommands([*theirs, *listed]))


def prompt_result(turn: Turn) -> PromptResult:
    """The result of `session/prompt`. Its `_meta` tells a script how the turn went."""
    has_failed = turn.ending not in ("finished", "stopped")
    verdict = {"refused": [outcome.status for outcome in turn.refusals], "failed": has_failed}
    stop_reason = "cancelled" if turn.stop_cause == "forbidden" else _STOP_REASONS[turn.ending]
    return PromptResult(stop_reason, meta={"sayso": verdict})
