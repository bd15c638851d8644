"""Reading an answer that a person typed."""

from core.prompts import Question, Value


def interpret(question: Question, text: str) -> Value:
    """A choice, in any case; several, between commas, where the question allows it; or else the text."""
    text = text.strip()
    if not question.multi_select:
        return _choice(question, text) or text
    if choice := _choice(question, text):
        return (choice,)
    parts = [part.strip() for part in text.split(",") if part.strip()]
    if any(_choice(question, part) for part in parts):
        return tuple(dict.fromkeys(_choice(question, part) or part for part in parts))
    return (text,) if parts else ()


def _choice(question: Question, text: str) -> str | None:
    if text in question.choices:
        return text
    alike = [choice for choice in question.choices if choice.strip().casefold() == text.casefold()]
    return alike[0] if len(alike) == 1 else None
