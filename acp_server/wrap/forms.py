"""The agent's elicitations in the editor. One that can draw them gets them as the agent wrote them."""

from collections.abc import Iterator
from contextlib import contextmanager

from acp_server.editor.about import about
from acp_server.editor.cards import Cards
from acp_server.editor.late import LateClick
from acp_server.editor.permission import with_deadline
from acp_server.editor.transport import EditorTransport
from acp_server.wire.acp import Json
from acp_server.wire.frames import METHOD_NOT_FOUND, RpcError, parse
from acp_server.wrap.loose import object_at, overlaid, text_at
from core.errors import SaysoError
from core.gate.describe import presentable
from core.gate.forms import Form
from core.prompts import Answer, Outcome, Prompt, Value


class Elicitation:
    def __init__(self, params: Json) -> None:
        self.params = params
        self.mode = text_at(params, "mode") or "form"
        schema = object_at(params, "requestedSchema") if self.mode == "form" else {}
        message = "\n".join(filter(None, (text_at(params, "message"), text_at(params, "url"))))
        self.form = Form(message or "The agent has a question.", schema)
        self._names = [
            name for name, field in object_at(schema, "properties").items() if isinstance(field, dict)
        ]
        # The editor's own reply, if it drew the form.
        self.reply: Json | None = None

    @property
    def needs_only_a_yes(self) -> bool:
        """An empty form. A host that accepts by itself would answer it, so it is asked as a question."""
        return self.mode == "form" and not self._names

    def values(self, content: Json) -> list[Value]:
        """A filled-in form as answers to its questions, for the record."""
        if not self._names:
            return [self.form.questions[0].choices[0]]
        return [self._value(place, content.get(name)) for place, name in enumerate(self._names)]

    def _value(self, place: int, filled: object) -> Value:
        question, name = self.form.questions[place], self._names[place]
        labels = {}
        for label in map(presentable, filter(None, question.choices)):
            meant = self.form.content([*[""] * place, label])[name]
            labels[str(meant[0] if question.multi_select else meant)] = label
        picks = filled if isinstance(filled, list) else [] if filled is None else [filled]
        shown = tuple(labels.get(str(pick), str(pick)) for pick in picks)
        return shown if question.multi_select else "; ".join(shown)


class FormsTransport:
    def __init__(self, cards: Cards) -> None:
        self._updates = cards.updates
        self._usual = EditorTransport(cards)
        self._elicitations: dict[str, Elicitation] = {}
        self._late_clicks: dict[str, LateClick] = {}
        self._asked_as_usual: set[str] = set()

    @contextmanager
    def standing_for(self, call_id: str, elicitation: Elicitation) -> Iterator[None]:
        self._elicitations[call_id] = elicitation
        try:
            yield
        finally:
            self._elicitations.pop(call_id, None)

    async def ask(self, prompt: Prompt) -> Answer | None:
        elicitation = self._elicitations.get(prompt.call_id)
        in_session = bool(self._updates.session_id)
        client = self._updates.client
        can_draw = (
            elicitation and client.offers("elicitation", elicitation.mode) and client.quirks.draws_any_form
        )
        if elicitation and can_draw and not (elicitation.needs_only_a_yes and in_session):
            try:
                return await self._ask_as_written(prompt, elicitation)
            except RpcError as error:
                if error.code != METHOD_NOT_FOUND:
                    raise
        if not in_session:  # a card needs one
            return None
        self._asked_as_usual.add(prompt.id)
        return await self._usual.ask(prompt)

    async def settled(self, prompt: Prompt, outcome: Outcome) -> None:
        if late_click := self._late_clicks.pop(prompt.id, None):
            late_click.settled(outcome)
        if prompt.id in self._asked_as_usual:
            self._asked_as_usual.remove(prompt.id)
            await self._usual.settled(prompt, outcome)

    async def _ask_as_written(self, prompt: Prompt, elicitation: Elicitation) -> Answer:
        message = with_deadline(presentable(text_at(elicitation.params, "message")), prompt)
        params = overlaid(elicitation.params, {"message": message, "_meta": about(prompt)})
        late_click = self._late_clicks[prompt.id] = LateClick(self._updates, prompt)
        result = await self._updates.client.peer.request("elicitation/create", params, late_click.replied)
        reply = elicitation.reply = parse(result, Json)
        match reply.get("action"):
            case "accept" if any(values := elicitation.values(object_at(reply, "content"))):
                return Answer(prompt.id, prompt.digest, "answer", tuple(values))
            case "accept" | "decline":
                return prompt.decline()
            case "cancel":
                return Answer(prompt.id, prompt.digest, "dismiss")
        raise SaysoError("its reply to the form has no known action")
