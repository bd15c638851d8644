"""What a session's gate needs from the process around it, and from the session's display."""

from collections.abc import Awaitable, Callable, Sequence
from typing import Protocol

from msgspec import Struct

from core.config.settings import Settings, Surface
from core.gate.gate import Gate
from core.gate.transport import Route
from core.policy.verdicts import Decision
from core.prompts import Outcome


class DecisionListener(Protocol):
    """The session's own display. It hears of every decision, whoever made it and wherever."""

    def decided(self, call_id: str, title: str, outcome: Outcome) -> None: ...

    def warn(self, text: str) -> None: ...


class GateServices(Struct, frozen=True):
    """What all the sessions of a process share."""

    gate: Gate
    # Looks up the settings that are in force in a folder.
    settings: Callable[[str], Settings]
    # The routes besides the editor's.
    routes: Callable[[Settings], Sequence[Route]]
    # Asks the reviewer about a command in a folder.
    review: Callable[[Settings, str, str, Decision], Awaitable[bool]]
    surface: Surface = "interactive"
    yolo: bool = False
