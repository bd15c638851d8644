"""The agent's requests for a person: `session/request_permission` and `elicitation/create`."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import anyio

from acp_server.wire.acp import Json
from acp_server.wrap import shapes
from acp_server.wrap.calls import Call
from acp_server.wrap.consent import Questions
from acp_server.wrap.forms import Elicitation
from acp_server.wrap.lane import Passage
from acp_server.wrap.loose import list_at, object_at, text_at
from acp_server.wrap.options import CANCELLED, Option, Options
from acp_server.wrap.session import Session
from core.errors import SaysoError
from core.gate.for_model import explain_refusal, explain_silence
from core.gate.session import EDITOR
from core.policy.actions import Action, Command, Unknown
from core.prompts import Outcome, Question, format_value

# Some agents send the command in an update just after they ask.
_DETAILS_SECONDS = 0.5
_LEAVES_PLAN_MODE = re.compile(r"exit[_ -]?plan", re.IGNORECASE)
_MORE_PERMISSIONS = re.compile(
    r"additional_?permissions|grant_?root|network_?approval_?context", re.IGNORECASE
)


class _Request:
    def __init__(self, session: Session, passage: Passage, tool_call: Json) -> None:
        self._session = session
        self._passage = passage
        self._params = passage.params
        self._asker = text_at(self._params, "sessionId")
        self._call = session.call_asked_about(self._asker, tool_call)

    @contextmanager
    def _at_gate(self) -> Iterator[None]:
        """The rest of the block is skipped if the request is withdrawn or the gate cannot do its work."""
        session, call = self._session, self._call
        call.standing = "asking"
        self._passage.on_withdrawal = self._given_up
        try:
            with session.turns.waiting(call, is_sub_agents=self._asker != session.id):
                try:
                    yield
                except SaysoError as error:
                    session.desk.cards.warn(f"The agent was told no. {error}")
        finally:
            if call.standing == "asking":
                call.standing = "refused"
            if call.is_question or not session.turns.is_running:
                session.desk.cards.close_drawn()

    def _refuse(self, reply: Json, outcome: Outcome, questions: Questions | None = None) -> Json:
        """The protocol has one no for all outcomes. An agent that cares can read which it was."""
        self._passage.afterwards = lambda: self._session.after_refusal(outcome, questions)
        explanation = explain_silence(outcome) if questions else explain_refusal(outcome)
        return reply | {"_meta": {"sayso": {"outcome": outcome.status, "message": explanation}}}

    async def _ask(self, questions: Questions) -> Outcome:
        return await self._session.consent.ask(questions, self._call)

    def _given_up(self) -> None:
        self._call.is_given_up = not self._session.turns.is_stopping


class PermissionRequest(_Request):
    def __init__(self, session: Session, passage: Passage) -> None:
        super().__init__(session, passage, object_at(passage.params, "toolCall"))
        self._options = Options(self._params)

    async def answer(self) -> Json:
        with self._at_gate():
            await self._await_details()
            once = self._options.once
            questions = list_at(self._call.fields, "_meta", "qwenQuestions")
            self._call.is_question = bool(questions) or self._is_question()
            if once and questions:
                return await self._answer_questions(questions, once)
            if once and not self._call.is_question:
                return await self._approve(once)
            return await self._choose()
        return CANCELLED if self._session.turns.is_stopping else self._options.refusal

    async def _await_details(self) -> None:
        call = self._call
        with anyio.move_on_after(_DETAILS_SECONDS):
            while not call.title or (call.kind == "execute" and "rawInput" in call.fields):
                if not (isinstance(self._action(), Unknown) and not shapes.command_of(call)):
                    return
                await call.changed.wait()

    def _is_question(self) -> bool:
        call = self._call
        if shapes.command_of(call) or not isinstance(self._action(), Unknown):
            return call.kind == "switch_mode"
        names = (call.id, call.title, text_at(call.fields, "name"), text_at(call.fields, "_meta", "toolName"))
        return (
            call.kind in ("switch_mode", "think")
            or not call.input.keys().isdisjoint({"plan", "question", "questions"})
            or any(map(_LEAVES_PLAN_MODE.match, names))
        )

    def _action(self) -> Action:
        if not (wanted := _more_permissions(self._params)):
            return shapes.action_of(self._call, self._session.cwd)
        step = shapes.unknown(self._call, self._session.cwd)
        return Unknown(
            step.title, f"{step.detail}\nIt also asks for: {shapes.as_json(wanted)}", step.suspects
        )

    async def _approve(self, once: Option) -> Json:
        # opencode asks twice about a command that leaves the workspace: for its folders, then for itself.
        call, consent = self._call, self._session.consent
        is_for_folders = "directories" in object_at(self._params, "toolCall", "rawInput")
        earlier, call.let_outside = call.let_outside, None
        if earlier == self._action() and not (is_for_folders or consent.is_forbidden(earlier)):
            await anyio.lowlevel.checkpoint_if_cancelled()
            call.standing = "allowed"
            return once.selected
        while True:
            action, shown = self._action(), self._essence()
            outcome = await consent.ask(action, call)
            if not outcome.approved:
                return self._refuse(self._options.refusal, outcome)
            if self._essence() <= shown:
                call.let_outside = action if is_for_folders else None
                return await self._allow(once, outcome)
            self._session.desk.cards.warn(
                "The agent changed its request while it waited, so it counts as new."
            )

    async def _choose(self) -> Json:
        """No rule or setting picks among these, but a rule can still forbid the step."""
        action, labelled = self._action(), self._options.by_label()
        if self._session.consent.is_forbidden(action):
            return self._refuse(self._options.refusal, await self._session.consent.ask(action, self._call))
        if not labelled:
            raise SaysoError("Its request offered no options.")
        step = shapes.unknown(self._call, self._session.cwd)
        question = Question(step.detail or step.title, tuple(labelled), own_words=False)
        outcome = await self._ask(questions := Questions((question,), "approval"))
        if outcome.status != "answered":
            return self._refuse(self._options.refusal, outcome, questions)
        picked = labelled[format_value(outcome.values[0])]
        return await self._allow(picked, outcome) if picked.allows else picked.selected

    async def _answer_questions(self, asked: list[Json], submit: Option) -> Json:
        """Qwen Code's questions, whose answers go beside the outcome."""
        questions = Questions(tuple(map(_question, asked)), "clarify")
        outcome = await self._ask(questions)
        if outcome.status != "answered":
            return self._refuse(self._options.refusal, outcome, questions)
        return submit.selected | {"answers": {str(n): format_value(v) for n, v in enumerate(outcome.values)}}

    async def _allow(self, option: Option, outcome: Outcome) -> Json:
        call = self._call
        call.asked_command, shown = shapes.command_of(call), Call(call.id, dict(call.fields))
        await self._session.consent.mark_ran(outcome)
        call.standing = "allowed"
        self._session.just_allowed.append(shown)
        return option.selected

    def _essence(self) -> set[object]:
        """What it would run or, failing that, touch. Agents reword the rest while they wait."""
        suspects = shapes.suspects_of(self._call, self._session.cwd)
        commands: set[object] = {suspect for suspect in suspects if isinstance(suspect, Command)}
        is_command = self._call.kind == "execute" or shapes.command_of(self._call)
        return (
            commands
            if is_command
            else {Path(self._session.cwd, path) for path in shapes.paths_of(self._call)}
        )


class ElicitationRequest(_Request):
    def __init__(self, session: Session, passage: Passage, params: Json) -> None:
        """`params` are as the editor is to get them."""
        # Under an id of its own: a form from an MCP server is no consent to the call that it is part of.
        super().__init__(session, passage, {})
        self._elicitation = Elicitation(params)
        part_of = session.calls.get(self._asker, text_at(params, "toolCallId"))
        if part_of and part_of.standing is None and "questions" in part_of.input:
            self._call = part_of
        self._call.is_question = True

    async def answer(self) -> Json:
        elicitation, desk = self._elicitation, self._session.desk
        questions = Questions(tuple(elicitation.form.questions), "clarify")
        with self._at_gate(), desk.editor.standing_for(self._call.id, elicitation):
            while (outcome := await self._ask(questions)).status == "answered":
                if elicitation.reply and outcome.decided_by == EDITOR:
                    return elicitation.reply
                try:
                    content = elicitation.form.content(outcome.values)
                except ValueError as error:
                    desk.cards.warn(f"{error}. Please answer again.")
                else:
                    return {"action": "accept"} | ({"content": content} if elicitation.mode == "form" else {})
            return self._refuse(
                {"action": "decline" if outcome.status == "denied" else "cancel"}, outcome, questions
            )
        return {"action": "cancel"}


def _question(asked: object) -> Question:
    choices = tuple(filter(None, (text_at(option, "label") for option in list_at(asked, "options"))))
    return Question(text_at(asked, "question") or "?", choices, object_at(asked).get("multiSelect") is True)


def _more_permissions(value: object) -> object:
    """What a request wants besides its step, wherever in the request it says so."""
    if not isinstance(value, dict):
        return None
    for key, inner in value.items():
        if found := inner if _MORE_PERMISSIONS.fullmatch(key) else _more_permissions(inner):
            return found
    return None
