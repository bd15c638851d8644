"""A scripted Discord, REST and gateway, that enforces the documented limits; and a person who uses it."""

import base64
import json
import re
import zlib
from collections import defaultdict
from contextlib import suppress

from aiohttp import web

from tests.support.observe import eventually
from tests.support.socket_service import ButtonUser, SocketService, fits, require

BOT, OWNER, STRANGER, DIRECT = "900000000000000001", "800000000000000002", "800000000000000003", "7000"
TOKEN = base64.b64encode(BOT.encode()).decode() + ".not.real"
DISPATCH, HEARTBEAT, IDENTIFY, RESUME, INVALID_SESSION, HELLO, HEARTBEAT_ACK = 0, 1, 2, 6, 9, 10, 11
CLICK, SUBMISSION, MODAL, EPHEMERAL = 3, 5, 9, 64


class ScriptedDiscord(SocketService):
    def __init__(self):
        super().__init__()
        self.settings = {"url": f"{self.url}/api", "token": TOKEN, "allowed_users": [int(OWNER)]}
        self.notices, self.forms, self.acknowledged = {}, {}, {}
        self.revoked = False
        self.sessions_left = 1000
        # Each session's events, to replay when it is resumed.
        self.sessions = defaultdict(list)
        # How many of the next posts arrive, although their sender is told otherwise.
        self.lost_replies = 0
        self._session, self._send, self._nonces = None, None, {}

    def refusal(self, rule, status=400, code=50035):
        return web.json_response({"code": code, "message": rule}, status=status)

    def rate_limit(self, seconds):
        reply = {"message": "You are being rate limited.", "retry_after": seconds, "global": False}
        return web.json_response(reply, status=429, headers={"X-RateLimit-Scope": "shared"})

    def push(self, interaction):
        """Returns its token once the bot has responded to it."""
        token = f"token-{next(self.ids)}"
        eventually(lambda: self._session)
        self.run(
            self._dispatch, "INTERACTION_CREATE", interaction | {"id": str(next(self.ids)), "token": token}
        )
        eventually(lambda: token in self.acknowledged)
        return token

    def forget_sessions(self):
        self._session = None

    async def _dispatch(self, name, data):
        events = self.sessions[self._session]
        events.append({"op": DISPATCH, "t": name, "s": len(events) + 1, "d": data})
        with suppress(ConnectionError):
            await self._send(events[-1])

    async def serve_socket(self, request):
        require(request.query["compress"] in ("zlib-stream", "zstd-stream"), "an unknown compression")
        compressor, mid_stream = zlib.compressobj(), zlib.Z_SYNC_FLUSH
        if request.query["compress"] == "zstd-stream":  # hikari's choice from Python 3.14 on
            from compression.zstd import ZstdCompressor

            compressor, mid_stream = ZstdCompressor(), ZstdCompressor.FLUSH_BLOCK
        socket = await self.accept(request)

        async def send(frame):
            data = compressor.compress(json.dumps(frame).encode()) + compressor.flush(mid_stream)
            await socket.send_bytes(data)

        self.sockets.append(socket)
        try:
            await send({"op": HELLO, "d": {"heartbeat_interval": 41_250}})
            async for frame in socket:
                await self._obey(send, **json.loads(frame.data))
        finally:
            self.sockets.remove(socket)
        return socket

    async def _obey(self, send, op, d):
        if op == HEARTBEAT:
            await send({"op": HEARTBEAT_ACK})
        elif op == IDENTIFY:
            require(d["intents"] == 0 and d["token"] == TOKEN, "interactions need no intent")
            self.sessions_left -= 1
            self._session, self._send = f"session-{next(self.ids)}", send
            session = {"session_id": self._session, "resume_gateway_url": self.socket_url, "v": 10}
            me = {
                "user": _user(BOT) | {"mfa_enabled": False, "flags": 0},
                "application": {"id": BOT, "flags": 0},
            }
            await self._dispatch("READY", session | me | {"guilds": []})
        elif op == RESUME and d["session_id"] == self._session:
            self._send = send
            for missed in self.sessions[self._session][d["seq"] :]:
                await send(missed)
            await self._dispatch("RESUMED", {})
        elif op == RESUME:
            await send({"op": INVALID_SESSION, "d": False})

    async def respond(self, request):
        body = await request.json() if request.can_read_body else {}
        match request.path.split("/")[2:]:
            case ["interactions", interaction, token, "callback"]:
                return self._called_back(interaction, token, **body)
            case ["webhooks", _, token]:
                require(token in self.acknowledged and body["flags"] & EPHEMERAL, "a notice is private")
                self.notices[token] = rendered(body["content"])
                return web.json_response(_message(str(next(self.ids)), body))
            case _ if self.revoked or request.headers["Authorization"] != f"Bot {TOKEN}":
                return self.refusal("401: Unauthorized", 401, 0)
            case ["gateway", "bot"]:
                limit = {"total": 1000, "remaining": self.sessions_left, "reset_after": 3_600_000}
                return web.json_response({"url": self.socket_url, "shards": 1, "session_start_limit": limit})
            case ["users", "@me", "channels"]:
                return web.json_response(
                    {"id": DIRECT, "type": 1, "recipients": [_user(body["recipient_id"])]}
                )
            case ["channels", channel, *_] if channel != DIRECT:
                return self.refusal("Unknown Channel", 404, 10003)
            case ["channels", _, "messages"]:
                return self._posted(body)
            case ["channels", _, "messages", message_id]:
                self.messages[message_id] = _message(message_id, body)
                return web.json_response(self.messages[message_id])

    def _posted(self, body):
        require(len(body["nonce"]) <= 25, "a nonce has 25 characters")
        message_id = self._nonces.setdefault(body["enforce_nonce"] and body["nonce"], str(next(self.ids)))
        self.messages[message_id] = self.originals[message_id] = _message(message_id, body)
        if self.lost_replies:
            self.lost_replies -= 1
            return web.Response(status=502)
        return web.json_response(self.messages[message_id])

    def _called_back(self, interaction, token, type, data):
        require(token not in self.acknowledged, "an interaction takes one response")
        if type == MODAL:
            [field] = _fields(data)
            require(
                fits(data["title"], 45) and fits(field["label"], 45), "a title or label has 45 characters"
            )
            require(fits(data["custom_id"], 100) and fits(field["placeholder"], 100), "100 characters")
            self.forms[token] = data
        self.acknowledged[token] = type
        return web.json_response({"interaction": {"id": interaction, "type": CLICK}})


def _user(user_id):
    return {"id": user_id, "username": "someone", "discriminator": "0", "avatar": None}


def _fields(holder):
    return [field for row in holder.get("components", ()) for field in row["components"]]


def _message(message_id, body):
    rows, buttons = body.get("components", []), _fields(body)
    require(fits(body["content"], 2000), "content has 2,000 characters")
    require(body["allowed_mentions"] == {"parse": []}, "the text could mention someone")
    require(len(rows) <= 5 and all(0 < len(row["components"]) <= 5 for row in rows), "five rows of five")
    require(all(fits(b["label"], 80) and fits(b["custom_id"], 100) for b in buttons), "a button's limits")
    require(len({button["custom_id"] for button in buttons}) == len(buttons), "each custom_id is unique")
    for number, component in enumerate([*rows, *buttons], 1):
        component["id"] = number
    return {
        "id": message_id,
        "channel_id": DIRECT,
        "author": _user(BOT),
        "type": 0,
        "flags": body["flags"],
        "content": body["content"],
        "components": rows,
        "attachments": [],
        "embeds": [],
        "timestamp": "2026-01-01T00:00:00+00:00",
        "edited_timestamp": None,
        "tts": False,
        "pinned": False,
    }


def rendered(markdown):
    """Code blocks are kept. Elsewhere escapes are undone, and what would be markup is lost."""

    def render(piece):
        code, escaped = piece.groups()
        return (code or escaped or "").replace("\u200b", "")

    return re.sub(r"```\n*(.+?)\n*```|\\([^\w\s]|_)|[*_~`|<>\[\]]", render, markdown, flags=re.DOTALL)


class DiscordUser(ButtonUser):
    def __init__(self, service, stranger=False):
        super().__init__(service, STRANGER if stranger else OWNER)

    def text(self, message):
        return rendered(message["content"])

    def buttons(self, message):
        return {button["label"]: button["custom_id"] for button in _fields(message)}

    def click(self, message, payload):
        return self._interact(CLICK, message, custom_id=payload, component_type=2)

    def submit(self, message, form, text):
        field = {"type": 4, "id": 2, "custom_id": _fields(form)[0]["custom_id"], "value": text}
        rows = [{"type": 1, "id": 1, "components": [field]}]
        return self._interact(SUBMISSION, message, custom_id=form["custom_id"], components=rows)

    def _interact(self, kind, message, **data):
        return self.service.push(
            {
                "type": kind,
                "data": data,
                "message": message,
                "user": _user(self.user),
                "version": 1,
                "application_id": BOT,
                "channel": {"id": DIRECT, "type": 1},
                "context": 1,
                "locale": "en-US",
                "app_permissions": "0",
                "authorizing_integration_owners": {},
                "attachment_size_limit": 1,
            }
        )
