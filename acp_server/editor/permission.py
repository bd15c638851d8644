"""A prompt as `session/request_permission`: an approval, or a question for a client that has no forms."""

from typing import NamedTuple

from acp_server.editor.client import Quirks
from acp_server.wire.acp import Json
from core.config.wording import format_duration
from core.prompts import Choice, Prompt, Question
from core.text import code_block, one_line

IN_CHAT = "answer_in_chat"
SKIP = "skip"


class Option(NamedTuple):
    id: str
    name: str
    kind: str

    def to_wire(self) -> Json:
        return {"optionId": self.id, "name": self.name, "kind": self.kind}


# Deny comes first and the wider grant last, because some clients preselect the first option of a kind.
_APPROVAL_OPTIONS: dict[Choice, tuple[str, str]] = {
    "deny": ("deny", "reject_once"),
    "once": ("allow_once", "allow_once"),
    "session": ("allow_session", "allow_always"),
    "always": ("allow_always", "allow_always"),
}


def approval_options(prompt: Prompt, quirks: Quirks) -> dict[Option, Choice]:
    return {
        Option(option_id, prompt.label(choice), kind): choice
        for choice, (option_id, kind) in _APPROVAL_OPTIONS.items()
        if choice in prompt.choices and (choice != "always" or quirks.tells_options_apart)
    }


def question_options(question: Question, quirks: Quirks) -> dict[Option, str]:
    """A host that approves by itself picks the first `allow_once`, so that one is never an answer."""
    choices = question.choices if quirks.tells_options_apart else ()
    return {
        Option(IN_CHAT, "Answer in chat", "allow_once"): "",
        **{
            Option(f"choice_{n}", one_line(choice), "allow_once"): choice
            for n, choice in enumerate(choices, 1)
        },
        Option(SKIP, "Skip", "reject_once"): "",
    }


def with_deadline(title: str, prompt: Prompt) -> str:
    return f"{title} (expires in {format_duration(prompt.timeout_seconds)})"


def approval_text(prompt: Prompt) -> str:
    """The whole action, and why it is being asked about."""
    return f"{code_block(prompt.detail, prompt.syntax)}\n\n{prompt.reason}".strip()


def question_text(question: Question) -> str:
    """The choices again, because buttons clip long ones."""
    lines = [question.question, "", *(f"- {choice}" for choice in question.choices)]
    if question.multi_select:
        lines += ["", "To pick several, answer in chat."]
    return "\n".join(lines).strip()
