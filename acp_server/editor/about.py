"""A prompt as `_meta.sayso`, for clients that draw it themselves."""

import msgspec

from acp_server.wire.acp import Json
from core.prompts import Prompt

# The name on the wire of each field that goes there.
_FIELDS = {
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


def about(prompt: Prompt) -> Json:
    return {"sayso": {name: getattr(prompt, field) for name, field in _FIELDS.items()}}


def prompt_from(meta: Json) -> Prompt:
    return msgspec.convert({field: meta["sayso"][name] for name, field in _FIELDS.items()}, Prompt)
