"""What happens in a session, as events that belong to no protocol.

Those in `SavedEvent` are stored in `state.db`, so their tags and fields are a format: only add to them.
"""

from collections.abc import Sequence
from typing import Any, Literal

from msgspec import Struct

from core.policy.confinement import Confined
from core.session.turn import Ending
from core.store.live import Pause

StepStatus = Literal["pending", "in_progress", "completed", "failed"]


class _Tagged(Struct, frozen=True, tag=str.lower, omit_defaults=True):
    """Stored with its class's name as its `type`."""


class Markdown(_Tagged, frozen=True):
    text: str


class FileDiff(_Tagged, frozen=True):
    path: str
    # None for a new file.
    old: str | None
    new: str


class Verbatim(_Tagged, frozen=True):
    """An item of a step's content as a wrapped agent sent it."""

    item: Any


Content = Markdown | FileDiff | Verbatim


class Location(Struct, frozen=True):
    path: str
    line: int | None = None


class Task(Struct, frozen=True, forbid_unknown_fields=True):
    """An entry of the plan."""

    content: str
    status: Literal["pending", "in_progress", "completed"] = "pending"
    priority: Literal["high", "medium", "low"] = "medium"


class Event(_Tagged, frozen=True):
    """The base of the events."""


class TurnBegan(Event, frozen=True):
    """A turn began, with a client's blocks of `content` or else with plain `text`."""

    message_id: str | None = None
    text: str = ""
    content: Sequence[Any] = ()


class TurnEnded(Event, frozen=True):
    ending: Ending = "finished"
    # Empty if a note has told of it.
    failure: str = ""


class Said(Event, frozen=True):
    """A piece of the agent's reply."""

    text: str
    message_id: str | None = None


class Thought(Event, frozen=True):
    """A piece of the agent's reasoning."""

    text: str
    message_id: str | None = None


class Note(Event, frozen=True):
    """A paragraph of Markdown from Sayso itself."""

    text: str
    message_id: str | None = None
    # A client shows it at once, even between turns.
    is_urgent: bool = False
    # It is no part of the turn before it, even if that has no end.
    is_between_turns: bool = False


class StepOpened(Event, frozen=True):
    id: str
    title: str
    kind: str = "other"
    content: Sequence[Content] = ()
    # The tool's own name, such as `terminal`, and its arguments.
    tool: str | None = None
    arguments: dict[str, Any] = {}
    status: StepStatus = "pending"
    locations: Sequence[Location] | None = None
    is_confined: Confined | None = None


class StepChanged(Event, frozen=True):
    """A field that is None stays as it was."""

    id: str
    status: StepStatus | None = None
    title: str | None = None
    kind: str | None = None
    content: Sequence[Content] | None = None
    locations: Sequence[Location] | None = None
    is_confined: Confined | None = None


class Planned(Event, frozen=True):
    tasks: Sequence[Task]


class ContextUsed(Event, frozen=True):
    """How many tokens of the model's window the conversation takes."""

    tokens: int
    window: int
    # What the session has cost so far, if that is known.
    cost: float | None = None
    currency: str = ""


SavedEvent = TurnBegan | TurnEnded | Said | Thought | Note | StepOpened | StepChanged | Planned | ContextUsed


class StepProgress(Event, frozen=True):
    """A running step's output so far. The next one replaces it, so a slow client may skip it."""

    id: str
    content: Sequence[Content]


class Alert(Event, frozen=True):
    """Plain text that a client may show apart from the chat. A note always says the same."""

    title: str
    description: str | None = None


class Compacting(Event, frozen=True):
    """The conversation is being replaced with a summary, or that has ended."""

    id: str
    status: Literal["in_progress", "completed", "failed", "cancelled"]
    error: str | None = None


class LongPause(Event, frozen=True):
    """The turn has been waiting for its model for long, or will. It comes once for each outage."""

    pause: Pause


class Relayed(Event, frozen=True):
    """A wrapped agent's update: the frame for a client of its protocol, and what it means for the rest."""

    frame: bytes
    meaning: Event | None = None


class Returned(Event, frozen=True):
    """A message from elsewhere that had been queued will get no turn."""

    text: str
    route: str
    # As a clause.
    cause: str


class Closed(Event, frozen=True):
    """The session has closed. It is the last event."""


class Changed(Event, frozen=True):
    """Something that subscribers read from the session itself has changed."""

    what: Literal["title", "options", "commands", "status"]
