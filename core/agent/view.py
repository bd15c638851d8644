"""What the agent shows of its work."""

from collections.abc import Sequence
from contextlib import AbstractContextManager
from typing import Any, Literal, Protocol

from msgspec import Struct

from core.gate.shown_change import ShownChange
from core.models.messages import Listener

StepKind = Literal["execute", "read", "edit", "search", "think", "other"]


class Task(Struct, frozen=True, forbid_unknown_fields=True):
    """An entry of the plan."""

    content: str
    status: Literal["pending", "in_progress", "completed"] = "pending"
    priority: Literal["high", "medium", "low"] = "medium"


class View(Listener, Protocol):
    """Where the agent shows its words and its steps."""

    def note(self, markdown: str) -> None:
        """A paragraph from Sayso itself, set apart from the model's words."""

    def warn(self, text: str) -> None: ...

    def compacting(self) -> AbstractContextManager[None]:
        """Show that the history is being summarised, and how that ends."""

    def plan(self, tasks: Sequence[Task]) -> None: ...

    def usage(self, tokens: int, context_window: int) -> None: ...

    def step_started(
        self, call_id: str, tool: str, title: str, kind: StepKind, arguments: dict[str, Any]
    ) -> None: ...

    def step_reads(self, call_id: str, path: str, line: int) -> None: ...

    def step_edits(self, call_id: str, path: str, change: ShownChange) -> None: ...

    def step_confined(self, call_id: str, *, is_confined: bool) -> None:
        """Say on which side of the sandbox a command runs, in a mode that has one."""

    def step_running(self, call_id: str, output: str = "") -> None: ...

    def step_ended(self, call_id: str, output: str, *, succeeded: bool) -> None: ...
