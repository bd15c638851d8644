"""Phone notifications with buttons, through an ntfy server."""

import hmac
import logging
import re
import time
from collections.abc import Mapping
from functools import partial
from http import HTTPStatus
from typing import Any

import httpx2
import msgspec
from msgspec import Struct
from msgspec.structs import replace

from transport_plugins import Host, TransportError, UnavailableError
from transport_plugins.chat import Button, Card, ChatTransport, Limits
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
_QUIET, _URGENT = 2, 4


class Options(Struct):
    topic: str
    url: str = f"https://{_PUBLIC_SERVER}"
    reply_topic: str = ""
    token: str = ""


class _Event(Struct):
    event: str
    time: int
    message: str = ""
    # Sayso's own messages have one.
    sequence_id: str = ""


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
        self._server = Service(
            options.url, {"authorization": f"Bearer {options.token}"} if options.token else {}
        )
        room = _PUSHED_BYTES if self._server.host == _PUBLIC_SERVER else _MESSAGE_BYTES
        super().__init__((), Limits(lambda card: _size(self._text(card)) <= room, label=32, buttons=3))

    async def post(self, card: Card) -> str:
        await self.edit(card.prompt_id, card)
        return card.prompt_id

    async def edit(self, message: str, card: Card) -> None:
        notification = {
            "topic": self._options.topic,
            "sequence_id": message,
            "title": "Sayso",
            "message": self._text(card),
            "priority": _URGENT if card.buttons else _QUIET,
            "actions": [self._action(button) for button in card.buttons],
        }
        self._check(await self._server.request("POST", "/", json=notification))

    async def listen(self, host: Host) -> None:
        while True:
            await retry(partial(self._follow, host))

    async def _follow(self, host: Host) -> None:
        """Take replies until the connection ends, starting with those sent while nobody was listening."""
        asked_at = (prompt.expires_at - prompt.timeout_seconds for prompt in await host.pending())
        since = f"{max(0, time.time() - min(asked_at, default=time.time())) + 5:.0f}s"
        path = f"/{self._options.reply_topic},{self._options.topic}/json"
        began, opened_at = time.monotonic(), 0
        try:
            async with self._server.stream(
                "GET", path, params={"since": since}, timeout=_SILENCE_SECONDS
            ) as feed:
                self._check(feed)
                async for line in feed.aiter_lines():
                    event = self._decode(line)
                    if event.event == "open":
                        opened_at = event.time
                    elif event.event == "message" and not event.sequence_id:
                        await self._take(host, event.message, is_replay=event.time < opened_at)
            raise UnavailableError(f"{self._server.host} closed the connection.")
        except UnavailableError:
            # A connection that lasted is no reason to back off.
            if not opened_at or time.monotonic() - began < 10:
                raise

    async def _take(self, host: Host, reply: str, *, is_replay: bool) -> None:
        proof, _, rest = reply.strip().partition(" ")
        if hmac.compare_digest(proof.encode(), self._token(rest).encode()):
            reaction = await self.move(host, rest)
        elif payload := await self._typing_payload(host, proof):
            reaction = await self.move(host, payload, rest)
        else:
            return
        if reaction.card and (reaction.counted or not is_replay):
            try:
                await self.update(reaction.card.prompt_id, self._with_notice(reaction.card, reaction.notice))
            except TransportError as error:
                log.warning("could not update a notification: %s", error)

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
        heading = f"{notice}\n{card.heading}" if card.buttons else notice
        told = replace(card, heading=heading.strip() or card.heading)
        return told if self.limits.fits(told) else card

    def _token(self, payload: str) -> str:
        key = f"{self._options.token}:{self._options.topic}"
        return hmac.digest(key.encode(), payload.encode(), "sha256")[:16].hex()

    def _code(self, card: Card) -> str:
        """What a typed answer starts with. An approval has only its buttons."""
        return (
            self._token(card.typing_payload)[:_CODE_LENGTH]
            if card.typing_payload and not card.is_code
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
            # The server passes actions on in a header, where `=?` would start an encoded word.
            "label": button.label.replace("=?", "= ?"),
            "url": f"{self._options.url.rstrip('/')}/{self._options.reply_topic}",
            "body": f"{self._token(button.payload)} {button.payload}",
        }

    def _decode(self, line: str) -> _Event:
        try:
            return msgspec.json.decode(line, type=_Event)
        except ValueError:
            raise UnavailableError(f"{self._server.host} does not answer as ntfy does.") from None

    def _check(self, response: httpx2.Response) -> None:
        if response.is_success:
            return
        fix = "Check `transports.ntfy.url`."
        if response.status_code in (HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN):
            fix = "Check `transports.ntfy.token`. It must write to the topic, and read both topics."
        raise TransportError(
            f"{self._server.host} answered {response.status_code} {response.reason_phrase}. {fix}"
        )


def _size(text: str) -> int:
    """In the server's JSON, which spells each of `<`, `>` and `&` with six bytes."""
    return len(msgspec.json.encode(text)) + 5 * sum(map(text.count, "<>&"))
