"""The agent's tool calls, and the approval state of each.

An agent spreads what it says of a call over updates and requests, in any order. An `AgentCall` merges them.
Its approval state tells the auditor whether a call that ran had consent. It changes only through
`AgentCall.advance`, by the table below:

    new ──ask──► asking ──allow──► allowed
     │             └────refuse───► refused
     └─────────── ran unasked ───► unasked   (also from `allowed` and `refused`)

An agent may ask about a call again at any time, or twice at once, so every state can return to `asking`.
"""

from dataclasses import dataclass, field
from typing import Literal

import anyio

from acp_server.wire.acp import Diff, Json
from acp_server.wire.relayed import ReportedToolCall, read_leniently
from acp_server.wrap.dialects import BACKGROUND_KEYS, moves_to_background
from acp_server.wrap.json_access import text_at
from core.gate.context import new_call_id
from core.policy.confinement import Confined

ApprovalState = Literal["new", "asking", "allowed", "refused", "unasked"]
ApprovalEvent = Literal["ask", "allow", "refuse", "ran_unasked"]

# An event that is not listed leaves the state as it is.
_TRANSITIONS: dict[ApprovalState, dict[ApprovalEvent, ApprovalState]] = {
    "new": {"ask": "asking", "ran_unasked": "unasked"},
    "asking": {"allow": "allowed", "refuse": "refused"},
    "allowed": {"ask": "asking", "ran_unasked": "unasked"},
    "refused": {"ask": "asking", "allow": "allowed", "ran_unasked": "unasked"},
    "unasked": {"ask": "asking", "allow": "allowed"},
}
_ANY_SESSION = "*"
_ENDED = ("completed", "failed")
_MERGED_FIELDS = ("title", "name", "kind", "status", "content", "locations", "rawInput", "_meta")


@dataclass(eq=False)
class AgentCall:
    """Everything that the agent has said of one tool call, and where its approval stands."""

    id: str = field(default_factory=new_call_id)
    # As the agent sent them, and as far as they fit the protocol's types.
    fields: Json = field(default_factory=dict)
    reported: ReportedToolCall = field(init=False)
    # The editor has no card for it in this session, unless Sayso draws one.
    needs_card: bool = True
    approval_state: ApprovalState = field(default="new", init=False)
    # A snapshot of it from when it was allowed.
    allowed: "AgentCall | None" = None
    # It only asks the person something, so it may complete whatever they say.
    is_question: bool = False
    # The agent stopped waiting while its request was at the gate.
    is_given_up: bool = False
    # It began in an earlier turn, and the agent has not reported its end.
    is_left_over: bool = False
    # Its command runs through the shell prefix, which tells the checkpoints when that ends.
    is_followed: bool = False
    # Its command began in the foreground, and the agent has stopped waiting for it.
    was_moved: bool = False
    # In `auto`, whether its command was allowed to run in the sandbox or outside it.
    is_confined: Confined | None = None
    # A yes to the agent's own request about it would not take it out of the agent's sandbox.
    stays_in_sandbox: bool = False
    # The agent's own form for its questions.
    form: object = None
    # Set, and replaced, at each `merge`.
    changed: anyio.Event = field(default_factory=anyio.Event)

    def __post_init__(self) -> None:
        self.reported = read_leniently(self.fields, ReportedToolCall)

    @property
    def title(self) -> str:
        return self.reported.title

    @property
    def kind(self) -> str:
        return self.reported.kind or "other"

    @property
    def status(self) -> str:
        return self.reported.status

    @property
    def has_ended(self) -> bool:
        return self.status in _ENDED

    @property
    def input(self) -> Json:
        return self.reported.raw_input

    @property
    def is_job(self) -> bool:
        """Whether its command goes on after it has ended."""
        return self.was_moved or any(map(self.input.get, BACKGROUND_KEYS))

    @property
    def diffs(self) -> list[Diff]:
        items = self.reported.content
        return [Diff(item.path, item.old_text, item.new_text) for item in items if item.type == "diff"]

    def advance(self, event: ApprovalEvent) -> None:
        self.approval_state = _TRANSITIONS[self.approval_state].get(event, self.approval_state)

    def snapshot(self) -> "AgentCall":
        """A copy that later updates do not change."""
        return AgentCall(self.id, dict(self.fields))

    def is_replaced_by(self, update: Json) -> bool:
        """Whether its id now stands for another step, which must not be judged by this one's input."""
        is_retitled = text_at(update, "title") not in ("", self.title)
        return self.approval_state in ("allowed", "refused") and is_retitled and not update.get("rawInput")

    def merge(self, update: Json) -> None:
        """Take in what an update or a request says of the call. An empty field never erases."""
        for name in _MERGED_FIELDS:
            old, new = self.fields.get(name), update.get(name)
            if isinstance(old, dict) and isinstance(new, dict):
                new = old | {key: value for key, value in new.items() if value or key not in old}
            # The content of a call that has ended is its output.
            is_output = name == "content" and old and self.fields.get("status") in _ENDED
            if (new or (old is None and new is not None)) and not is_output:
                self.fields[name] = new
        self.reported = read_leniently(self.fields, ReportedToolCall)
        self.was_moved |= moves_to_background(update)
        self.changed.set()
        self.changed = anyio.Event()


class AgentCalls:
    """A session's tool calls, by session id and call id, because a sub-agent numbers its own."""

    def __init__(self) -> None:
        self._known: dict[tuple[str, str], AgentCall] = {}

    def all(self) -> list[AgentCall]:
        """Every call, oldest first."""
        return list(dict.fromkeys(self._known.values()))

    def of(self, session_id: str) -> list[AgentCall]:
        return [call for (owner, _), call in self._known.items() if owner == session_id]

    def get(self, session_id: str, call_id: str) -> AgentCall | None:
        return self._known.get((session_id, call_id)) or self._known.get((_ANY_SESSION, call_id))

    def announce(self, session_id: str, step: AgentCall) -> AgentCall:
        """The call that a hook is about. The agent may report it later, and under a sub-agent's session."""
        reported = (call for call in reversed(self.all()) if call.id == step.id and not call.has_ended)
        call = next(reported, None) or self.add(session_id, step.id, AgentCall(step.id))
        if not call.input:
            call.merge(step.fields)
        return self.add(_ANY_SESSION, step.id, call)

    def add(self, session_id: str, call_id: str, call: AgentCall) -> AgentCall:
        self._known[session_id, call_id] = call
        return call

    def forget_past(self) -> None:
        """Keep only the calls that still wait at the gate, or may be running in the background."""
        self._known = {
            key: call
            for key, call in self._known.items()
            if call.approval_state == "asking"
            or (call.status in ("pending", "in_progress") and call.approval_state != "refused")
        }
        for call in self._known.values():
            call.is_left_over = True
