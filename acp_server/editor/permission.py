"""A prompt as `session/request_permission`: an approval, or a question for a client that has no forms."""

import re

import msgspec

from acp_server.editor.client import Quirks
from acp_server.wire.acp import Json
from acp_server.wire.client_methods import PermissionOption
from core.prompts import Choice, Prompt, Question
from core.text.display import code_block, code_span, one_line
from core.text.time_format import format_duration

IN_CHAT = "answer_in_chat"
SKIP = "skip"

# Pickers clip a title at about this length.
_FITS_IN_TITLE = 80
# What a narrow side panel shows of a line that does not wrap.
_FITS_IN_PANEL = 48
# Markdown's marks, less an underscore inside a word, and the `--` that Zed would set as a dash.
_MARKUP = re.compile(r"[\\`*~\[<&#$|]|(?<=-)-|(?<![^\W_])_|_(?![^\W_])")


# Deny comes first and the wider grants last, because some clients preselect the first option of a kind.
APPROVAL_OPTIONS: dict[Choice, tuple[str, str]] = {
    "deny": ("deny", "reject_once"),
    "once": ("allow_once", "allow_once"),
    "session": ("allow_session", "allow_always"),
    "always": ("allow_always", "allow_always"),
    "edits": ("allow_all_edits", "allow_always"),
}
# The name on the wire of each field of a prompt that goes in `_meta.sayso`.
_META_FIELDS = {
    "promptId": "id",
    "timeoutSeconds": "timeout_seconds",
    "expiresAt": "expires_at",
    "offersAllEdits": "offers_all_edits",
    **{
        name: name
        for name in ("kind", "title", "detail", "syntax", "reason", "risk", "choices", "scope", "questions")
    },
    **{name: name for name in ("cwd", "agent", "task")},
}


def approval_options(prompt: Prompt, quirks: Quirks) -> dict[PermissionOption, Choice]:
    return {
        PermissionOption(option_id, prompt.label(choice), kind): choice
        for choice, (option_id, kind) in APPROVAL_OPTIONS.items()
        if choice in prompt.all_choices and (choice not in ("always", "edits") or quirks.tells_options_apart)
    }


def question_options(question: Question, quirks: Quirks) -> dict[PermissionOption, str]:
    """A host that approves by itself picks the first `allow_once`, so that one is never an answer."""
    choices = question.choices if quirks.tells_options_apart else ()
    return {
        PermissionOption(IN_CHAT, "Answer in chat", "allow_once"): "",
        **{
            PermissionOption(f"choice_{n}", one_line(choice), "allow_once"): choice
            for n, choice in enumerate(choices, 1)
        },
        PermissionOption(SKIP, "Skip", "reject_once"): "",
    }


def about(prompt: Prompt) -> Json:
    """A prompt as `_meta.sayso`, for clients that draw it themselves."""
    return {"sayso": {name: getattr(prompt, field) for name, field in _META_FIELDS.items()}}


def prompt_from(meta: Json) -> Prompt:
    return msgspec.convert({field: meta["sayso"][name] for name, field in _META_FIELDS.items()}, Prompt)


def with_deadline(title: str, seconds_left: float) -> str:
    return f"{title} (expires in {format_duration(seconds_left)})"


def literal_title(title: str, kind: str, quirks: Quirks) -> str:
    """`title`, such that `__init__.py` does not turn into a bold "init"."""
    return _escaped(title) if quirks.garbles_titles and kind != "execute" else title


def title_says_all(prompt: Prompt, kind: str, quirks: Quirks) -> bool:
    if prompt.detail not in prompt.title:
        return False
    return kind == "execute" if quirks.garbles_titles else len(prompt.title) <= _FITS_IN_TITLE


def action_text(prompt: Prompt, quirks: Quirks) -> str:
    """The whole action."""
    if quirks.clips_code and max(map(len, lines := prompt.detail.split("\n"))) > _FITS_IN_PANEL:
        # Unlike a block, a span wraps.
        return "  \n".join(code_span(line, len(line)) if line else "\N{NO-BREAK SPACE}" for line in lines)
    return code_block(prompt.detail, prompt.syntax)


def grounds_text(prompt: Prompt, session_cwd: str) -> str:
    """Why the policy asks, where it runs, and what a grant covers if that is too long for its button."""
    parts = [prompt.reason]
    if prompt.cwd != session_cwd:
        parts.append(f"It runs in {code_span(prompt.cwd, 400)}.")
    if len(prompt.label("session")) > _FITS_IN_PANEL:
        parts.append(f"A wider answer covers: {_escaped(prompt.scope)}")
    return "\n\n".join(parts)


def question_text(question: Question) -> str:
    """The choices again, because buttons clip long ones."""
    lines = [_escaped(question.question), "", *(f"- {_escaped(choice)}" for choice in question.choices)]
    if question.multi_select:
        lines += ["", "To pick several, answer in chat."]
    return "\n".join(lines).strip()


def _escaped(text: str) -> str:
    return _MARKUP.sub(r"\\\g<0>", text)
