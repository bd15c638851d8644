"""The tool calls that a session has open in the editor, which draws each as a card."""

from dataclasses import dataclass, field

from acp_server.editor.permission import literal_title
from acp_server.editor.updates import SessionUpdates
from acp_server.wire.acp import Json, card_text
from core.prompts import Outcome, format_value
from core.text import code_span, visible
from core.time_format import format_duration


@dataclass
class Card:
    title: str
    kind: str = "other"
    # What it keeps showing during a prompt, such as a diff.
    content: list[Json] = field(default_factory=list)
    raw_input: Json = field(default_factory=dict)
    # A running command's output so far. Only the copy in the card's last update is saved.
    output: list[Json] = field(default_factory=list)


class Cards:
    """The gate's audience: it shows every decision on its card and, unless it is a plain yes, in the chat."""

    def __init__(self, updates: SessionUpdates) -> None:
        self.updates = updates
        # The outcomes of this turn that were neither a yes nor an answer.
        self.refusals: list[Outcome] = []
        self._open: dict[str, Card] = {}

    def get(self, call_id: str) -> Card | None:
        return self._open.get(call_id)

    def open(self, call_id: str, card: Card, **fields: object) -> None:
        self._open[call_id] = card
        shown = {
            "title": self._literal(card.title, card.kind),
            "kind": card.kind,
            "content": card.content,
            "rawInput": card.raw_input,
        }
        self.updates.update("tool_call", toolCallId=call_id, status="pending", **shown, **fields)

    def update(self, call_id: str, **fields: object) -> None:
        if card := self._open.get(call_id):
            if "title" in fields:
                fields["title"] = self._literal(str(fields["title"]), str(fields.get("kind", card.kind)))
            self.updates.update("tool_call_update", toolCallId=call_id, **fields)

    def close(self, call_id: str, status: str, **fields: object) -> None:
        self.update(call_id, status=status, **fields)
        self._open.pop(call_id, None)

    def close_all(self) -> None:
        """Leave no card spinning."""
        for call_id, card in list(self._open.items()):
            output = {"content": card.output} if card.output else {}
            self.close(call_id, "failed", title=f"Stopped: {card.title}", **output)

    def warn(self, text: str) -> None:
        self.updates.note(f"**Warning:** {text}")

    def decided(self, call_id: str, title: str, outcome: Outcome) -> None:
        card = self._open.get(call_id) or Card(title)
        if outcome.status in ("approved", "answered", "deferred", "unasked"):
            if outcome.was_asked:
                self.update(call_id, title=card.title, status="in_progress", content=card.content)
            if outcome.status == "answered":
                answers = (code_span(visible(format_value(value)), 400) for value in outcome.values if value)
                self.updates.note(f"{outcome.summary}: {', '.join(answers)}")
            elif outcome.was_asked and outcome.decided_by != "editor":
                self.updates.note(f"{outcome.summary}: {code_span(title)}.")
            return
        self.refusals.append(outcome)
        # Zed hides the text of a failed `execute` card. As `other`, it shows the title with a red cross.
        verdict = f"{outcome.summary.partition(':')[0]}: {title}"
        sentence = f"{outcome.summary}. {consequence(title, outcome)}"
        self.close(call_id, "failed", title=verdict, kind="other", content=[card_text(sentence)])
        if outcome.status == "expired":
            waited = format_duration(outcome.timeout_seconds)
            self.updates.note(
                f"**Expired** with no answer within {waited}. {consequence(title, outcome)} "
                "Send `/retry` to be asked again."
            )
        elif not (outcome.status == "denied" and outcome.decided_by == "editor"):
            self.updates.note(sentence)

    def _literal(self, title: str, kind: str) -> str:
        return literal_title(title, kind, self.updates.client.quirks)


def consequence(title: str, outcome: Outcome) -> str:
    if outcome.kind == "approval":
        return f"Nothing ran: {code_span(title)}."
    return f"No answer was given to {code_span(title)}."
