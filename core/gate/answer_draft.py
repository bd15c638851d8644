"""An answer in the making, for every surface that asks a prompt's questions one at a time."""

from msgspec import Struct
from msgspec.structs import replace

from core.prompts import Answer, Prompt, Question, Value


class AnswerDraft(Struct, frozen=True):
    """How far a person has come with a prompt's questions.

    It does not hold the prompt, so that it can be stored as JSON between two clicks.

        step = AnswerDraft()
        while isinstance(step, AnswerDraft):
            step = step.give(prompt, input(step.question(prompt).question))
    """

    values: tuple[Value, ...] = ()
    # The indexes of the choices that are ticked in the current question, if it is multi-select.
    ticked: tuple[int, ...] = ()

    def question(self, prompt: Prompt) -> Question:
        """The question to ask now."""
        return prompt.questions[len(self.values)]

    def position(self, prompt: Prompt) -> str:
        """Such as "2/3", or empty if the prompt has only one question."""
        count = len(prompt.questions)
        return f"{len(self.values) + 1}/{count}" if count > 1 else ""

    def toggle(self, index: int) -> "AnswerDraft":
        """Tick or untick a choice of the current question."""
        return replace(self, ticked=tuple(sorted({*self.ticked} ^ {index})))

    def give(self, prompt: Prompt, value: Value, *, by: str = "") -> "Answer | AnswerDraft":
        """Answer the current question, and return the next draft or, after the last question, the answer.

        What is ticked is added to a tuple. Questions that were all left empty count as skipped.
        Raises ValueError, with a hint for the person, if the question does not accept the value.
        """
        question = self.question(prompt)
        if not isinstance(value, str):
            value = tuple(dict.fromkeys([*(question.choices[index] for index in self.ticked), *value]))
        if not question.accepts(value):
            raise ValueError("That is not one of the choices." if value else "This question needs an answer.")
        values = (*self.values, value)
        if len(values) < len(prompt.questions):
            return AnswerDraft(values)
        if not any(values):
            return prompt.decline(by=by)
        return Answer(prompt.id, prompt.digest, "answer", values, by)

    def defer(self, prompt: Prompt) -> Answer:
        """Keep the answers so far, and leave the other questions to the chat."""
        return Answer(prompt.id, prompt.digest, "defer", self.values)
