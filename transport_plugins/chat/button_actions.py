"""What a click or a typed reply does to a prompt. Pure: the caller keeps the draft."""

import re

from core.gate.answer_draft import AnswerDraft
from core.prompts import Answer, Prompt
from transport_plugins.chat.cards import Card
from transport_plugins.typed import interpret


class RefusedInputError(Exception):
    """The click or reply changes nothing. The message tells the person why."""


def apply_input(
    prompt: Prompt, draft: AnswerDraft, card: Card, payload: str, text: str = "", by: str = ""
) -> Answer | AnswerDraft:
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
        return draft.toggle(int(number))
    question = draft.question(prompt)
    value = question.choices[int(number)] if action == "pick" else interpret(question, text)
    try:
        return draft.give(prompt, value, by=by)
    except ValueError as error:
        raise RefusedInputError(str(error)) from None
