"""The steps of a session whose prompts expired and that are still undone, which `/retry` goes through."""

from typing import NamedTuple

from core.prompts import Outcome


class ExpiredStep(NamedTuple):
    """A step that nobody answered."""

    # What its agent needs to repeat it, such as the model's tool call. The gate only compares it.
    request: object
    title: str
    # The action or the questions that were shown. Another request for the same thing settles this one.
    subject: object = None

    def is_same_as(self, other: "ExpiredStep") -> bool:
        return self.request == other.request or (self.subject is not None and self.subject == other.subject)


class ExpiredSteps:
    """An ordered list of expired steps, with no step in it twice."""

    def __init__(self) -> None:
        self._steps: list[ExpiredStep] = []

    def __contains__(self, step: ExpiredStep) -> bool:
        return any(kept.is_same_as(step) for kept in self._steps)

    def all(self) -> list[ExpiredStep]:
        """The steps, oldest first."""
        return list(self._steps)

    def add(self, step: ExpiredStep) -> None:
        """Keep a step. One that expires again keeps its place."""
        for place, kept in enumerate(self._steps):
            if kept.is_same_as(step):
                self._steps[place] = step
                return
        self._steps.append(step)

    def remove(self, step: ExpiredStep) -> None:
        self._steps = [kept for kept in self._steps if not kept.is_same_as(step)]

    def clear(self) -> None:
        self._steps = []

    def follow(self, step: ExpiredStep, outcome: Outcome) -> None:
        """Keep a step that has expired, and drop one that a person or a rule has now decided."""
        if outcome.status == "expired":
            self.add(step)
        elif outcome.status not in ("cancelled", "undelivered"):
            self.remove(step)
