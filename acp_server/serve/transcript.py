"""What the editor was shown of a session: saved as it is sent, and sent again on a load."""

from collections.abc import Iterable, Iterator, Sequence

from acp_server.editor.client import Client
from acp_server.editor.updates import SessionUpdates, new_message_id
from acp_server.wire.acp import Block, Json, TextBlock, card_text
from acp_server.wire.session_updates import (
    MessageChunk,
    Plan,
    ThoughtChunk,
    ToolCall,
    ToolCallUpdate,
    Update,
    Usage,
)
from core.store.journal import Journal, Text

# The kind of a piece of text is that of its update, then a space and its message's id if it has one.
Entry = Json | Text

# Two entries that are not ACP's, around each turn.
_BEGIN, _END = "turn_began", "turn_ended"
_CUT_OFF = "\n\n**Interrupted:** Sayso stopped before this turn was over. Send a message to go on.\n\n"


class SavedUpdates(SessionUpdates):
    """Sends a session's updates, and adds to its journal those that a load must show again."""

    def __init__(self, client: Client, journal: Journal) -> None:
        super().__init__(client, journal.header.id)
        self._journal = journal

    def send(self, update: Update) -> None:
        super().send(update)
        match update:
            case MessageChunk(content, message_id):
                self._journal.add_text("display", f"agent_message_chunk {message_id}", content.text)
            case ThoughtChunk(content, message_id):
                self._journal.add_text("display", f"agent_thought_chunk {message_id}", content.text)
            case ToolCallUpdate(status=None, title=None, locations=None):
                pass  # a countdown or the output so far, which the card's last update replaces
            case ToolCall() | ToolCallUpdate() | Plan() | Usage():
                self._journal.add("display", update)

    def turn_began(self, prompt: Sequence[Block]) -> None:
        self._journal.add("display", {"sessionUpdate": _BEGIN, "prompt": prompt, "id": new_message_id()})

    def turn_failed(self, error: str) -> None:
        """The editor gets it as the turn's reply, which a load does not repeat."""
        self._journal.add_text("display", "agent_message_chunk", f"\n\n**Error:** {error}\n\n")

    def turn_ended(self) -> None:
        self._journal.add("display", {"sessionUpdate": _END})


def replay(entries: Iterable[Entry]) -> Iterator[Json]:
    """The updates that rebuild the session, with each tool call once and as it ended."""
    turn = _Turn(ended=True)
    for entry in entries:
        if isinstance(entry, dict) and entry["sessionUpdate"] == _BEGIN:
            yield from turn.updates()
            turn = _Turn(ended=False)
            yield from (_chunk("user_message_chunk", block, entry.get("id")) for block in entry["prompt"])
        else:
            turn.add(entry)
    yield from turn.updates()


class _Turn:
    def __init__(self, *, ended: bool) -> None:
        self._ended = ended
        self._parts: list[Json | tuple[str, list[str]]] = []
        self._cards: dict[str, Json] = {}

    def add(self, entry: Entry) -> None:
        if isinstance(entry, tuple):
            kind, text = entry
            if self._parts and isinstance(last := self._parts[-1], tuple) and last[0] == kind:
                last[1].append(text)
            else:
                self._parts.append((kind, [text]))
        elif (kind := entry["sessionUpdate"]) == _END:
            self._ended = True
        elif kind == "tool_call_update":
            self._cards.get(entry["toolCallId"], {}).update(entry, sessionUpdate="tool_call")
        else:
            self._parts.append(entry)
            if kind == "tool_call":
                self._cards[entry["toolCallId"]] = entry

    def updates(self) -> Iterator[Json]:
        for card in self._cards.values():
            card |= _as_left_open(card)
        if not self._ended:
            last = next((part[0] for part in self._parts[-1:] if isinstance(part, tuple)), "")
            self.add((last if last.startswith("agent_message_chunk") else "agent_message_chunk", _CUT_OFF))
        for part in self._parts:
            if isinstance(part, tuple):
                kind, _, message_id = part[0].partition(" ")
                yield _chunk(kind, TextBlock("".join(part[1])), message_id)
            else:
                yield part


def _chunk(kind: str, content: object, message_id: str | None) -> Json:
    return {"sessionUpdate": kind, "content": content} | ({"messageId": message_id} if message_id else {})


def _as_left_open(card: Json) -> Json:
    if card["status"] == "pending":
        verdict, sentence = "Not run", "Sayso stopped before this had an answer. Nothing ran."
    elif card["status"] == "in_progress":
        verdict, sentence = "Interrupted", "Sayso stopped during this step. It may have run in part."
    else:
        return {}
    title = f"{verdict}: {card['title']}"
    return {"status": "failed", "kind": "other", "title": title, "content": [card_text(sentence)]}
