"""What Sayso and a plugin's process say to each other, as lines of JSON."""

from typing import Any

from msgspec import Struct

from core.prompts import Answer, Outcome, Prompt


class Start(Struct):
    """The first line."""

    name: str
    options: dict[str, Any]
    config_dir: str
    state_dir: str
    # The longest outage to sit through, if there is a limit besides the deadline.
    max_outage: float | None


class Ask(Struct, tag=True):
    prompt: Prompt


class Withdraw(Struct, tag=True):
    prompt_id: str


class Settle(Struct, tag=True):
    prompt: Prompt
    outcome: Outcome


class StopListening(Struct, tag=True):
    pass


Order = Ask | Withdraw | Settle | StopListening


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


Report = Began | Ended | Settled | Unusable
