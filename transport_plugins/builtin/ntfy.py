"""Phone notifications with buttons, through an ntfy server."""

import asyncio
import hmac
import logging
import re
import time
from collections import deque
from collections.abc import Mapping
from contextlib import suppress
from functools import partial
from http import HTTPStatus
from typing import Any

import httpx2
import msgspec
from msgspec import Struct
from msgspec.structs import replace

from core.tasks import task_group
from transport_plugins import Host, TransportError, UnavailableError
from transport_plugins.chat import Button, Card, ChatTransport, Limits
from transport_plugins.chat.session_cards import CODE_LENGTH, Offer, handle_of
from transport_plugins.chat.transport import LAPSED, ONLY_TEXT
from transport_plugins.http import Service
from transport_plugins.options import read_options, web_address
from transport_plugins.retry import retry

log = logging.getLogger(__name__)

_PUBLIC_SERVER = "ntfy.sh"
_MESSAGE_BYTES = 4000
# The public server pushes through Firebase, whose 4,000 bytes must hold the text and the buttons twice.
_PUSHED_BYTES = 900
# The server sends a keepalive every 45 seconds.
_SILENCE_SECONDS = 100
_CODE_LENGTH = 8
_PRIORITIES = {"outcome": 2, "news": 3, "prompt": 4, "alert": 4}
_DAILY_QUOTA = 42908
# The server now and then refuses a good token when requests from one address overlap.
_DOUBTED_REFUSALS = 3
# A message from a gap in the connection still counts if it is no older than this.
_GAP_SECONDS = 5
# How long a server that writes in batches may take to store a message.
_STORING_SECONDS = 3
_REPLY_HINT = "To continue, publish to this topic: @{code} your message"
_ADDRESSED = re.compile(rf"@([0-9a-f]{{{CODE_LENGTH}}})(?:\s+|$)(.*)", re.DOTALL | re.IGNORECASE)


class Options(Struct):
    topic: str
    url: str = f"https://{_PUBLIC_SERVER}"
    reply_topic: str = ""
    token: str = ""


class _Event(Struct):
    event: str
    time: int
    id: str = ""
    topic: str = ""
    message: str = ""
    # Sayso's own messages have both. An old server drops the second.
    title: str = ""
    sequence_id: str = ""
    attachment: dict[str, Any] | None = None


class _Server(Service):
    def fault(self, response: httpx2.Response) -> TransportError:
        with suppress(ValueError):
            if msgspec.json.decode(response.content, type=dict[str, Any]).get("code") == _DAILY_QUOTA:
                return TransportError(
                    f"The daily message quota of {self.host} is used up, so nothing more can be sent today. "
                    "Set `transports.ntfy.after` to send fewer, or use a paid plan or a server of your own."
                )
        return super().fault(response)


def create(settings: Mapping[str, Any]) -> "Ntfy":
    options = read_options("ntfy", settings, Options)
    options.reply_topic = options.reply_topic or f"{options.topic[:58]}-reply"
    for key in ("topic", "reply_topic"):
        if not re.fullmatch(r"[\w-]{1,64}", getattr(options, key), re.ASCII):
            raise TransportError(f"`transports.ntfy.{key}` takes up to 64 letters, digits, `-` and `_`.")
    if "@" in web_address("transports.ntfy.url", options.url):
        raise TransportError(
            "`transports.ntfy.url` goes into buttons, so it cannot hold a login. Use `token`."
        )
    return Ntfy(options)


class Ntfy(ChatTransport[str]):
    """ntfy does not say who sent a reply, so each button carries a token that is good for it alone."""

    def __init__(self, options: Options) -> None:
        self._options = options
        self._server = _Server(
            options.url, {"authorization": f"Bearer {options.token}"} if options.token else {}
        )
        self._feed = f"/{options.reply_topic},{options.topic}/json"
        room = _PUSHED_BYTES if self._server.host == _PUBLIC_SERVER else _MESSAGE_BYTES
        super().__init__(
            (), Limits(lambda card: _size(self._text(card)) <= room, 32, 3, reply_hint=_REPLY_HINT)
        )
        # The iOS app shows each update as a new banner, and only the newest banner's buttons work.
        self._in_order = asyncio.Lock()
        self._last_sent: object = None
        self._refusals_in_a_row = 0
        # When the feed last showed a sign of life, and the latest messages that it brought.
        self._heard_at: float | None = None
        self._seen: deque[str] = deque(maxlen=1000)

    async def post(self, card: Card) -> str:
        await self.edit(card.prompt_id, card)
        return card.prompt_id

    async def edit(self, message: str, card: Card) -> None:
        notification = {
            "topic": self._options.topic,
            "sequence_id": message,
            "title": _unencoded(card.title or "Sayso"),
            "message": self._text(card),
            "priority": _PRIORITIES[card.kind],
            "actions": [self._action(button) for button in card.buttons],
        }
        async with self._in_order:
            if notification != self._last_sent:  # a repeat would only use up the daily quota
                self._check(await self._server.request("POST", "/", json=notification))
                self._last_sent = notification

    async def listen(self, host: Host) -> None:
        while True:
            await retry(partial(self._follow, host))

    async def _follow(self, host: Host) -> None:
        """Take replies until the connection ends, starting with those sent while nobody was listening."""
        asked_at = [prompt.expires_at - prompt.timeout_seconds for prompt in await host.pending()]
        is_first = self._heard_at is None
        since = f"{max(0, time.time() - min([*asked_at, self._heard_at or time.time()])) + _GAP_SECONDS:.0f}s"
        began, opened_at = time.monotonic(), 0
        try:
            async with (
                self._server.stream(
                    "GET", self._feed, params={"since": since}, timeout=_SILENCE_SECONDS
                ) as feed,
                task_group() as tasks,
            ):
                self._check(feed)
                async for line in feed.aiter_lines():
                    event = self._decode(line)
                    self._heard_at = time.time()
                    if event.event == "open":
                        opened_at = event.time
                        tasks.start_soon(self._catch_up, host, opened_at, is_first)
                    await self._receive(host, event, opened_at, is_first)
                raise UnavailableError(f"{self._server.host} closed the connection.")
        except UnavailableError:
            # A connection that lasted is no reason to back off.
            if not opened_at or time.monotonic() - began < 10:
                raise

    async def _catch_up(self, host: Host, opened_at: int, is_first: bool) -> None:
        """Take the replies that were sent while the connection opened.

        The server stores a message after it has told the subscribers, so a new one can miss it both ways.
        """

        async def poll() -> None:
            params = {"poll": 1, "since": opened_at - _GAP_SECONDS}
            response = await self._server.request("GET", self._feed, params=params)
            self._check(response)
            for line in response.content.splitlines():
                await self._receive(host, self._decode(line), opened_at, is_first)

        await asyncio.sleep(_STORING_SECONDS)
        with suppress(TransportError):  # the connection itself reports a lasting fault
            await retry(poll)

    async def _receive(self, host: Host, event: _Event, opened_at: int, is_first: bool) -> None:
        """Act once on a message that Sayso did not send. `is_first` marks this process's first connection."""
        if event.event == "message" and not event.sequence_id and event.id not in self._seen:
            self._seen.append(event.id)
            waited = opened_at - event.time
            if not await self._answer(host, event.message, is_replay=waited > 0):
                await self._take_up(host, event, waited, is_inherited=is_first and waited > 0)

    async def _answer(self, host: Host, reply: str, *, is_replay: bool) -> bool:
        """Act on a prompt's button or a typed answer. False if `reply` is neither."""
        first_word, _, rest = reply.strip().partition(" ")
        if (payload := self._payload(reply)) and not Offer.parse(payload):
            reaction = await self.move(host, payload)
        elif payload := await self._typing_payload(host, first_word):
            reaction = await self.move(host, payload, rest)
        else:
            return False
        if reaction.card and (reaction.counted or not is_replay):
            try:
                await self.update(reaction.card.prompt_id, self._with_notice(reaction.card, reaction.notice))
            except TransportError as error:
                log.warning("could not update a notification: %s", error)
        return True

    async def _take_up(self, host: Host, event: _Event, waited: float, *, is_inherited: bool) -> None:
        """Act on Ask again, Stop or a message for a session, and say so if nothing was done.

        It lay at the server for `waited` seconds before the connection opened. If it `is_inherited`, an
        earlier listener may have dealt with it.
        """
        offer, text = Offer.parse(self._payload(event.message)), ""
        # Repeated taps share one notification.
        refusal_id = f"r{offer.id if offer else event.id}"
        if not offer:
            if not (host.takes_replies and self._is_typed(event)):
                return
            offer, text = (
                (None, ONLY_TEXT) if event.attachment else await _addressee(host, event.message.strip())
            )
        if waited > _GAP_SECONDS:
            refusal = LAPSED
        elif not offer:
            refusal = text
        else:
            sent_at = await self._server.local_time(event.time, "GET", "/v1/health")
            if is_inherited and not await _is_unchanged(host, offer, since=sent_at):
                return
            reaction = await self.take_up(host, offer, text, key=event.id, sent_at=sent_at)
            refusal = "" if reaction.counted else reaction.notice
        if refusal and not is_inherited:
            await self.announce(Card(refusal_id, refusal, "", "", kind="news", title="Nothing was done"))

    def _is_typed(self, event: _Event) -> bool:
        """Anyone may write to the reply topic. Sayso's own posts, like most programs', have a title."""
        is_private = event.topic == self._options.topic != self._options.reply_topic
        is_button = re.match(r"[0-9a-f]{32} \w+:\d+:", event.message)
        return is_private and not (event.title or is_button)

    def _payload(self, reply: str) -> str:
        """The payload of the button that sent `reply`. Empty unless its token is right."""
        proof, _, payload = reply.strip().partition(" ")
        return payload if hmac.compare_digest(proof.encode(), self._token(payload).encode()) else ""

    async def _typing_payload(self, host: Host, code: str) -> str:
        for prompt in await host.pending():
            card = await self.current_card(host, prompt.id)
            if (
                card
                and (own := self._code(card))
                and hmac.compare_digest(code.lower().encode(), own.encode())
            ):
                return card.typing_payload
        return ""

    def _with_notice(self, card: Card, notice: str) -> Card:
        heading = f"{notice}\n{card.heading}" if card.kind == "prompt" else notice
        told = replace(card, heading=heading.strip() or card.heading)
        return told if self.limits.fits(told) else card

    def _token(self, payload: str) -> str:
        key = f"{self._options.token}:{self._options.topic}"
        return hmac.digest(key.encode(), payload.encode(), "sha256")[:16].hex()

    def _code(self, card: Card) -> str:
        """What a typed answer starts with. An approval has only its buttons."""
        return (
            self._token(card.typing_payload)[:_CODE_LENGTH]
            if card.typing_payload and card.kind == "prompt" and not card.is_code
            else ""
        )

    def _text(self, card: Card) -> str:
        code = self._code(card)
        return (
            f"{card.text}\nTo type an answer, publish to this topic: {code} your answer"
            if code
            else card.text
        )

    def _action(self, button: Button) -> dict[str, Any]:
        return {
            "action": "http",
            "label": _unencoded(button.label),
            "url": f"{self._options.url.rstrip('/')}/{self._options.reply_topic}",
            "body": f"{self._token(button.payload)} {button.payload}",
        }

    def _decode(self, line: str | bytes) -> _Event:
        try:
            return msgspec.json.decode(line, type=_Event)
        except ValueError:
            raise UnavailableError(f"{self._server.host} does not answer as ntfy does.") from None

    def _check(self, response: httpx2.Response) -> None:
        is_refusal = response.status_code == HTTPStatus.FORBIDDEN and bool(self._options.token)
        self._refusals_in_a_row = self._refusals_in_a_row + 1 if is_refusal else 0
        if response.is_success:
            return
        if 0 < self._refusals_in_a_row <= _DOUBTED_REFUSALS:
            raise UnavailableError(f"{self._server.host} answered 403 Forbidden.")
        fix = "Check `transports.ntfy.url`."
        if response.status_code in (HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN):
            fix = "Check `transports.ntfy.token`. It must write to the topic, and read both topics."
        raise TransportError(
            f"{self._server.host} answered {response.status_code} {response.reason_phrase}. {fix}"
        )


async def _addressee(host: Host, text: str) -> tuple[Offer | None, str]:
    """The session that typed text is for, and the message. With no session, the text says why."""
    if addressed := _ADDRESSED.fullmatch(text):
        return Offer(addressed[1].lower(), 0, "say"), addressed[2]
    if re.match(rf"[0-9a-f]{{{_CODE_LENGTH}}} ", text):
        return None, "No open question has the code that this starts with, so nothing was done."
    sessions, session_id = await host.sessions(), await host.latest_session_id()
    candidates = [each for each in sessions if each.is_in_turn] if text == "/stop" else sessions
    if len(candidates) == 1 and (text == "/stop" or not session_id):
        session_id = candidates[0].session_id
    if not session_id:
        return None, "No session has sent a notice yet, so nothing was done."
    return Offer(handle_of(session_id), 0, "say"), text


async def _is_unchanged(host: Host, offer: Offer, *, since: float) -> bool:
    """Whether the offer's session was open at that time, and has neither begun nor ended a turn since."""
    return any(offer.is_for(each.session_id) and each.updated_at <= since for each in await host.sessions())


def _unencoded(text: str) -> str:
    """The server passes titles and actions on in a header, where `=?` would start an encoded word."""
    return text.replace("=?", "= ?")


def _size(text: str) -> int:
    """In the server's JSON, which spells each of `<`, `>` and `&` with six bytes."""
    return len(msgspec.json.encode(text)) + 5 * sum(map(text.count, "<>&"))
