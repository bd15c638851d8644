"""The types that plugins share with Sayso, besides those of a prompt."""

from typing import Protocol

from core.errors import SaysoError
from core.gate.inbox import Receipt
from core.prompts import Answer, Outcome, Prompt


class TransportError(SaysoError):
    """A fault that trying again will not mend, such as a wrong setting. The person reads its message."""


class UnavailableError(TransportError):
    """A fault that may pass: the service is down, slow or rate-limited. `retry` tries again."""

    def __init__(self, message: str, retry_after: float = 0) -> None:
        super().__init__(message)
        self.retry_after = retry_after


class Host(Protocol):
    """What `listen` gets: the prompts that any Sayso process has sent to this transport."""

    async def pending(self) -> list[Prompt]:
        """Those that can still be answered, oldest first."""

    async def prompt(self, prompt_id: str) -> Prompt | None:
        """The one with this id, pending or not."""

    async def outcome(self, prompt_id: str) -> Outcome | None:
        """How it ended, if it has."""

    async def submit(self, answer: Answer) -> Receipt:
        """Settle a prompt. The receipt's `status` is accepted, late or invalid; `message` explains it."""

    async def remember(self, prompt: Prompt, note: str) -> None:
        """Keep one note until the prompt ends, for whichever process is listening by then."""

    async def recall(self, prompt: Prompt) -> str:
        """The prompt's note, or nothing."""
