"""What the agent shows of its work."""

from typing import Any, Literal, Protocol

from core.models.messages import Listener

StepKind = Literal["execute", "read", "edit", "search", "other"]


class View(Listener, Protocol):
    def note(self, markdown: str) -> None:
        """A paragraph from Sayso itself, set apart from the model's words."""

    def step_started(self, call_id: str, title: str, kind: StepKind, arguments: dict[str, Any]) -> None: ...

    def step_running(self, call_id: str, output: str = "") -> None: ...

    def step_ended(self, call_id: str, output: str, *, succeeded: bool) -> None: ...
