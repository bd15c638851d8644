"""The part of a chat transport that is the same for every service."""

import asyncio
import logging
import time
from abc import ABC, abstractmethod
from collections.abc import Iterable
from typing import Generic, TypeVar

import msgspec
from msgspec import Struct

from core.gate.answer_draft import AnswerDraft
from core.prompts import Answer, Outcome, Prompt
from transport_plugins.api import Host
from transport_plugins.chat.button_actions import RefusedInputError, apply_input
from transport_plugins.chat.cards import Card, Limits, asking_card, outcome_card, prompt_id_of
from transport_plugins.retry import deliver, retry

# Whatever a service needs to find a message again.
MessageId = TypeVar("MessageId")

log = logging.getLogger(__name__)

_EDIT_SECONDS = 20


class Reaction(Struct, frozen=True):
    # For the person who clicked, alone. At most 200 characters; empty if the card says it all.
    notice: str = ""
    # What the clicked message should become, if it should change.
    card: Card | None = None
    # Whether the click or reply had an effect.
    counted: bool = False


class ChatTransport(ABC, Generic[MessageId]):
    """A service supplies `post`, `edit`, and a `listen` that passes each click and reply to `react`.

    Raise UnavailableError for what should be tried again, and TransportError for what should not.
    """

    def __init__(self, allowed_users: Iterable[str], limits: Limits) -> None:
        self.allowed_users = frozenset(allowed_users)
        self.limits = limits
        self._messages: dict[str, MessageId] = {}
        self._one_move_at_a_time = asyncio.Lock()

    @abstractmethod
    async def post(self, card: Card) -> MessageId: ...

    @abstractmethod
    async def edit(self, message: MessageId, card: Card) -> None: ...

    @abstractmethod
    async def listen(self, host: Host) -> None: ...

    async def ask(self, prompt: Prompt) -> None:
        async def send() -> None:
            self._messages[prompt.id] = await self.post(asking_card(prompt, AnswerDraft(), self.limits))

        await deliver(prompt, send)
        await asyncio.Event().wait()  # the answer comes through whichever process is listening

    async def settled(self, prompt: Prompt, outcome: Outcome) -> None:
        if prompt.id in self._messages:
            await self.update(self._messages.pop(prompt.id), outcome_card(prompt, outcome, self.limits))

    async def update(self, message: MessageId, card: Card) -> None:
        """`edit`, with retries."""
        await retry(lambda: self.edit(message, card), until=time.time() + _EDIT_SECONDS)

    async def current_card(self, host: Host, prompt_id: str) -> Card | None:
        """What the message of any process's prompt should show now."""
        if not (prompt := await host.prompt(prompt_id)):
            return None
        if outcome := await host.outcome(prompt_id):
            return outcome_card(prompt, outcome, self.limits)
        return asking_card(prompt, await _draft(host, prompt), self.limits)

    async def react(self, host: Host, user: str, payload: str, text: str = "") -> Reaction:
        """Act on a button's payload, or on a card's `typing_payload` and the text that `user` typed."""
        if user not in self.allowed_users:
            log.warning("ignored an answer from %r, who is not in `allowed_users`", user)
            return Reaction(f"You may not answer Sayso's prompts: {user} is not in allowed_users."[:200])
        return await self.move(host, payload, text, by=user)

    async def move(self, host: Host, payload: str, text: str = "", by: str = "") -> Reaction:
        """`react`, for a sender who is known to be allowed."""
        if not (prompt := await host.prompt(prompt_id_of(payload))):
            return Reaction("Sayso does not know that prompt, so nothing changed.")
        async with self._one_move_at_a_time:
            if outcome := await host.outcome(prompt.id):
                notice = f"Too late, so this changed nothing. {outcome.summary}."
                return Reaction(notice[:200], outcome_card(prompt, outcome, self.limits))
            draft = await _draft(host, prompt)
            card = asking_card(prompt, draft, self.limits)
            try:
                moved = apply_input(prompt, draft, card, payload, text, by)
            except RefusedInputError as error:
                return Reaction(str(error), card)
            if not isinstance(moved, Answer):
                await host.remember(prompt, msgspec.json.encode(moved).decode())
                return Reaction(card=asking_card(prompt, moved, self.limits), counted=True)
        receipt = await host.submit(moved)
        if receipt.status == "accepted":  # the process that asked edits the message
            return Reaction(receipt.message[:200], counted=True)
        return Reaction(receipt.message[:200], await self.current_card(host, prompt.id))


async def _draft(host: Host, prompt: Prompt) -> AnswerDraft:
    return msgspec.json.decode(await host.recall(prompt) or "{}", type=AnswerDraft)
