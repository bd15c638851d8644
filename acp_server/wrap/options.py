"""The options of the agent's permission request. They are chosen by kind, and answered by id."""

from collections import Counter
from typing import NamedTuple

from acp_server.wire.acp import Json
from acp_server.wrap.loose import list_at, text_at
from core.gate.describe import presentable

CANCELLED: Json = {"outcome": {"outcome": "cancelled"}}
# codex has two ways to reject once, and these end its whole turn.
_ENDS_TURN = ("cancel", "abort")


class Option(NamedTuple):
    id: str
    name: str
    kind: str

    @property
    def allows(self) -> bool:
        return self.kind.startswith("allow")

    @property
    def selected(self) -> Json:
        return {"outcome": {"outcome": "selected", "optionId": self.id}}


class Options:
    def __init__(self, params: Json) -> None:
        self.all = [
            Option(
                option["optionId"],
                text_at(option, "name").strip() or option["optionId"],
                text_at(option, "kind"),
            )
            for option in list_at(params, "options")
            if text_at(option, "optionId")
        ]

    @property
    def once(self) -> Option | None:
        """The one way to say yes for this time only. None if there is no such way, or there are several."""
        found = self._of_kind("allow_once")
        return found[0] if len(found) == 1 else None

    @property
    def refusal(self) -> Json:
        """`cancelled` is the last resort, since it aborts some agents' turns. "Never" is not ours to say."""
        found = sorted(self._of_kind("reject_once"), key=lambda option: option.id in _ENDS_TURN)
        return found[0].selected if found else CANCELLED

    def by_label(self) -> dict[str, Option]:
        """Under the names that a person sees, no two of them alike."""
        counts = Counter(presentable(option.name) for option in self.all)
        return {
            name if counts[name := presentable(option.name)] == 1 else f"{name} ({number})": option
            for number, option in enumerate(self.all, 1)
        }

    def _of_kind(self, kind: str) -> list[Option]:
        return [option for option in self.all if option.kind == kind]
