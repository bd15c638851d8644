"""The editor as a transport. Like any other, it shows a prompt and waits to be answered or cancelled."""

import math
import time
import weakref
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Any, TypeVar

import anyio
from msgspec import Raw

from acp_server.editor import permission
from acp_server.editor.cards import card_content
from acp_server.editor.form import Elicitation, form_schema, form_values
from acp_server.editor.permission import about
from acp_server.editor.updates import SessionUpdates
from acp_server.wire.acp import CardContent, Json, card_text
from acp_server.wire.client_methods import (
    AnsweredQuestions,
    CreateElicitation,
    PermissionOption,
    PermissionResponse,
    RequestPermission,
    ToolCallAskedAbout,
)
from acp_server.wire.session_updates import ToolCallUpdate
from core.errors import SaysoError
from core.gate.answer_draft import AnswerDraft
from core.gate.describe import presentable
from core.jsonrpc.frames import METHOD_NOT_FOUND, RpcError, parse
from core.prompts import Answer, Outcome, Prompt
from core.session.steps import Card, Steps, consequence
from core.tasks import off_loop_if_large, task_group
from core.text.display import code_span, one_line
from core.text.time_format import format_duration

T = TypeVar("T")


class EditorTransport:
    """Shows an approval as a permission request, and questions as a form or, failing that, as cards."""

    def __init__(self, updates: SessionUpdates, steps: Steps, session_cwd: Callable[[], str]) -> None:
        self._updates = updates
        self._steps = steps
        self._session_cwd = session_cwd
        self._client = updates.client
        self._late_clicks: dict[str, LateClick] = {}
        self._attached_at = time.time()

    async def ask(self, prompt: Prompt) -> Answer | None:
        self._late_clicks[prompt.id] = LateClick(self._updates, prompt)
        card = self._steps.get(prompt.call_id)
        if card and isinstance(elicitation := card.form, Elicitation) and self._can_draw(elicitation):
            with _unless_unsupported():
                return await self._ask_as_written(prompt, elicitation)
        if not self._updates.session_id:  # a card needs a session
            return None
        if prompt.kind == "approval":
            return await self._ask_approval(prompt)
        if self._client.offers("elicitation", "form"):
            with _unless_unsupported():
                return await self._ask_form(prompt)
        return await self._ask_cards(prompt)

    async def settled(self, prompt: Prompt, outcome: Outcome) -> None:
        if late_click := self._late_clicks.pop(prompt.id, None):
            late_click.settled(outcome)

    def _window(self, prompt: Prompt) -> float:
        """The time that this editor has: all of it, or what was left when it attached, rounded down."""
        if (left := prompt.expires_at - self._attached_at) >= prompt.timeout_seconds:
            return prompt.timeout_seconds
        return max(0, left - left % (60 if left > 120 else 1))

    def _can_draw(self, elicitation: Elicitation) -> bool:
        if elicitation.needs_only_a_yes and self._updates.session_id:
            return False
        return self._client.offers("elicitation", elicitation.mode) and self._client.quirks.draws_any_form

    async def _ask_as_written(self, prompt: Prompt, elicitation: Elicitation) -> Answer:
        theirs = elicitation.params.get("_meta")
        params = elicitation.params | {
            "message": permission.with_deadline(presentable(elicitation.message), self._window(prompt)),
            "_meta": (theirs if isinstance(theirs, dict) else {}) | about(prompt),
        }
        reply = elicitation.reply = parse(await self._request(prompt, "elicitation/create", params), Json)
        content = reply.get("content")
        match reply.get("action"):
            case "accept" if any(
                values := elicitation.form.values(content if isinstance(content, dict) else {})
            ):
                return Answer(prompt.id, prompt.digest, "answer", tuple(values))
            case "accept" | "decline":
                return prompt.decline()
            case "cancel":
                return _dismissal(prompt)
        raise SaysoError("its reply to the form has no known action")

    async def _ask_approval(self, prompt: Prompt) -> Answer:
        quirks, card = self._client.quirks, self._steps.get(prompt.call_id) or Card(prompt.title)
        text = permission.grounds_text(prompt, presentable(self._session_cwd()))
        if not permission.title_says_all(prompt, card.kind, quirks):
            whole = await off_loop_if_large(
                len(prompt.detail), lambda: f"{permission.action_text(prompt, quirks)}\n\n{text}".strip()
            )
            if not quirks.shows_content:
                self._updates.note(f"Asking for your approval of:\n\n{whole}", is_urgent=True)
                await self._client.peer.outbox.drain()
            # Only a diff can stand in for the action. Other content is the agent's own account of it.
            if not (prompt.syntax == "diff" and card.content):
                text = whole
        options = permission.approval_options(prompt, quirks)
        # Made first, so that nothing stands between a timely click and its answer.
        digest = await off_loop_if_large(len(prompt.detail), lambda: prompt.digest)
        picked, reason = await self._pick(prompt, prompt.title, text, options)
        return Answer(prompt.id, digest, options[picked] if picked else "dismiss", reason=reason)

    async def _ask_form(self, prompt: Prompt) -> Answer:
        params = CreateElicitation(
            self._updates.session_id,
            "form",
            permission.with_deadline(prompt.title, self._window(prompt)),
            form_schema(prompt.questions),
            prompt.call_id if self._steps.get(prompt.call_id) else None,
            meta=about(prompt),
        )
        response = _read(await self._request(prompt, "elicitation/create", params), AnsweredQuestions)
        values = form_values(prompt.questions, response.content or {})
        if response.action == "cancel":
            return _dismissal(prompt)
        if response.action == "decline" or not any(values):
            return prompt.decline()
        return Answer(prompt.id, prompt.digest, "answer", tuple(values))

    async def _ask_cards(self, prompt: Prompt) -> Answer:
        """Ask with one card a question, all under the prompt's one deadline."""
        step: AnswerDraft | Answer = AnswerDraft()
        while isinstance(step, AnswerDraft):
            question = step.question(prompt)
            options = permission.question_options(question, self._client.quirks)
            title = ": ".join(filter(None, (step.position(prompt), one_line(question.question))))
            picked, _ = await self._pick(prompt, title, permission.question_text(question), options)
            if picked is None:
                return _dismissal(prompt)
            if picked.option_id == permission.IN_CHAT:
                return step.defer(prompt)
            if picked.option_id == permission.SKIP and not question.optional:
                return prompt.decline()
            step = step.give(prompt, options[picked])
        return step

    async def _pick(
        self, prompt: Prompt, title: str, text: str, options: Mapping[PermissionOption, object]
    ) -> tuple[PermissionOption | None, str]:
        """The option that the person picked, or None if they dismissed the card; and any reason they gave."""
        card = self._steps.get(prompt.call_id) or Card(title)
        title = permission.literal_title(title, card.kind, self._client.quirks)

        def content(seconds_left: float) -> list[CardContent]:
            ending = "nothing runs" if prompt.kind == "approval" else "it stays unanswered"
            countdown = f"Expires in **{format_duration(seconds_left)}**. Without an answer, {ending}."
            return [*card_content(card.content), card_text(f"{text}\n\n{countdown}".strip())]

        tool_call = ToolCallAskedAbout(
            prompt.call_id,
            permission.with_deadline(title, self._window(prompt)),
            card.kind,
            "pending",
            content(self._window(prompt)),
            card.arguments,
        )
        params = RequestPermission(self._updates.session_id, tool_call, list(options), meta=about(prompt))
        async with task_group() as ticking:
            if self._client.quirks.redraws_content:
                # Each redraw blanks the text for a frame, which disturbs whoever is reading a long one.
                ticking.start_soon(self._count_down, prompt, content, 10 if "\n" in text else 1)
            result = await self._request(prompt, "session/request_permission", params)
            ticking.cancel_scope.cancel()
        return _picked(_read(result, PermissionResponse), options)

    async def _count_down(
        self, prompt: Prompt, content: Callable[[float], list[CardContent]], fine: int
    ) -> None:
        """Redraw the time left: by the minute, and through the last one in steps of `fine` seconds."""
        shown = prompt.expires_at - time.time()
        while shown > fine:
            step = 60 if shown > 60 else fine
            shown = (math.ceil(shown / step) - 1) * step
            await anyio.sleep(prompt.expires_at - shown - time.time())
            if not self._updates.is_backed_up:
                self._updates.send(ToolCallUpdate(prompt.call_id, content=content(shown)))

    async def _request(self, prompt: Prompt, method: str, params: object) -> Raw:
        return await self._client.peer.request(method, params, self._late_clicks[prompt.id].replied)


class LateClick:
    """Tells the person when their click came too late. Many clients leave a withdrawn prompt on screen.

    It speaks once it has both a click and the prompt's outcome, whichever comes first.
    """

    def __init__(self, updates: SessionUpdates, prompt: Prompt) -> None:
        # The connection remembers withdrawn prompts, which must not keep a closed session in memory.
        self._updates = weakref.ref(updates)
        self._title = prompt.title
        self._clicked = False
        self._outcome: Outcome | None = None

    def replied(self, result: Raw) -> None:
        with suppress(RpcError):
            reply = parse(result, dict[str, Any])
            chosen = reply.get("outcome")
            selected = isinstance(chosen, dict) and chosen.get("outcome") == "selected"
            self._clicked = selected or reply.get("action") == "accept"
            self._tell()

    def settled(self, outcome: Outcome) -> None:
        self._outcome = outcome
        self._tell()

    def _tell(self) -> None:
        if not (self._clicked and (outcome := self._outcome) and (updates := self._updates())):
            return
        stands = outcome.status in ("approved", "answered")
        result = (
            f"{code_span(self._title)} went ahead on that." if stands else consequence(self._title, outcome)
        )
        updates.note(f"**Your answer came too late** and changed nothing. {outcome.summary}. {result}")


@contextmanager
def _unless_unsupported() -> Iterator[None]:
    """Go on after the block if the client lacks a method that it offered."""
    try:
        yield
    except RpcError as error:
        if error.code != METHOD_NOT_FOUND:
            raise


def _dismissal(prompt: Prompt) -> Answer:
    return Answer(prompt.id, prompt.digest, "dismiss")


def _picked(
    response: PermissionResponse, options: Mapping[PermissionOption, object]
) -> tuple[PermissionOption | None, str]:
    if response.outcome.outcome == "cancelled":
        return None, ""
    picked = next((option for option in options if option.option_id == response.outcome.option_id), None)
    if picked is None:
        raise SaysoError(f"it picked {response.outcome.option_id!r}, which was not offered")
    ours = (response.meta or {}).get("sayso")
    return picked, str(ours.get("reason") or "") if isinstance(ours, dict) else ""


def _read(result: Raw, as_type: type[T]) -> T:
    try:
        return parse(result, as_type)
    except RpcError as error:
        raise SaysoError(f"its reply makes no sense ({error.__cause__})") from error
