"""One call of an MCP tool: through the gate, under its time limit, with its questions put to the person."""

import re
from collections.abc import Awaitable, Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, Literal

import anyio
from anyio.abc import TaskGroup

from core.agent.compaction import clip
from core.agent.tool import Step, ToolError
from core.agent.tools.clarify import in_chat
from core.config.settings import McpServerSettings
from core.errors import SaysoError
from core.gate.describe import presentable
from core.gate.for_model import explain_silence
from core.gate.forms import Form
from core.policy.actions import McpCall
from core.tasks import task_group
from core.text.display import one_line, visible
from core.text.redaction import masker, redacted_start, secret_values
from core.text.time_format import format_duration

FormAnswer = tuple[Literal["accept", "decline", "cancel"], dict[str, Any] | None]
# Puts a server's form, given as a message and a JSON Schema, to the person.
FillIn = Callable[[str, Mapping[str, Any]], Awaitable[FormAnswer]]
# Sends a call's arguments. Returns the result as text, and whether it is a failure.
Send = Callable[[dict[str, Any], FillIn], Awaitable[tuple[str, bool]]]

_RESULT_CHARACTERS = 50_000
# A question takes its window and at most this much more off the clock.
_GRACE_SECONDS = 60
_TRIES_AT_A_FORM = 3


class SessionExpiredError(Exception):
    """An HTTP server no longer knows the session, as after a restart. It did not take the call."""


async def call_tool(
    server: str,
    tool: str,
    send: Send,
    calling: anyio.Lock,
    timeout: float,
    arguments: dict[str, Any],
    step: Step,
) -> str:
    await step.permit(McpCall(server, tool, arguments))
    text = f"{server} did not answer within {format_duration(timeout)}. The call may have had its effect."
    failed = True
    async with calling, task_group() as asking:
        with anyio.move_on_after(timeout) as limit:
            questions = _Questions(server, step, asking, limit)
            text, failed = await send(arguments, questions.fill_in)
        asking.cancel_scope.cancel()
    text = "\n\n".join([clip(text, _RESULT_CHARACTERS) or "(no output)", *questions.unanswered])
    if failed:
        raise ToolError(text)
    return text


class _Questions:
    """Puts a server's forms to the person, in tasks of the call, so that none stays open after it."""

    def __init__(self, server: str, step: Step, tasks: TaskGroup, limit: anyio.CancelScope) -> None:
        # For the model: why a question got no answer. The server only hears that it did not.
        self.unanswered: list[str] = []
        self._server = server
        self._step = step
        self._tasks = tasks
        self._limit = limit
        self._one_at_a_time = anyio.Lock()

    async def fill_in(self, message: str, schema: Mapping[str, Any]) -> FormAnswer:
        filled: FormAnswer = "cancel", None
        wanted, done = anyio.CancelScope(), anyio.Event()

        async def ask() -> None:
            nonlocal filled
            try:
                with wanted:
                    async with self._one_at_a_time:
                        filled = await self._ask(Form(f"{self._server} asks: {message}", schema))
            except SaysoError as error:
                self.unanswered.append(f"Its question could not be asked. {error}")
            finally:
                done.set()

        self._tasks.start_soon(ask)
        try:
            await done.wait()
        finally:
            wanted.cancel()  # the server may withdraw its question
        return filled

    async def _ask(self, form: Form) -> FormAnswer:
        for _ in range(_TRIES_AT_A_FORM):
            with self._timeout_paused():
                outcome = await self._step.ask(form.questions)
            if outcome.status != "answered":
                if outcome.status == "deferred":
                    self._step.agent.note(presentable(in_chat(form.questions)))
                self.unanswered.append(
                    f"[{self._server} asked the user a question.] {explain_silence(outcome)}"
                )
                return "decline" if outcome.status == "denied" else "cancel", None
            try:
                return "accept", form.content(outcome.values)
            except ValueError as error:
                self._step.agent.note(f"That answer was not sent: {presentable(str(error))}.")
        self.unanswered.append(f"The user's answers did not fit the form of {self._server}.")
        return "cancel", None

    @contextmanager
    def _timeout_paused(self) -> Iterator[None]:
        left = self._limit.deadline - anyio.current_time()
        self._limit.deadline += self._step.gate.settings.timeout_for("clarify") + _GRACE_SECONDS
        try:
            yield
        finally:
            self._limit.deadline = min(self._limit.deadline, anyio.current_time() + left)


def without_secrets(text: str, settings: McpServerSettings) -> str:
    """Keep the secrets that a server was given out of its result, and so out of the chat and the store.

    Only values with a secret's name are hidden, as a folder's name may be needed.
    """
    return masker(secret_values([settings.env, settings.headers]))(text)


def explain(error: BaseException, settings: McpServerSettings) -> str:
    """Describe a failure in one line, with every value that the server was given hidden."""
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    # An address can hold a token in any part after its host.
    rest_of_url = re.sub(r"^\w+://[^/?@]*(?=[/?]|$)|^\w+://", "", settings.url)
    mask = masker([*settings.env.values(), *settings.headers.values(), rest_of_url])
    said = mask(str(error).strip() or type(error).__name__)
    return one_line(visible(redacted_start(said, 601)), 600).rstrip(".")
