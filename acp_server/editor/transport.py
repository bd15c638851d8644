"""The editor as a transport. Like any other, it shows a prompt and waits to be answered or cancelled."""

import math
import time
from collections.abc import Callable, Mapping
from typing import TypeVar

import anyio
from msgspec import Raw

from acp_server.editor import permission
from acp_server.editor.about import about
from acp_server.editor.cards import Card, Cards
from acp_server.editor.form import form_schema, form_values
from acp_server.editor.late import LateClick
from acp_server.editor.permission import Option
from acp_server.wire.acp import ElicitationResponse, Json, PermissionResponse, card_text
from acp_server.wire.frames import METHOD_NOT_FOUND, RpcError, parse
from core.errors import SaysoError
from core.prompts import Answer, Outcome, Prompt, Value
from core.tasks import task_group
from core.text import one_line
from core.time_format import format_duration

T = TypeVar("T")


class EditorTransport:
    def __init__(self, cards: Cards) -> None:
        self._cards = cards
        self._updates = cards.updates
        self._client = cards.updates.client
        self._late_clicks: dict[str, LateClick] = {}

    async def ask(self, prompt: Prompt) -> Answer:
        self._late_clicks[prompt.id] = LateClick(self._updates, prompt)
        if prompt.kind == "approval":
            return await self._ask_approval(prompt)
        if self._client.offers("elicitation", "form"):
            try:
                return await self._ask_form(prompt)
            except RpcError as error:
                if error.code != METHOD_NOT_FOUND:
                    raise
        return await self._ask_cards(prompt)

    async def settled(self, prompt: Prompt, outcome: Outcome) -> None:
        self._late_clicks.pop(prompt.id).settled(outcome)

    async def _ask_approval(self, prompt: Prompt) -> Answer:
        quirks, card = self._client.quirks, self._cards.get(prompt.call_id) or Card(prompt.title)
        text = permission.grounds_text(prompt)
        if not permission.title_says_all(prompt, card.kind, quirks):
            whole = f"{permission.action_text(prompt, quirks)}\n\n{text}".strip()
            if not quirks.shows_content:
                self._updates.note(f"Asking for your approval of:\n\n{whole}")
            # Only a diff can stand in for the action. Other content is the agent's own account of it.
            if not (prompt.syntax == "diff" and any(part.get("type") == "diff" for part in card.content)):
                text = whole
        options = permission.approval_options(prompt, quirks)
        picked, reason = await self._pick(prompt, prompt.title, text, options)
        return Answer(prompt.id, prompt.digest, options[picked] if picked else "dismiss", reason=reason)

    async def _ask_form(self, prompt: Prompt) -> Answer:
        params = {
            "mode": "form",
            "message": permission.with_deadline(prompt.title, prompt),
            "requestedSchema": form_schema(prompt.questions),
            **({"toolCallId": prompt.call_id} if self._cards.get(prompt.call_id) else {}),
        }
        response = _read(await self._request(prompt, "elicitation/create", params), ElicitationResponse)
        values = form_values(prompt.questions, response.content or {})
        if response.action == "cancel":
            return Answer(prompt.id, prompt.digest, "dismiss")
        if response.action == "decline" or not any(values):
            return prompt.decline()
        return Answer(prompt.id, prompt.digest, "answer", tuple(values))

    async def _ask_cards(self, prompt: Prompt) -> Answer:
        """One card a question, all under the prompt's one deadline."""
        values: list[Value] = []
        for number, question in enumerate(prompt.questions, 1):
            position = f"{number}/{len(prompt.questions)}: " if len(prompt.questions) > 1 else ""
            options = permission.question_options(question, self._client.quirks)
            title = position + one_line(question.question)
            picked, _ = await self._pick(prompt, title, permission.question_text(question), options)
            if picked is None:
                return Answer(prompt.id, prompt.digest, "dismiss")
            if picked.id == permission.IN_CHAT:
                return Answer(prompt.id, prompt.digest, "defer", tuple(values))
            if picked.id == permission.SKIP and not question.optional:
                return prompt.decline()
            values.append(options[picked])
        return prompt.answer(*values) if any(values) else prompt.decline()

    async def _pick(
        self, prompt: Prompt, title: str, text: str, options: Mapping[Option, object]
    ) -> tuple[Option | None, str]:
        """The option that the person picked, or None if they dismissed the card; and any reason they gave."""
        card = self._cards.get(prompt.call_id) or Card(title)
        title = permission.literal_title(title, card.kind, self._client.quirks)

        def content(seconds_left: float) -> list[Json]:
            ending = "nothing runs" if prompt.kind == "approval" else "it stays unanswered"
            countdown = f"Expires in **{format_duration(seconds_left)}**. Without an answer, {ending}."
            return [*card.content, card_text(f"{text}\n\n{countdown}".strip())]

        params = {
            "toolCall": {
                "toolCallId": prompt.call_id,
                "title": permission.with_deadline(title, prompt),
                "kind": card.kind,
                "status": "pending",
                "content": content(prompt.timeout_seconds),
                "rawInput": card.raw_input,
            },
            "options": [option.to_wire() for option in options],
        }

        async with task_group() as ticking:
            if self._client.quirks.redraws_content:
                # Each redraw blanks the text for a frame, which disturbs whoever is reading a long one.
                ticking.start_soon(self._count_down, prompt, content, 10 if "\n" in text else 1)
            result = await self._request(prompt, "session/request_permission", params)
            ticking.cancel_scope.cancel()
        return _picked(_read(result, PermissionResponse), options)

    async def _count_down(self, prompt: Prompt, content: Callable[[float], list[Json]], fine: int) -> None:
        """By the minute, and through the last one in steps of `fine` seconds."""
        shown = prompt.expires_at - time.time()
        while shown > fine:
            step = 60 if shown > 60 else fine
            shown = (math.ceil(shown / step) - 1) * step
            await anyio.sleep(prompt.expires_at - shown - time.time())
            if not self._client.peer.outbox.is_backed_up:
                self._cards.update(prompt.call_id, content=content(shown))

    async def _request(self, prompt: Prompt, method: str, params: Json) -> Raw:
        params = {"sessionId": self._updates.session_id, **params, "_meta": about(prompt)}
        return await self._client.peer.request(method, params, self._late_clicks[prompt.id].replied)


def _picked(response: PermissionResponse, options: Mapping[Option, object]) -> tuple[Option | None, str]:
    if response.outcome.outcome == "cancelled":
        return None, ""
    picked = next((option for option in options if option.id == response.outcome.option_id), None)
    if picked is None:
        raise SaysoError(f"it picked {response.outcome.option_id!r}, which was not offered")
    ours = (response.meta or {}).get("sayso")
    return picked, str(ours.get("reason") or "") if isinstance(ours, dict) else ""


def _read(result: Raw, as_type: type[T]) -> T:
    try:
        return parse(result, as_type)
    except RpcError as error:
        raise SaysoError(f"its reply makes no sense ({error.__cause__})") from error
