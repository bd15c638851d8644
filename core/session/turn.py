"""A turn: one message, and all that a session does about it.

A turn changes state only through `Turn.advance`, by the table below:

    queued ──begin──► in_command ──run_agent──► working ──finish──► closing ──close──► ended
       │                                           │                  ▲
       │                                           └─stop─► stopping ─┘
       └──give_back──► returned

A message goes on to the agent at once, and a slash command may, as `/retry` does. From `working`, a turn
can be `paused` while it waits for the model, and `checking` while the session's check runs. A stop or a
finish leaves those as it leaves `working`. `closing` saves what the turn changed and tells everyone how it
went, and nothing interrupts it. `ended` and `returned` are final, so each message is either taken once or
given back.
"""

from collections.abc import Sequence
from typing import Literal, get_args

import anyio
from msgspec import Struct, field

from core.errors import SaysoError
from core.prompts import Outcome
from core.session.slash import is_command
from core.store.live import CheckResult, Pause, Usage
from core.text.redaction import RedactedTail

TurnState = Literal[
    "queued", "in_command", "working", "paused", "checking", "stopping", "closing", "ended", "returned"
]
TurnEvent = Literal["begin", "run_agent", "pause", "resume", "check", "stop", "finish", "close", "give_back"]
Limit = Literal["out_of_time", "out_of_tokens", "out_of_steps"]
Ending = Literal["finished", "failed", "stopped", "refusal", Limit]
# Why a turn was cut short: the person said so; the person must be heard before it goes on; the agent ran
# something forbidden; the session had to close; it reached a limit.
StopCause = Literal["person", "needs_person", "forbidden", "closed", Limit]
LIMITS: tuple[Limit, ...] = get_args(Limit)

_INTERRUPTIBLE: dict[TurnEvent, TurnState] = {"stop": "stopping", "finish": "closing"}
# An event that is not listed leaves the state as it is.
_TRANSITIONS: dict[TurnState, dict[TurnEvent, TurnState]] = {
    "queued": {"begin": "in_command", "give_back": "returned"},
    "in_command": {"run_agent": "working", "pause": "paused", "check": "checking", **_INTERRUPTIBLE},
    "working": {"pause": "paused", "check": "checking", **_INTERRUPTIBLE},
    "paused": {"resume": "working", **_INTERRUPTIBLE},
    "checking": {"run_agent": "working", **_INTERRUPTIBLE},
    "stopping": _INTERRUPTIBLE,
    "closing": {"close": "ended"},
    "ended": {},
    "returned": {},
}
_ENDING_AFTER_STOP: dict[StopCause, Ending] = {
    "person": "stopped",
    "needs_person": "finished",
    "forbidden": "failed",
    "closed": "failed",
    **{limit: limit for limit in LIMITS},
}
_GRAVITY: dict[StopCause, int] = {
    "needs_person": 0,
    **dict.fromkeys(LIMITS, 1),
    "person": 2,
    "closed": 3,
    "forbidden": 4,
}
_LAST_WORDS_CHARACTERS = 1500


def _no_words() -> RedactedTail:
    return RedactedTail(_LAST_WORDS_CHARACTERS)


class UserInput(Struct, frozen=True):
    """A message for a session."""

    text: str
    # The transport that it came in on. Empty if a client sent it.
    route: str = ""
    # The client's own blocks of content, which are saved and shown again as they came.
    content: Sequence[object] = ()
    # The message in the form that the driver works with, if the client has made that.
    prepared: object = None


class Turn(Struct, eq=False):
    """One message's turn: its state, and all that is known of how it went."""

    message: UserInput
    state: TurnState = "queued"
    stop_cause: StopCause | None = None
    ending: Ending = "finished"
    # Why it failed or ended early, for a person. `error` is set too if an exception ended it.
    failure: str = ""
    error: SaysoError | None = None
    # A failure that a note has told of, which the end of the turn then does not repeat.
    told_failure: str = ""
    # The outcomes that were neither a yes nor an answer.
    refusals: list[Outcome] = []
    # The ids of the decisions on steps that the person's slash command made, which are not the agent's.
    commanded: set[str] = set()
    # The files that it changed, each with `added`, `changed` or `deleted`.
    changed: dict[str, str] = {}
    # The same in brief, with line counts and commits, fit to be shown.
    changes: str = ""
    # A warning about what it has left in the workspace.
    caution: str = ""
    # Why the breaker stopped it, if it did. That is no failure.
    cut_short: str = ""
    # Whether the agent has had it, which it has not after most slash commands.
    has_worked: bool = False
    usage: Usage = Usage()
    # Its waits for the model. Sub-agents may each have one.
    pauses: list[Pause] = []
    # How many of its calls had ended when a long pause was last announced.
    calls_at_long_pause: int | None = None
    # How the turn before it ended, which still stands if this one only reports.
    ending_before: Ending | None = None
    # None unless it must pass a check.
    check: CheckResult | None = None
    # What the agent has said since its last step.
    last_words: RedactedTail = field(default_factory=_no_words)
    # Cancelling it ends the turn's work.
    scope: anyio.CancelScope = field(default_factory=anyio.CancelScope)
    _over: anyio.Event = field(default_factory=anyio.Event)

    @property
    def only_reports(self) -> bool:
        """Whether it is a slash command, such as `/usage`, that has taken no step and not used the agent."""
        return is_command(self.message.text) and not (self.has_worked or self.commanded or self.failure)

    def can(self, event: TurnEvent) -> bool:
        return event in _TRANSITIONS[self.state]

    def advance(self, event: TurnEvent) -> bool:
        """Apply an event. Returns False, with nothing changed, if it does not apply in this state."""
        if not self.can(event):
            return False
        self.state = _TRANSITIONS[self.state][event]
        if not _TRANSITIONS[self.state]:
            self._over.set()
        return True

    def stop(self, cause: StopCause, failure: str = "") -> None:
        """Cut the turn short. Of several causes the gravest stands, and of equal ones the latest."""
        if self.advance("stop"):
            if not self.stop_cause or _GRAVITY[cause] >= _GRAVITY[self.stop_cause]:
                self.stop_cause, self.failure = cause, failure
            self.scope.cancel()

    def fail(self, error: SaysoError) -> None:
        self.ending, self.failure, self.error = "failed", str(error), error

    def finish(self) -> None:
        """Settle the ending. A stop decides it, unless an error came too. No failed check is finished."""
        if self.stop_cause and not self.error:
            self.ending = _ENDING_AFTER_STOP[self.stop_cause]
        if self.ending == "finished" and self.check == "failed":
            self.ending, self.failure = "failed", "The turn ended before its check had passed."
        self.advance("finish")

    def forget_words(self) -> None:
        self.last_words = _no_words()

    async def wait(self) -> None:
        """Return once the turn has ended or its message has been given back."""
        await self._over.wait()
