"""A scripted Slack Web API and socket that enforce the documented limits, and a person who uses them."""

import json
import re
import time

from aiohttp import web
from slack_sdk.errors import SlackObjectFormationError
from slack_sdk.models.blocks import Block

from tests.support.observe import eventually
from tests.support.socket_service import ButtonUser, RefusedError, SocketService, fits, require

BOT_TOKEN, APP_TOKEN = "xoxb-not-a-real-token", "xapp-not-a-real-token"
OWNER, STRANGER, DIRECT = "U0OWNER", "U0STRANGER", "D0OWNER"


class ScriptedSlack(SocketService):
    def __init__(self):
        super().__init__()
        self.settings = {
            "url": f"{self.url}/api",
            "bot_token": BOT_TOKEN,
            "app_token": APP_TOKEN,
            "allowed_users": [OWNER],
        }
        self.notices, self.forms, self.acknowledged = {}, {}, {}
        self.revoked = False
        self._tickets, self._clicks = set(), {}

    def refusal(self, rule):
        return web.json_response({"ok": False, "error": rule})

    def rate_limit(self, seconds):
        reply = {"ok": False, "error": "ratelimited"}
        return web.json_response(reply, status=429, headers={"Retry-After": str(seconds)})

    def push(self, payload):
        """Hands it to any one connection, and returns its id once that has acknowledged it."""
        envelope_id = f"envelope-{next(self.ids)}"
        self._clicks[envelope_id] = payload["user"]["id"]
        envelope = {"type": "interactive", "envelope_id": envelope_id, "accepts_response_payload": True}
        sockets = eventually(lambda: [s for s in self.sockets if not s.closed])
        self.run(sockets[-1].send_json, envelope | {"payload": payload | {"trigger_id": envelope_id}})
        eventually(lambda: envelope_id in self.acknowledged)
        return envelope_id

    async def serve_socket(self, request):
        require(request.query["ticket"] in self._tickets, "a socket's address works once")
        require(len(self.sockets) < 10, "too_many_websockets")
        self._tickets.remove(request.query["ticket"])
        self.sockets.append(socket := await self.accept(request))
        try:
            await socket.send_json({"type": "hello", "num_connections": len(self.sockets)})
            async for frame in socket:
                reply = frame.json()
                self.acknowledged[reply["envelope_id"]] = reply
                if errors := reply.get("payload", {}).get("errors"):
                    self.notices[reply["envelope_id"]] = errors["words"]
        finally:
            self.sockets.remove(socket)
        return socket

    async def respond(self, request):
        method = request.path.removeprefix("/api/")
        token = APP_TOKEN if method == "apps.connections.open" else BOT_TOKEN
        if self.revoked or request.headers["Authorization"] != f"Bearer {token}":
            return self.refusal("invalid_auth")
        arguments = await request.json() if request.content_type == "application/json" else {}
        if arguments.get("channel", OWNER) not in (OWNER, DIRECT):
            return self.refusal("channel_not_found")
        result = getattr(self, "_" + method.replace(".", "_").lower())(**arguments)
        return web.json_response({"ok": True, **result})

    def _apps_connections_open(self):
        self._tickets.add(ticket := str(next(self.ids)))
        return {"url": f"{self.socket_url}?ticket={ticket}"}

    def _chat_postmessage(self, channel, unfurl_links, unfurl_media, mrkdwn, **content):
        require(not (unfurl_links or unfurl_media or mrkdwn), "Slack would fetch the links in a command")
        ts = f"{int(time.time())}.{next(self.ids)}"
        self.messages[ts] = self.originals[ts] = _checked(ts, **content)
        return {"channel": DIRECT, "ts": ts}

    def _chat_update(self, channel, ts, **content):
        require(channel == DIRECT, "an update needs the conversation's id, not the member's")
        self.messages[ts] = _checked(ts, **content)
        return {}

    def _chat_postephemeral(self, channel, user, text):
        require(text, "no_text")
        self.notices[next(click for click in reversed(self._clicks) if self._clicks[click] == user)] = text
        return {}

    def _views_open(self, trigger_id, view):
        require(trigger_id in self._clicks and trigger_id not in self.forms, "exchanged_trigger_id")
        require(
            fits(view["title"]["text"], 24) and fits(view["submit"]["text"], 24), "a title has 24 characters"
        )
        require(len(view["private_metadata"]) <= 3000, "private_metadata has 3,000 characters")
        _check_blocks(view["blocks"])
        self.forms[trigger_id] = view
        return {}


def _checked(ts, blocks, text, parse):
    require(fits(text, 4000), "msg_too_long")
    require(parse == "none" and not re.search("[<>]", text), "the text could mention someone")
    _check_blocks(blocks)
    return {"id": ts, "blocks": blocks}


def _check_blocks(blocks):
    require(len(blocks) <= 50 and len(json.dumps(blocks, ensure_ascii=False)) < 13_000, "msg_blocks_too_long")
    try:
        for block in Block.parse_all(blocks):
            block.to_dict()  # the SDK's own models know Block Kit's limits
    except SlackObjectFormationError as error:
        raise RefusedError(str(error)) from error
    buttons = _elements(blocks, "actions")
    require(len({button["action_id"] for button in buttons}) == len(buttons) <= 25, "25 distinct actions")
    require(all(fits(button["text"]["text"], 75) for button in buttons), "a label has 75 characters")
    require(
        all(run["text"] for part in _elements(blocks, "rich_text") for run in part["elements"]), "empty text"
    )


def _elements(blocks, kind):
    return [element for block in blocks if block["type"] == kind for element in block["elements"]]


class SlackUser(ButtonUser):
    def __init__(self, service, stranger=False):
        super().__init__(service, STRANGER if stranger else OWNER)

    def text(self, message):
        parts = _elements(message["blocks"], "rich_text")
        return "\n".join(run["text"] for part in parts for run in part["elements"])

    def buttons(self, message):
        return {
            button["text"]["text"]: button["action_id"] for button in _elements(message["blocks"], "actions")
        }

    def click(self, message, payload):
        return self.service.push(
            {
                "type": "block_actions",
                "user": {"id": self.user},
                "container": {"type": "message", "channel_id": DIRECT, "message_ts": message["id"]},
                "actions": [{"type": "button", "action_id": payload}],
            }
        )

    def submit(self, message, form, text):
        field = form["blocks"][-1]
        values = {field["block_id"]: {field["element"]["action_id"]: {"value": text}}}
        view = form | {"state": {"values": values}}
        return self.service.push({"type": "view_submission", "user": {"id": self.user}, "view": view})
