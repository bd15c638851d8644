"""What a person sees of an action or of questions: all of it, less secrets, with nothing hidden."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

import msgspec

from core.policy.actions import Action, Command, Edit, McpCall, Read, Unknown
from core.prompts import Question
from core.redaction import redact
from core.store.ledger import ActionKind
from core.text import one_line, visible

_TITLE_LIMIT = 200


class Description(NamedTuple):
    action: ActionKind
    title: str
    detail: str
    syntax: Literal["bash", "diff", "json", "text"] = "text"


def presentable(text: str) -> str:
    return visible(redact(text))


def describe(action: Action) -> Description:
    kind, title, detail, syntax = _describe(action)
    return Description(kind, one_line(presentable(title), _TITLE_LIMIT), presentable(detail), syntax)


def _describe(action: Action) -> Description:
    match action:
        case Command(text):
            return Description("command", text, text, "bash")
        case Read(path):
            return Description("read", f"Read {path}", path)
        case Edit(paths, diff):
            return Description(
                "edit", f"Edit {', '.join(paths)}", diff or "\n".join(paths), "diff" if diff else "text"
            )
        case McpCall(server, tool, arguments):
            detail = msgspec.json.format(msgspec.json.encode(arguments)).decode()
            return Description("mcp", f"Call {tool} on {server}", detail, "json")
        case Unknown(title, detail):
            return Description("unknown", title, detail or title)


def presentable_question(question: Question) -> Question:
    choices = tuple(dict.fromkeys(map(presentable, question.choices)))
    return msgspec.structs.replace(question, question=presentable(question.question), choices=choices)


def describe_questions(questions: Sequence[Question]) -> Description:
    more = f" (and {len(questions) - 1} more)" if len(questions) > 1 else ""
    blocks = ("\n".join([q.question, *(f"- {choice}" for choice in q.choices)]) for q in questions)
    return Description("question", one_line(questions[0].question, _TITLE_LIMIT) + more, "\n\n".join(blocks))
