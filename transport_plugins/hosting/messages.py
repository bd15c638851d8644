"""What Sayso and a plugin's process say to each other, as lines of JSON."""

from typing import Any

from msgspec import Struct

from core.prompts import Answer, Notice, Outcome, Prompt


class Start(Struct):
    """The first line."""

    name: str
    options: dict[str, Any]
    config_dir: str
    state_dir: str
    # The longest outage to sit through, if there is a limit besides the deadline.
    max_outage: float | None
    # Whether it is in `notifications.transports`, and whether `notifications.replies` is on for it.
    gets_notices: bool = False
    takes_replies: bool = False


class Ask(Struct, tag=True):
    prompt: Prompt


class Withdraw(Struct, tag=True):
    prompt_id: str


class Settle(Struct, tag=True):
    prompt: Prompt
    outcome: Outcome


class StopListening(Struct, tag=True):
    pass


class Notify(Struct, tag=True):
    number: int
    notice: Notice


Order = Ask | Withdraw | Settle | StopListening | Notify


class Began(Struct, tag=True):
    """The plugin's `ask` is being called."""

    prompt_id: str


class Ended(Struct, tag=True):
    prompt_id: str
    answer: Answer | None = None
    error: str = ""


class Settled(Struct, tag=True):
    prompt_id: str


class Unusable(Struct, tag=True):
    """The plugin could not be loaded."""

    error: str


class Notified(Struct, tag=True):
    number: int
    error: str = ""


class NeverListens(Struct, tag=True):
    """The plugin has no `listen`, so its process need not stay for replies."""


Report = Began | Ended | Settled | Unusable | Notified | NeverListens
