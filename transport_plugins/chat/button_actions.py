"""What a click or a typed reply does to a prompt. Pure: the caller keeps the draft."""

import re

from core.prompts import Answer, Prompt, Value
from transport_plugins.chat.cards import Card, Draft
from transport_plugins.typed import interpret


class RefusedInputError(Exception):
    """The click or reply changes nothing. The message tells the person why."""


def apply_input(
    prompt: Prompt, draft: Draft, card: Card, payload: str, text: str = "", by: str = ""
) -> Answer | Draft:
    """Apply a click or a reply. Only what `card` offers counts; anything else raises RefusedInputError."""
    if not payload or payload not in (card.typing_payload, *(button.payload for button in card.buttons)):
        raise RefusedInputError("That is no longer on offer, so nothing changed.")
    action, number = re.findall(r"([a-z]+)(\d*)$", payload)[0]
    if action == "deny":
        return prompt.decline(by=by)
    if prompt.kind == "approval":
        return (
            prompt.decline(by=by, reason=text.strip()) if action == "type" else prompt.answer(action, by=by)
        )
    if action in ("tick", "untick"):
        return Draft(draft.values, tuple(sorted({*draft.ticked} ^ {int(number)})))

    question = prompt.questions[len(draft.values)]
    value: Value = question.choices[int(number)] if action == "pick" else interpret(question, text)
    if not isinstance(value, str):
        value = tuple(dict.fromkeys([*(question.choices[index] for index in draft.ticked), *value]))
    if not question.accepts(value):
        raise RefusedInputError(
            "That is not one of the choices." if value else "Give an answer first, or skip."
        )
    values = (*draft.values, value)
    return prompt.answer(*values, by=by) if len(values) == len(prompt.questions) else Draft(values)
