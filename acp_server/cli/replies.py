"""What a line typed at a prompt means, in `sayso chat` and `sayso inbox --watch`."""

import re
from dataclasses import dataclass, field

from core.prompts import Answer, Choice, Prompt, Question, Value
from core.text import one_line
from transport_plugins.typed import interpret

_KEYS: dict[Choice, str] = {"deny": "n", "once": "y", "session": "s", "always": "a"}
_WORDS = {"no": "deny", "yes": "once", **{key: choice for choice, key in _KEYS.items()}}
_SKIP = "-"


@dataclass
class Reply:
    """An answer in the making."""

    prompt: Prompt
    by: str = ""
    values: list[Value] = field(default_factory=list)

    @property
    def menu(self) -> list[str]:
        prompt = self.prompt
        if prompt.kind == "approval":
            return [
                f"  {_KEYS[c]}  {one_line(prompt.label(c))}{' (a reason may follow)' * (c == 'deny')}"
                for c in prompt.choices
            ]
        question = prompt.questions[len(self.values)]
        step = f"({len(self.values) + 1}/{len(prompt.questions)}) " * (len(prompt.questions) > 1)
        ways = ["numbers" if question.multi_select else "a number"] * bool(question.choices)
        ways += ["your own words"] * question.own_words + ["nothing"] * question.optional
        choices = (f"  {number}  {one_line(choice)}" for number, choice in enumerate(question.choices, 1))
        return [step + question.question, *choices, f"Type {' or '.join(ways)}; {_SKIP} skips."]

    def take(self, line: str) -> Answer | None:
        """None if more questions follow. Raises ValueError, with a hint, for a line that is no answer."""
        line = line.strip()
        if self.prompt.kind == "approval":
            return self._decide(line)
        if line == _SKIP:
            return self.prompt.decline(by=self.by)
        question = self.prompt.questions[len(self.values)]
        value = _by_number(question, line) or interpret(question, line)
        if not question.accepts(value):
            raise ValueError("That is not one of the choices." if line else "This question needs an answer.")
        if len(self.values) + 1 == len(self.prompt.questions):
            return self.prompt.answer(*self.values, value, by=self.by)
        self.values.append(value)
        return None

    def _decide(self, line: str) -> Answer:
        word, _, reason = line.lower().partition(" ")
        choice = _WORDS.get(word, word)
        if choice == "deny":
            return self.prompt.decline(by=self.by, reason=line[len(word) :].strip())
        if reason or choice not in self.prompt.choices:
            raise ValueError(f"Type one of: {', '.join(_KEYS[c] for c in self.prompt.choices)}")
        return self.prompt.answer(choice, by=self.by)


def _by_number(question: Question, line: str) -> Value | None:
    """A choice that is itself a number wins over the choice in that place."""
    numbered = {str(number): choice for number, choice in enumerate(question.choices, 1)}
    picks = [
        word if word in question.choices else numbered.get(word, "") for word in re.split(r"[,\s]+", line)
    ]
    if not all(picks):
        return None
    if question.multi_select:
        return tuple(dict.fromkeys(picks))
    return picks[0] if len(picks) == 1 else None
