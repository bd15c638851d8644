"""The circuit breaker, which stops a turn whose prompts keep going without a yes."""

from core.prompts import Outcome


class Breaker:
    """Counts a session's prompts in a row that got no yes and no answer."""

    def __init__(self) -> None:
        # The count carries over from turn to turn. Only a person's yes, answer or `/retry` resets it.
        self.refusals = 0
        # The turn must stop, and nothing more is asked or allowed in it.
        self.tripped = False
        # After any no, the reviewer could clear a detour to the same end, so the person is asked instead.
        self.trusts_reviewer = True

    def begin_turn(self) -> None:
        self.tripped = False
        self.trusts_reviewer = True

    def reset(self) -> None:
        """Start counting afresh, because a person has asked to see the prompts again."""
        self.refusals = 0

    def count(self, outcome: Outcome, threshold: int) -> None:
        """Take in how a prompt ended. A `threshold` of zero never trips."""
        if outcome.status in ("approved", "answered"):
            self.refusals = 0
        elif outcome.status != "deferred":
            self.refusals += 1
            self.trusts_reviewer = False
            self.tripped = 0 < threshold <= self.refusals
