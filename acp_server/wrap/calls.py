"""What is known of the agent's tool calls. Agents spread it over updates and requests, in any order."""

from dataclasses import dataclass, field
from typing import Literal

import anyio

from acp_server.wire.acp import Json
from acp_server.wrap.loose import object_at, text_at
from core.policy.actions import Action

_KEPT = ("title", "name", "kind", "status", "content", "locations", "rawInput", "_meta")


@dataclass(eq=False)
class Call:
    id: str
    fields: Json = field(default_factory=dict)
    # The editor has no card for it in this session, unless Sayso draws one.
    needs_card: bool = True
    # None until it has been put to the gate or on the record.
    standing: Literal["asking", "allowed", "refused", "unasked"] | None = None
    # The command as it was when the gate saw it.
    asked_command: str | None = None
    # The action as it was shown when the person let it out of the workspace.
    let_outside: Action | None = None
    # It only asks the person something, so it may complete whatever they say.
    is_question: bool = False
    # The agent stopped waiting while its request was at the gate.
    is_given_up: bool = False
    # The files that the editor has been told to write for it.
    written: set[str] = field(default_factory=set)
    changed: anyio.Event = field(default_factory=anyio.Event)

    @property
    def title(self) -> str:
        return text_at(self.fields, "title")

    @property
    def kind(self) -> str:
        return text_at(self.fields, "kind") or "other"

    @property
    def status(self) -> str:
        return text_at(self.fields, "status")

    @property
    def has_ended(self) -> bool:
        return self.status in ("completed", "failed")

    @property
    def input(self) -> Json:
        return object_at(self.fields, "rawInput")

    def is_replaced_by(self, news: Json) -> bool:
        """Whether its id now stands for another step, which must not be judged by this one's input."""
        is_retitled = text_at(news, "title") not in ("", self.title)
        return self.standing in ("allowed", "refused") and is_retitled and not news.get("rawInput")

    def merge(self, news: Json) -> None:
        """An empty field never erases."""
        for name in _KEPT:
            old, new = self.fields.get(name), news.get(name)
            if isinstance(old, dict) and isinstance(new, dict):
                new = old | {key: value for key, value in new.items() if value or key not in old}
            # The content of a call that has ended is its output.
            is_output = name == "content" and old and self.has_ended
            if (new or (old is None and new is not None)) and not is_output:
                self.fields[name] = new
        self.changed.set()
        self.changed = anyio.Event()


class Calls:
    """By session id and call id, because a sub-agent numbers its own."""

    def __init__(self) -> None:
        self._known: dict[tuple[str, str], Call] = {}

    def all(self) -> list[Call]:
        """Oldest first."""
        return list(dict.fromkeys(self._known.values()))

    def of(self, session_id: str) -> list[Call]:
        return [call for (owner, _), call in self._known.items() if owner == session_id]

    def get(self, session_id: str, call_id: str) -> Call | None:
        return self._known.get((session_id, call_id))

    def add(self, session_id: str, call_id: str, call: Call) -> Call:
        self._known[session_id, call_id] = call
        return call

    def forget_past(self) -> None:
        """Keep only what may still be running in the background."""
        self._known = {
            key: call
            for key, call in self._known.items()
            if call.status in ("pending", "in_progress") and call.standing != "refused"
        }
