"""Turns a form (a flat JSON Schema, as in MCP and ACP elicitation) into questions, and back."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from msgspec.structs import replace

from core.gate.describe import presentable
from core.prompts import Question, Value

_YES_NO = {"Yes": True, "No": False}
_OWN_WORDS_SUFFIXES = ("_custom", "_other")
_NUMBERS: dict[str, Callable[[str], float]] = {"integer": int, "number": float}


class Form:
    """A form's fields as `questions`, with the conversions between their answers and its content."""

    def __init__(self, message: str, schema: Mapping[str, Any]) -> None:
        properties = schema.get("properties")
        named = properties.items() if isinstance(properties, dict) else ()
        self._fields = {name: field for name, field in named if isinstance(field, dict)}
        required = _listed(schema, "required")
        # For a choice, the text field beside it that takes the person's own words. The two are one question.
        self._own_words = {
            name: other
            for name, field in self._fields.items()
            for other in (name + suffix for suffix in _OWN_WORDS_SUFFIXES)
            if _options(field) and name not in required and _is_free_text(self._fields.get(other))
        }
        for other in self._own_words.values():
            self._fields.pop(other, None)
        asked = [
            _question(name, field, optional=name not in required, lead="" if index else message)
            for index, (name, field) in enumerate(self._fields.items())
        ]
        asked = [
            replace(q, own_words=True) if name in self._own_words else q
            for name, q in zip(self._fields, asked, strict=True)
        ]
        # A form with no fields asks only for a go-ahead.
        self.questions = asked or [Question(message, ("Continue",), own_words=False)]

    @property
    def has_fields(self) -> bool:
        return bool(self._fields)

    def values(self, content: Mapping[str, Any]) -> list[Value]:
        """A filled-in form as answers to its questions, for the record."""
        if not self._fields:
            return [self.questions[0].choices[0]]
        return [
            _shown(field, content.get(name), content.get(self._own_words.get(name, "")) or None)
            for name, field in self._fields.items()
        ]

    def content(self, values: Sequence[Value]) -> dict[str, Any]:
        """The filled-in form. Raises ValueError, naming the field, for a value that does not fit its type."""
        filled: dict[str, Any] = {}
        for (name, field), answer in zip(self._fields.items(), values, strict=False):
            value = answer
            if name in self._own_words:
                value, words = _split_own_words(field, answer)
                filled |= {self._own_words[name]: words} if words else {}
            try:
                if value:
                    filled[name] = _typed(field, value)
            except (KeyError, ValueError):
                raise ValueError(f"{value!r} does not fit the {field.get('type')} field {name!r}") from None
        return filled


def _question(name: str, field: Mapping[str, Any], *, optional: bool, lead: str) -> Question:
    label = ": ".join(str(field[key]) for key in ("title", "description") if field.get(key)) or name
    options = _options(field)
    text = "\n".join(dict.fromkeys(filter(None, (lead, label))))
    return Question(
        text, tuple(options), field.get("type") == "array", own_words=not options, optional=optional
    )


def _options(field: Mapping[str, Any]) -> Mapping[str, Any]:
    """What a person may pick, each with the value that it stands for."""
    if field.get("type") == "boolean":
        return _YES_NO
    if isinstance(field.get("items"), dict):
        return _options(field["items"])
    alternatives = _listed(field, "oneOf") or _listed(field, "anyOf")
    titled = [option for option in alternatives if isinstance(option, dict) and "const" in option]
    if titled:
        return {str(option.get("title") or option["const"]): option["const"] for option in titled}
    values = _listed(field, "enum")
    return dict(zip(map(str, _listed(field, "enumNames") or values), values, strict=False))


def _listed(schema: Mapping[str, Any], key: str) -> Sequence[Any]:
    """Another program wrote the schema, so what should be a list may be anything."""
    return found if isinstance(found := schema.get(key), list) else ()


def _is_free_text(field: Mapping[str, Any] | None) -> bool:
    return field is not None and field.get("type") == "string" and not _options(field)


def _split_own_words(field: Mapping[str, Any], answer: Value) -> tuple[tuple[str, ...], str]:
    """The choices in an answer, and the rest of it."""
    given, labels = [answer] if isinstance(answer, str) else answer, set(map(presentable, _options(field)))
    return tuple(each for each in given if each in labels), ", ".join(e for e in given if e not in labels)


def _shown(field: Mapping[str, Any], filled: object, own_words: object) -> Value:
    labels = {str(meant): presentable(label) for label, meant in _options(field).items() if label}
    picks = [*(filled if isinstance(filled, list) else [filled]), own_words]
    shown = tuple(labels.get(str(pick), str(pick)) for pick in picks if pick is not None)
    return shown if field.get("type") == "array" else "; ".join(shown)


def _typed(field: Mapping[str, Any], value: Value) -> Any:
    picks: list[Any] = [value] if isinstance(value, str) else list(value)
    if options := _options(field):
        shown = {presentable(label): meant for label, meant in options.items()}
        picks = [shown[pick] for pick in picks]
    elif parse := _NUMBERS.get(str(field.get("type"))):
        picks = [parse(pick) for pick in picks]
        if not all(map(math.isfinite, picks)):
            raise ValueError
    return picks if field.get("type") == "array" else picks[0]
