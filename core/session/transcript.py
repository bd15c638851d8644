"""Saves a session's events as they happen, and gives them back as a person would read them."""

from collections import deque
from collections.abc import Iterable, Iterator
from itertools import chain

from msgspec.structs import asdict, replace

from core.session.events import (
    Event,
    Markdown,
    Note,
    Relayed,
    Said,
    SavedEvent,
    StepChanged,
    StepOpened,
    Thought,
    TurnBegan,
    TurnEnded,
)
from core.store.journal import Journal

_HELD = 1000
_CUT_OFF = "\n\n**Interrupted:** Sayso stopped before this turn was over. Send a message to go on.\n\n"


class Transcript:
    """The subscriber that saves events.

    A process may add to a session only during a turn, so events from between turns wait for the next one.
    """

    def __init__(self, journal: Journal) -> None:
        self._journal = journal
        self._held: deque[Event] = deque(maxlen=_HELD)
        self._is_in_turn = False

    def __call__(self, event: Event) -> None:
        if isinstance(event, Relayed) and event.meaning:
            event = event.meaning
        if not isinstance(event, SavedEvent):
            return
        if isinstance(event, TurnBegan):
            self._is_in_turn = True
            while self._held:
                self._journal.add("events", self._held.popleft())
        if not self._is_in_turn:
            self._held.append(replace(event, is_between_turns=True) if isinstance(event, Note) else event)
        else:
            self._journal.add("events", event, _join)
        self._is_in_turn &= not isinstance(event, TurnEnded)

    @property
    def held(self) -> list[Event]:
        """What has happened since the last turn."""
        return list(self._held)

    def replay(self) -> Iterator[Event]:
        """All that has happened so far. Raises StoreError."""
        events = chain(self._journal.entries("events", SavedEvent), self._held)
        return condensed(events, is_running=self._is_in_turn)


def condensed(events: Iterable[Event], *, is_running: bool = False) -> Iterator[Event]:
    """Saved events with each message in one piece, and each step once and as it ended.

    A turn that has no end is marked as interrupted, unless it is the last and `is_running`.
    """
    turn: list[Event] = []
    lacks_end = False
    for event in events:
        if isinstance(event, TurnBegan) or (lacks_end and isinstance(event, Note) and event.is_between_turns):
            yield from _condensed_turn(turn, is_over=True)
            turn, lacks_end = [], isinstance(event, TurnBegan)
        lacks_end &= not isinstance(event, TurnEnded)
        turn.append(event)
    yield from _condensed_turn(turn, is_over=not is_running)


def _condensed_turn(events: list[Event], *, is_over: bool) -> Iterator[Event]:
    kinds = set(map(type, events))
    is_cut_off = is_over and TurnBegan in kinds and TurnEnded not in kinds
    if is_cut_off:
        message_id = last.message_id if isinstance(last := events[-1], Said) else None
        events = [*events, Said(_CUT_OFF, message_id), TurnEnded("failed")]
    # Each is the pieces of one text, a step with its changes, or a lone event.
    groups: list[list[Event]] = []
    steps: dict[str, list[Event]] = {}
    for event in events:
        if isinstance(event, StepChanged):
            steps.get(event.id, []).append(event)
        elif groups and _continues(groups[-1][-1], event):
            groups[-1].append(event)
        else:
            groups.append([event])
            if isinstance(event, StepOpened):
                steps[event.id] = groups[-1]
    for first, *rest in groups:
        if isinstance(first, StepOpened):
            changes = {name: new for each in rest for name, new in asdict(each).items() if new is not None}
            step = replace(first, **changes)
            yield _as_left_open(step) if is_cut_off else step
        else:
            yield _joined([first, *rest]) if rest else first


def _continues(earlier: Event, event: Event) -> bool:
    """Whether two events are pieces of one message."""
    return (
        isinstance(event, Said | Thought)
        and isinstance(earlier, type(event))
        and earlier.message_id == event.message_id
    )


def _join(earlier: Event, event: Event) -> Event | None:
    return _joined([earlier, event]) if _continues(earlier, event) else None


def _joined(pieces: Iterable[Event]) -> Event:
    texts = [piece for piece in pieces if isinstance(piece, Said | Thought)]
    return replace(texts[0], text="".join(piece.text for piece in texts))


def _as_left_open(step: StepOpened) -> StepOpened:
    if step.status == "pending":
        verdict, sentence = "Not run", "Sayso stopped before this had an answer. Nothing ran."
    elif step.status == "in_progress":
        verdict, sentence = "Interrupted", "Sayso stopped during this step. It may have run in part."
    else:
        return step
    title = f"{verdict}: {step.title}"
    return replace(step, status="failed", kind="other", title=title, content=[Markdown(sentence)])
