"""A session's saved events as the entries of its conversation, fit to be shown."""

import re
from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple

from core.gate.describe import presentable_start, presentable_title
from core.session.events import (
    Content,
    Event,
    Markdown,
    Note,
    Said,
    StepOpened,
    TurnBegan,
    TurnEnded,
    Verbatim,
)
from core.text.display import visible, without_terminal_codes
from core.text.redaction import redacted_end

_MESSAGE_CHARACTERS = 20_000
_OUTPUT_CHARACTERS = 4000
_FENCE = re.compile(r"^`{3,}\w*$\n?", re.MULTILINE)
_WITHHELD = "Its output is not shown here, because it may hold a secret."


class Entry(NamedTuple):
    # "person", "agent", "note" or "step".
    kind: str
    text: str
    # Only a step has these.
    title: str = ""
    status: str = ""


def is_shown(event: Event) -> bool:
    if isinstance(event, TurnEnded):
        return bool(event.failure) or event.ending == "stopped"
    return isinstance(event, TurnBegan | Said | Note | StepOpened)


def entry_of(event: Event, secret_free_steps: Collection[str]) -> Entry:
    """The entry for a condensed event. A step has its output only if it is in `secret_free_steps`."""
    match event:
        case TurnBegan(text=text, content=blocks):
            return Entry("person", _shortened(text or "\n".join(_texts(blocks))))
        case Said(text):
            return Entry("agent", _shortened(text))
        case Note(text):
            return Entry("note", _shortened(text.replace("**", "")))
        case StepOpened():
            output = _output(event.content)
            if (event.kind, event.status) == ("edit", "completed"):
                output = "Diffs are shown under Changes."
            elif output and event.id not in secret_free_steps:
                output = _WITHHELD
            return Entry("step", output, presentable_title(event.title), event.status)
    failure = event.failure if isinstance(event, TurnEnded) else ""
    return Entry("note", _shortened(failure or "The turn was stopped."))


def _shortened(text: str) -> str:
    rest = "\n[The rest is left out.]" if len(text) > _MESSAGE_CHARACTERS else ""
    return presentable_start(text.strip(), _MESSAGE_CHARACTERS) + rest


def _output(content: Sequence[Content]) -> str:
    """The end of a step's text. The diff of an edit is with the turn's changes."""
    texts = []
    for item in content:
        match item:
            case Markdown(text):
                texts.append(text)
            case Verbatim({"content": block}):
                texts += _texts([block])
    output = _FENCE.sub("", without_terminal_codes("\n".join(texts))).strip()
    start = "…" if len(output) > _OUTPUT_CHARACTERS else ""
    return start + visible(redacted_end(output, _OUTPUT_CHARACTERS))


def _texts(blocks: Iterable[object]) -> list[str]:
    """The text of ACP's blocks of content. An attached file may be a secret, so it is left out."""
    return [str(each["text"]) for each in blocks if isinstance(each, dict) and "text" in each]
