"""How known agents word their calls and requests. All are tried, since a fork hides which one runs."""

import re
from collections.abc import Sequence

from acp_server.wire.acp import Json
from acp_server.wrap.json_access import at, list_at, object_at, text_at
from core.prompts import Question, Value, format_value

# With one of these arguments, Claude's or Qwen's, a command goes on after its call has ended.
BACKGROUND_KEYS = ("run_in_background", "is_background")
# The id of Codex's `reject_once` option, which also ends its turn.
TURN_ENDING_OPTION = "cancel"
_EXTRA_PERMISSIONS = re.compile(r"(?i)additional_?permissions|grant_?root|network_?approval_?context")


def searches_workspace(title: str) -> bool:
    """Whether a search of Gemini's, titled `'PATTERN' in GLOB within FOLDER`, stays in the workspace."""
    return title.startswith("'") and " within .." not in title and " across all " not in title


def is_memory_recall(tool_call: Json) -> bool:
    """Whether a read is Claude's own look at its notes, which is no tool call and so reaches no hook."""
    return text_at(tool_call, "_meta", "claudeCode", "toolName") == "memory_recall"


def moves_to_background(update: Json) -> bool:
    """Whether Claude says that a command goes on without its call, as one does that runs out of time."""
    return bool(at(update, "_meta", "claudeCode", "toolResponse", "backgroundTaskId"))


def extra_permissions(request: Json) -> object:
    """What a request of Codex's wants besides its step: a command's in its input, an edit's in `_meta`."""
    for key, value in request.items():
        if _EXTRA_PERMISSIONS.fullmatch(key) and value:
            return value
        if isinstance(value, dict) and (found := extra_permissions(value)):
            return found
    return None


def asks_again_for_step(request: Json) -> bool:
    """Whether a request is the first of two: opencode asks about a command's folders, and then about it."""
    return "directories" in object_at(request, "toolCall", "rawInput")


def questions_in(tool_call: Json) -> tuple[Question, ...]:
    """The questions that Qwen puts to the person by way of a permission request."""
    return tuple(map(_question, list_at(tool_call, "_meta", "qwenQuestions")))


def answers(values: Sequence[Value]) -> Json:
    """What to add to the reply to such a request."""
    return {"answers": {str(number): format_value(value) for number, value in enumerate(values)}}


def _question(asked: object) -> Question:
    choices = tuple(filter(None, (text_at(option, "label") for option in list_at(asked, "options"))))
    return Question(text_at(asked, "question") or "?", choices, at(asked, "multiSelect") is True)
