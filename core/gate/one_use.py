"""Approvals that were given ahead of the request that they settle."""

from typing import TypeVar

from core.prompts import Outcome

T = TypeVar("T")


class OneUseApprovals:
    """Each approval settles one later request for exactly the same subject, and is then gone.

    A wrapped agent often makes two requests for one step: it asks for permission, and then has the editor
    run the command. The person is asked at the first, and the second takes the approval kept here.
    """

    def __init__(self) -> None:
        self._kept: list[tuple[object, Outcome]] = []

    def keep(self, subject: object, outcome: Outcome) -> None:
        self._kept.append((subject, outcome))

    def subjects(self, kind: type[T]) -> list[T]:
        """The subjects of one type that have an approval, oldest first."""
        return [subject for subject, _ in self._kept if isinstance(subject, kind)]

    def take(self, subject: object) -> Outcome | None:
        """Use up the oldest approval of `subject`, if there is one."""
        for place, (kept, outcome) in enumerate(self._kept):
            if kept == subject:
                del self._kept[place]
                return outcome
        return None

    def clear(self) -> None:
        self._kept.clear()
