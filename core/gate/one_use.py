"""Approvals that were given ahead of the request that they settle."""

from core.prompts import Outcome


class OneUseApprovals:
    """Each approval settles one later request for exactly the same thing, and is then gone."""

    def __init__(self) -> None:
        self._kept: list[tuple[object, Outcome]] = []

    def keep(self, subject: object, outcome: Outcome) -> None:
        self._kept.append((subject, outcome))

    def take(self, subject: object) -> Outcome | None:
        """Use up the oldest approval of `subject`, if there is one."""
        for place, (kept, outcome) in enumerate(self._kept):
            if kept == subject:
                del self._kept[place]
                return outcome
        return None

    def clear(self) -> None:
        self._kept.clear()
