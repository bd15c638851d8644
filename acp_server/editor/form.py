"""Questions as an `elicitation/create` form, which always has room for the person's own words."""

from collections.abc import Mapping, Sequence

from acp_server.wire.acp import Json
from acp_server.wire.relayed import RelayedElicitation, read_leniently
from core.gate.forms import Form
from core.prompts import Question, Value


class Elicitation:
    """A wrapped agent's own `elicitation/create`. An editor that can draw it gets it as it was written."""

    def __init__(self, params: Json) -> None:
        request = read_leniently(params, RelayedElicitation)
        self.params = params
        self.mode = request.mode or "form"
        self.message = request.message
        lead = "\n".join(filter(None, (request.message, request.url))) or "The agent has a question."
        self.form = Form(lead, request.requested_schema if self.mode == "form" else {})
        # The editor's own reply, if it drew the form.
        self.reply: Json | None = None

    @property
    def needs_only_a_yes(self) -> bool:
        """Whether the form is empty. A host that accepts by itself would answer it, so it becomes a card."""
        return self.mode == "form" and not self.form.has_fields


def form_schema(questions: Sequence[Question]) -> Json:
    """No field has a default: a form that is sent untouched must answer nothing."""
    properties: Json = {}
    required = []
    for number, question in enumerate(questions, 1):
        name, choices = f"q{number}", {"type": "string", "enum": list(question.choices)}
        if not question.choices:
            properties[name] = {"type": "string", "title": question.question}
        elif question.multi_select:
            properties[name] = {"type": "array", "title": question.question, "items": choices}
        else:
            properties[name] = {**choices, "title": question.question}
        if question.choices and question.own_words:
            properties[f"{name}_other"] = {"type": "string", "title": "Or in your own words"}
        elif not question.optional:
            required.append(name)
    return {"type": "object", "properties": properties, "required": required}


def form_content(questions: Sequence[Question], values: Sequence[Value]) -> Json:
    """The form as a client fills it in."""
    content: Json = {}
    for number, (question, value) in enumerate(zip(questions, values, strict=True), 1):
        given = [value] if isinstance(value, str) else value
        picks = [text for text in given if text in question.choices or not question.choices]
        if picks:
            content[f"q{number}"] = picks if question.multi_select and question.choices else picks[0]
        if own_words := ", ".join(text for text in given if text not in picks):
            content[f"q{number}_other"] = own_words
    return content


def form_values(questions: Sequence[Question], content: Mapping[str, str | list[str] | None]) -> list[Value]:
    def filled(name: str) -> list[str]:
        value = content.get(name) or []
        return [text for text in ([value] if isinstance(value, str) else value) if text.strip()]

    values: list[Value] = []
    for number, question in enumerate(questions, 1):
        picks = filled(f"q{number}") + filled(f"q{number}_other")
        values.append(tuple(picks) if question.multi_select else "; ".join(picks))
    return values
