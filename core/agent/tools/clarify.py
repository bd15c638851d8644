"""`clarify`: ask the person."""

from collections.abc import Sequence
from typing import Annotated

from msgspec import Meta, Struct

from core.agent.tool import Step, Tool, ToolError
from core.gate.for_model import explain_silence
from core.prompts import MAX_QUESTIONS, Question, format_value

_MAX_CHOICES = 20


class Asked(Struct, forbid_unknown_fields=True):
    question: Annotated[str, Meta(pattern=r"\S")]
    choices: Annotated[list[str], Meta(max_length=_MAX_CHOICES)] | None = None
    multi_select: bool | None = None

    def to_question(self, *, optional: bool) -> Question:
        choices = tuple(choice.strip() for choice in self.choices or () if choice.strip())
        return Question(
            self.question.strip(), choices, bool(self.multi_select and choices), optional=optional
        )


class Arguments(Struct, forbid_unknown_fields=True):
    questions: Annotated[list[Asked], Meta(min_length=1, max_length=MAX_QUESTIONS)]


async def _run(arguments: Arguments, step: Step) -> str:
    # Someone who can answer only some of the questions should not lose those answers.
    questions = [asked.to_question(optional=len(arguments.questions) > 1) for asked in arguments.questions]
    outcome = await step.ask(questions)
    answers = [
        f"{question.question}\nAnswer: {format_value(value) or '(left blank)'}"
        for question, value in zip(questions, outcome.values, strict=False)
    ]
    if outcome.status == "answered":
        return "\n\n".join(answers)
    if outcome.status == "deferred":
        step.agent.note(in_chat(questions[len(answers) :]))
        return "\n\n".join([*answers, explain_silence(outcome)])
    raise ToolError(explain_silence(outcome))


def in_chat(questions: Sequence[Question]) -> str:
    blocks = (
        "\n".join([q.question, "", *(f"- {choice}" for choice in q.choices)]).strip() for q in questions
    )
    return "\n\n".join([*blocks, "Reply here with your answer."])


CLARIFY = Tool(
    "clarify",
    "Ask the user up to five questions, when the answer changes what you do and you cannot find it out. "
    "They can always answer in their own words, so offer no 'other' choice. They may not answer at all.",
    kind="other",
    arguments=Arguments,
    title=lambda arguments: arguments.questions[0].question,
    run=_run,
)
