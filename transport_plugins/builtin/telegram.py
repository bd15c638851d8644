"""Buttons and typed replies in a Telegram chat."""

import asyncio
import logging
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import partial
from http import HTTPStatus
from typing import Any

import httpx2
import msgspec
from msgspec import Struct, field
from msgspec.structs import replace

from transport_plugins import Host, TransportError, UnavailableError
from transport_plugins.chat import (
    Card,
    ChatTransport,
    Limits,
    Reaction,
    prompt_id_of,
    typing_payload_beside,
    utf16_length,
)
from transport_plugins.chat.session_cards import Offer
from transport_plugins.chat.transport import ONLY_TEXT, is_for_session
from transport_plugins.http import Service, date_of
from transport_plugins.options import read_options, web_address
from transport_plugins.retry import retry

log = logging.getLogger(__name__)

_POLL_SECONDS = 25
_MESSAGE_LENGTH = 4096
# The apps send a longer text as several messages, cut at a break in the second half of each.
_SHORTEST_PART = _MESSAGE_LENGTH // 2
_NEXT_PART_SECONDS = 2
_LIMITS = Limits(
    fits=lambda card: utf16_length(card.text) <= _MESSAGE_LENGTH,
    label=64,
    buttons=100,
    typing_hint="To answer in your own words, reply to this message.",
    reply_hint="To continue session {code}, reply to this message.",
)
# Sayso writes a message's last line, so no text of the agent's can name another session.
_REPLY_HINT = re.compile(r"\nTo continue session ([0-9a-f]+), reply to this message\.\Z")
_DENIAL = re.compile(r"(?:no|deny)\b[\s,.:;!-]*(.*)", re.IGNORECASE | re.DOTALL)
_LINK_LIKE = re.compile(r"(?<!\S)\S*(?:[@/#$]|\.\w)\S*")
_FIXES = {
    "unauthorized": "Check `transports.telegram.token`.",
    "chat not found": "Send the bot a message first, and check `transports.telegram.chat_id`.",
    "not found": "Check `transports.telegram.token`.",
    "forbidden": "Open the bot's chat and press Start.",
    "webhook": "This bot has a webhook, which Sayso leaves alone. Give Sayso a bot of its own.",
}


class Options(Struct):
    token: str
    allowed_users: tuple[str, ...]
    chat_id: str = ""
    url: str = "https://api.telegram.org"


class _Id(Struct):
    id: int


class _Key(Struct):
    callback_data: str = ""


class _Keyboard(Struct):
    inline_keyboard: tuple[tuple[_Key, ...], ...] = ()


class _Message(Struct):
    message_id: int
    chat: _Id
    sender: _Id | None = field(name="from", default=None)
    date: int | None = None
    text: str = ""
    reply_markup: _Keyboard | None = None
    reply_to_message: "_Message | None" = None

    @property
    def payloads(self) -> list[str]:
        rows = self.reply_markup.inline_keyboard if self.reply_markup else ()
        return [key.callback_data for row in rows for key in row]


class _Click(Struct):
    id: str
    sender: _Id = field(name="from")
    message: _Message | None = None
    data: str = ""


class _Update(Struct):
    message: _Message | None = None
    callback_query: _Click | None = None


def create(settings: Mapping[str, Any]) -> "Telegram":
    options = read_options("telegram", settings, Options)
    if not re.fullmatch(r"\d+:[\w-]+", options.token, re.ASCII):
        raise TransportError("`transports.telegram.token` must be what @BotFather gave you: digits:letters.")
    if not options.allowed_users or not all(user.isdecimal() for user in options.allowed_users):
        raise TransportError("`transports.telegram.allowed_users` takes numeric user ids, not names.")
    return Telegram(options)


class Telegram(ChatTransport[_Message]):
    """Posts cards in a chat, and polls the Bot API for clicks and replies."""

    def __init__(self, options: Options) -> None:
        super().__init__(options.allowed_users, _LIMITS)
        url = web_address("transports.telegram.url", options.url).rstrip("/")
        self._api = BotApi(f"{url}/bot{options.token}")
        self._bot_id = int(options.token.partition(":")[0])
        # A user's private chat with the bot has the user's own id.
        self._chat_id = options.chat_id or options.allowed_users[0]
        # By chat and user, the parts of a long text whose end may still come.
        self._parts: dict[tuple[int, str], list[_Message]] = {}

    async def post(self, card: Card) -> _Message:
        sent = await self._api.call("sendMessage", chat_id=self._chat_id, **_content(card))
        return msgspec.convert(sent, _Message)

    async def edit(self, message: _Message, card: Card) -> None:
        await self._api.call(
            "editMessageText", chat_id=message.chat.id, message_id=message.message_id, **_content(card)
        )

    async def listen(self, host: Host) -> None:
        offset, heard_at = 0, 0.0
        async with asyncio.TaskGroup() as handlers:
            while True:
                # Telegram keeps input for a day. The first poll does not wait, so it brings only that.
                updates = await retry(partial(self._api.updates, offset, _POLL_SECONDS if heard_at else 0))
                for update in updates:
                    offset = update["update_id"] + 1
                    handlers.create_task(self._handle(host, update, heard_at))
                await asyncio.sleep(0 if updates or not heard_at else 0.1)  # a proxy may cut long polls short
                heard_at = self._api.polled_at

    async def _handle(self, host: Host, raw: object, heard_at: float) -> None:
        """The update was sent after `heard_at`, the end of the previous poll by Telegram's clock."""
        try:
            update = msgspec.convert(raw, _Update)
            if update.callback_query:
                await self._clicked(host, update.callback_query, heard_at)
            elif update.message and update.message.sender:
                user = str(update.message.sender.id)
                if message := await self._whole(update.message, user):
                    await self._written(host, message, user, heard_at)
        except (TransportError, msgspec.ValidationError) as error:
            log.warning("could not reply to an update: %s", error)

    async def _whole(self, message: _Message, user: str) -> _Message | None:
        """Join the parts of a long text. The first part gives all of it, and each later one None."""
        writer = message.chat.id, user
        if (parts := self._parts.get(writer)) and _continues(parts, message):
            parts.append(message)
            return None
        parts = self._parts[writer] = [message]
        count = 0
        while len(parts) > count and utf16_length(parts[-1].text) >= _SHORTEST_PART:
            count = len(parts)
            await asyncio.sleep(_NEXT_PART_SECONDS)
        if self._parts.get(writer) is parts:
            del self._parts[writer]
        # The app drops the white space at which it cuts. A full part was cut wherever it ended.
        texts = (p.text if utf16_length(p.text) == _MESSAGE_LENGTH else f"{p.text}\n" for p in parts[:-1])
        return replace(message, text="".join(texts) + parts[-1].text)

    async def _clicked(self, host: Host, click: _Click, heard_at: float) -> None:
        sent_at = await self._local_time(heard_at) if Offer.parse(click.data) else None
        reaction = await self.react(host, str(click.sender.id), click.data, sent_at=sent_at)
        with suppress(TransportError):  # Telegram takes no reply to a click that waited for long
            await self._api.call(
                "answerCallbackQuery",
                callback_query_id=click.id,
                text=reaction.notice,
                show_alert=not reaction.counted,
            )
        if reaction.card and click.message:
            await self.update(click.message, reaction.card)

    async def _written(self, host: Host, message: _Message, user: str, heard_at: float) -> None:
        original = message.reply_to_message
        offer = original and self._session_offer(original, message.text)
        if not message.text:
            is_for_sayso = offer or (original and original.payloads) or message.chat.id == int(user)
            reaction = Reaction(ONLY_TEXT if is_for_sayso and user in self.allowed_users else "")
        elif offer and user in self.allowed_users:
            key = f"{self._bot_id}:{message.chat.id}:{message.message_id}:{message.text}"
            sent_at = await self._local_time(heard_at and (message.date or heard_at))
            reaction = await self.take_up(host, offer, message.text, by=user, key=key, sent_at=sent_at)
        elif original and original.payloads and not Offer.parse(original.payloads[0]):
            reaction = await self._reply(host, user, original.payloads[0], message.text)
            if reaction.card:
                await self.update(original, reaction.card)
        elif message.chat.id != int(user):
            return  # talk in a group
        elif user not in self.allowed_users:
            reaction = Reaction(f"Your user id is {user}. It is not in allowed_users.")
        elif message.text.startswith("/start"):
            reaction = Reaction("You can answer Sayso's prompts through this bot.")
        else:
            more = " To continue a session, reply to one of its notices." if host.takes_replies else ""
            reaction = Reaction(
                f"That changed nothing. To answer, reply to a message that still has buttons.{more}"
            )
        if reaction.notice and not reaction.counted:
            await self._api.call("sendMessage", chat_id=message.chat.id, text=reaction.notice)

    async def _local_time(self, sent_at: float) -> float:
        """Zero stands for a backlog, which was sent to nobody."""
        return sent_at and await self._api.local_time(sent_at, "POST", "/getMe")

    def _session_offer(self, original: _Message, text: str) -> Offer | None:
        """The session that a reply is for. None for an answer to a prompt, or for another's message."""
        if original.sender and original.sender.id != self._bot_id:
            return None
        if original.payloads:
            # An open prompt's own buttons come before its Stop.
            offer = Offer.parse(original.payloads[-1 if is_for_session(text) else 0])
            return Offer(offer.handle, 0, "say") if offer else None
        hint = _REPLY_HINT.search(original.text)
        return Offer(hint[1], 0, "say") if hint else None

    async def _reply(self, host: Host, user: str, button: str, text: str) -> Reaction:
        prompt = await host.prompt(prompt_id_of(button))
        if prompt and prompt.kind == "approval":
            if not (denial := _DENIAL.match(text.strip())):
                return Reaction('That changed nothing. Use the buttons, or reply "no" and your reason.')
            text = denial[1]
        return await self.react(host, user, typing_payload_beside(button), text)


def _continues(parts: list[_Message], message: _Message) -> bool:
    """Whether a message is the next part of a text. An app may mark only the first part as a reply."""
    first, original = parts[0].reply_to_message, message.reply_to_message
    is_same_reply = not original or (first is not None and first.message_id == original.message_id)
    return is_same_reply and bool(message.text) and utf16_length(parts[-1].text) >= _SHORTEST_PART


def _content(card: Card) -> dict[str, Any]:
    keys = [{"text": button.label, "callback_data": button.payload} for button in card.buttons]
    width = 2 if card.is_code else 1
    return {
        "text": card.text,
        "entities": list(_verbatim_spans(card)),
        "link_preview_options": {"is_disabled": True},
        "reply_markup": {"inline_keyboard": [keys[at : at + width] for at in range(0, len(keys), width)]},
    }


def _verbatim_spans(card: Card) -> Iterator[dict[str, Any]]:
    """With no `parse_mode` nothing is markup, but outside code Telegram still finds links and mentions."""

    def span(kind: str, start: int, text: str) -> dict[str, Any]:
        return {"type": kind, "offset": utf16_length(card.text[:start]), "length": utf16_length(text)}

    if card.body:
        yield span("pre", len(card.heading) + 2, card.body)
    for start, part in ((0, card.heading), (len(card.text) - len(card.footer), card.footer)):
        for word in _LINK_LIKE.finditer(part):
            yield span("code", start + word.start(), word[0])


class BotApi(Service):
    """The Bot API of one bot, whose token is in the address."""

    # When the latest poll ended, by Telegram's clock.
    polled_at = 0.0

    async def updates(self, offset: int, seconds: int) -> Any:
        # `allowed_updates` persists from whoever used the bot last, so it is always sent.
        wanted = ["message", "callback_query"]
        return await self.call("getUpdates", offset=offset, timeout=seconds, allowed_updates=wanted)

    async def call(self, method: str, **parameters: Any) -> Any:
        timeout = parameters.get("timeout", 0) + 10
        response = await self.request("POST", f"/{method}", json=parameters, timeout=timeout)
        reply = _json(response)
        if reply.get("ok"):
            if method == "getUpdates":
                self.polled_at = date_of(response)
            return reply.get("result")
        said = str(reply.get("description") or f"{response.status_code}, not as the Bot API does")
        if "message is not modified" in said:
            return None
        if response.status_code == HTTPStatus.CONFLICT and "webhook" not in said.lower():
            raise UnavailableError("Another program is polling this bot. Give Sayso a bot of its own.")
        fix = next((fix for sign, fix in _FIXES.items() if sign in said.lower()), "")
        raise TransportError(f"{self.host} answered {said.rstrip('.')}. {fix}".strip())

    def retry_after(self, response: httpx2.Response) -> float:
        return float(_json(response).get("parameters", {}).get("retry_after", 0))


def _json(response: httpx2.Response) -> dict[str, Any]:
    try:
        return msgspec.json.decode(response.content, type=dict[str, Any])
    except ValueError:
        return {}
