"""The part of a chat transport that is the same for every service."""

import asyncio
import logging
import re
import time
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Iterable
from typing import Generic, TypeVar

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from core.away.sessions import CLOSED, RETRY, STOP
from core.gate.answer_draft import AnswerDraft
from core.prompts import Answer, Notice, Outcome, Prompt
from core.session.reports import REPORTS
from core.session.slash import split_command
from transport_plugins.api import Host, Transport, TransportError
from transport_plugins.chat.cards import Card, Limits, asking_card, outcome_card, prompt_id_of, shortened
from transport_plugins.chat.session_cards import Action, Offer, notice_card, receipt_card, session_buttons
from transport_plugins.retry import NOTICE_SECONDS, deliver, retry
from transport_plugins.typed import interpret

# Whatever a service needs to find a message again.
MessageId = TypeVar("MessageId")

log = logging.getLogger(__name__)

_EDIT_SECONDS = 20
_NOTICE_CHARACTERS = 200
# The latest messages with Ask again or Stop, whose buttons are taken back when their session closes.
_OFFERS_KEPT = 5
# Input that waited longer than this at the service starts nothing. It allows for clocks that differ.
_LAPSE_SECONDS = 60
# A session starts its turn just after it has confirmed the message.
_TURN_START_SECONDS = 1
_TYPED: dict[str, Action] = {RETRY: "retry", STOP: "stop"}
_REPLIES_OFF = "Sayso takes no messages here, so nothing was done. See `notifications.replies`."
ONLY_TEXT = "Sayso takes only text here, so that was not used. Send it again without the attachment."
LAPSED = "That did not reach Sayso at once, so nothing was done. Send it again if you still want it."


def is_for_session(text: str) -> bool:
    """Whether typed text is a command that a session takes from elsewhere."""
    return text.strip() in _TYPED or split_command(text)[0] in REPORTS


class Reaction(Struct):
    # For the person who clicked, alone. At most 200 characters; empty if the card says it all.
    notice: str = ""
    # What the clicked message should become, if it should change.
    card: Card | None = None
    # Whether the click or reply had an effect.
    counted: bool = False

    def __post_init__(self) -> None:
        self.notice = self.notice[:_NOTICE_CHARACTERS]


class ChatTransport(Transport, ABC, Generic[MessageId]):
    """A service supplies `post`, `edit`, and a `listen` that passes each click and reply to `react`.

    Raise UnavailableError for what should be tried again, and TransportError for what should not.
    """

    def __init__(self, allowed_users: Iterable[str], limits: Limits) -> None:
        self.allowed_users = frozenset(allowed_users)
        self.limits = limits
        self._messages: dict[str, MessageId] = {}
        self._one_move_at_a_time = asyncio.Lock()
        self._sayso: Host | None = None
        self._offers: deque[tuple[MessageId, Card, str]] = deque(maxlen=_OFFERS_KEPT)

    @abstractmethod
    async def post(self, card: Card) -> MessageId: ...

    @abstractmethod
    async def edit(self, message: MessageId, card: Card) -> None: ...

    @abstractmethod
    async def listen(self, host: Host) -> None: ...

    async def opened(self, host: Host) -> None:
        self._sayso = host

    async def ask(self, prompt: Prompt) -> None:
        async def send() -> None:
            self._messages[prompt.id] = await self.post(self._asking_card(prompt, AnswerDraft()))

        await deliver(prompt, send)
        await asyncio.Event().wait()  # the answer comes through whichever process is listening

    async def settled(self, prompt: Prompt, outcome: Outcome) -> None:
        if prompt.id in self._messages:
            message, card = self._messages.pop(prompt.id), self._outcome_card(prompt, outcome)
            if outcome.status == "expired" and card.buttons:
                self._offers.append((message, card, prompt.session_id))
            await self.update(message, card)

    async def notify(self, notice: Notice) -> None:
        card = notice_card(notice, time.time(), self.limits, takes_replies=self._takes_replies)
        message = await retry(lambda: self.post(card), until=time.time() + NOTICE_SECONDS)
        if card.buttons:
            self._offers.append((message, card, notice.session_id))

    async def closing(self) -> None:
        """A service may show a tap as a success although nothing is left to take it."""
        if not (self._sayso and self._offers):
            return
        live = {session.session_id for session in await self._sayso.sessions()}
        edits = [
            self.edit(message, self._closed(card))
            for message, card, session_id in reversed(self._offers)
            if session_id not in live
        ]
        await asyncio.gather(*edits, return_exceptions=True)

    async def update(self, message: MessageId, card: Card) -> None:
        """`edit`, with retries."""
        await retry(lambda: self.edit(message, card), until=time.time() + _EDIT_SECONDS)

    async def current_card(self, host: Host, prompt_id: str) -> Card | None:
        """What the message of any process's prompt should show now."""
        if not (prompt := await host.prompt(prompt_id)):
            return None
        if outcome := await host.outcome(prompt_id):
            return self._outcome_card(prompt, outcome)
        return self._asking_card(prompt, await _draft(host, prompt))

    async def react(
        self,
        host: Host,
        user: str,
        payload: str,
        text: str = "",
        *,
        key: str = "",
        sent_at: float | None = None,
    ) -> Reaction:
        """Act on a button's payload, or on a card's `typing_payload` and the text that `user` typed.

        `key` is the service's id for typed text, so that a replay starts nothing. `sent_at` is the earliest
        time at which the input may have been sent, where a service holds input until somebody listens.
        """
        if user not in self.allowed_users:
            log.warning("ignored an answer from %r, who is not in `allowed_users`", user)
            return Reaction(f"You may not answer Sayso's prompts: {user} is not in allowed_users.")
        if offer := Offer.parse(payload):
            return await self.take_up(host, offer, text, by=user, key=key, sent_at=sent_at)
        return await self.move(host, payload, text, by=user)

    async def take_up(
        self,
        host: Host,
        offer: Offer,
        text: str = "",
        *,
        by: str = "",
        key: str = "",
        sent_at: float | None = None,
    ) -> Reaction:
        """Retry, continue or stop a session, for a sender who is known to be allowed."""
        if not host.takes_replies:
            return Reaction(_REPLIES_OFF)
        # Nobody can have pressed a button before it was offered.
        if sent_at is not None and time.time() - max(sent_at, offer.as_of) > _LAPSE_SECONDS:
            return Reaction(LAPSED)
        found = [each for each in await host.sessions() if offer.is_for(each.session_id)]
        if len(found) != 1:
            return Reaction(CLOSED)
        session, action, as_of = found[0], offer.action, None
        if action == "say":
            action = _TYPED.get(text.strip(), "say")
        else:
            key, as_of = offer.payload, offer.as_of
        if action == "stop":
            receipt = await host.stop(session.session_id, by=by, key=key, as_of=as_of)
        elif action == "retry":
            receipt = await host.ask_again(session.session_id, by=by, key=key, as_of=as_of)
        else:
            receipt = await host.send(session.session_id, text, by=by, key=key)
        if receipt.status != "accepted":
            return Reaction(receipt.message)
        if (name := split_command(text)[0]) in REPORTS:
            report = receipt_card(session, name.capitalize(), time.time(), self.limits, body=receipt.message)
            await self.announce(report)
            return Reaction(counted=True)
        if action == "retry" and not session.is_in_turn:
            return Reaction("Asking again.", counted=True)  # the new prompt is the confirmation
        heading = "Queued until the running turn ends" if session.is_in_turn else "Working on your message"
        heading, stops = ("Stopped", False) if action == "stop" else (heading, True)
        now = time.time() + (_TURN_START_SECONDS if stops else 0)
        await self.announce(receipt_card(session, heading, now, self.limits, stops=stops))
        return Reaction(f"{heading}.", counted=True)

    async def announce(self, card: Card) -> None:
        """`post`, with retries. A fault goes to the log."""
        try:
            await retry(lambda: self.post(card), until=time.time() + _EDIT_SECONDS)
        except TransportError as error:
            log.warning("could not post a message: %s", error)

    async def move(self, host: Host, payload: str, text: str = "", by: str = "") -> Reaction:
        """`react`, for a sender who is known to be allowed."""
        if offer := Offer.parse(payload):
            return await self.take_up(host, offer, text, by=by)
        if not (prompt := await host.prompt(prompt_id_of(payload))):
            return Reaction("Sayso does not know that prompt, so nothing changed.")
        async with self._one_move_at_a_time:
            if outcome := await host.outcome(prompt.id):
                notice = f"Too late, so this changed nothing. {outcome.summary}."
                return Reaction(notice, self._outcome_card(prompt, outcome))
            draft = await _draft(host, prompt)
            card = asking_card(prompt, draft, self.limits)
            try:
                moved = apply_input(prompt, draft, card, payload, text, by)
            except RefusedInputError as error:
                return Reaction(str(error), self._asking_card(prompt, draft))
            if not isinstance(moved, Answer):
                await host.remember(prompt, msgspec.json.encode(moved).decode())
                return Reaction(card=self._asking_card(prompt, moved), counted=True)
        receipt = await host.submit(moved)
        if receipt.status == "accepted":  # the process that asked edits the message
            return Reaction(receipt.message, counted=True)
        return Reaction(receipt.message, await self.current_card(host, prompt.id))

    @property
    def _takes_replies(self) -> bool:
        return bool(self._sayso and self._sayso.takes_replies)

    def _asking_card(self, prompt: Prompt, draft: AnswerDraft) -> Card:
        return self._with_session_buttons(asking_card(prompt, draft, self.limits), prompt, None)

    def _outcome_card(self, prompt: Prompt, outcome: Outcome) -> Card:
        return self._with_session_buttons(outcome_card(prompt, outcome, self.limits), prompt, outcome)

    def _with_session_buttons(self, card: Card, prompt: Prompt, outcome: Outcome | None) -> Card:
        more = session_buttons(prompt, outcome) if self._takes_replies else ()
        return replace(card, buttons=(*card.buttons, *more)[: self.limits.buttons])

    def _closed(self, card: Card) -> Card:
        footer = "\n".join([*card.footer.splitlines()[:1], "This session has closed."])
        return shortened(
            replace(card, footer=footer, buttons=(), typing_payload="", kind="outcome"), self.limits
        )


async def _draft(host: Host, prompt: Prompt) -> AnswerDraft:
    return msgspec.json.decode(await host.recall(prompt) or "{}", type=AnswerDraft)


class RefusedInputError(Exception):
    """The click or reply changes nothing. The message tells the person why."""


def apply_input(
    prompt: Prompt, draft: AnswerDraft, card: Card, payload: str, text: str = "", by: str = ""
) -> Answer | AnswerDraft:
    """Apply a click or a reply. Only what `card` offers counts; anything else raises RefusedInputError."""
    if not payload or payload not in (card.typing_payload, *(button.payload for button in card.buttons)):
        raise RefusedInputError("That is no longer on offer, so nothing changed.")
    action, number = re.findall(r"([a-z]+)(\d*)$", payload)[0]
    if action == "deny":
        return prompt.decline(by=by)
    if prompt.kind == "approval":
        return (
            prompt.decline(by=by, reason=text.strip()) if action == "type" else prompt.answer(action, by=by)
        )
    if action in ("tick", "untick"):
        return draft.toggle(int(number))
    question = draft.question(prompt)
    value = question.choices[int(number)] if action == "pick" else interpret(question, text)
    try:
        return draft.give(prompt, value, by=by)
    except ValueError as error:
        raise RefusedInputError(str(error)) from None
