"""The agent's requests for a person: `session/request_permission` and `elicitation/create`."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

import anyio

from acp_server.editor.form import Elicitation
from acp_server.wire.acp import Json
from acp_server.wrap import dialects, editor_tools, edits, tool_actions
from acp_server.wrap.broker import Questions, as_run_by_agent
from acp_server.wrap.calls import AgentCall
from acp_server.wrap.direction import RelayedRequest
from acp_server.wrap.driver import AcpDriver
from acp_server.wrap.json_access import object_at, text_at
from acp_server.wrap.options import CANCELLED, Option, Options
from core.errors import SaysoError
from core.gate.for_model import explain_refusal, explain_silence
from core.gate.transport import EDITOR
from core.policy.actions import Action, Edit, Unknown
from core.prompts import Outcome, Question, format_value

# Some agents send the command in an update just after they ask.
_DETAILS_SECONDS = 0.5
_LEAVES_PLAN_MODE = re.compile(r"exit[_ -]?plan", re.IGNORECASE)


class _SecondRequest(NamedTuple):
    """A one-use approval for an agent that asks twice about one step."""

    call: AgentCall
    step: object


class _Request:
    """What the two kinds of request share: the tool call that they are about, and the wait at the gate."""

    def __init__(self, driver: AcpDriver, relayed: RelayedRequest, tool_call: Json) -> None:
        self._driver = driver
        self._relayed = relayed
        self._params = relayed.params
        self._asker = text_at(self._params, "sessionId")
        self._call = driver.call_asked_about(self._asker, tool_call)

    @contextmanager
    def _at_gate(self) -> Iterator[None]:
        """Wait at the gate. The rest of the block is skipped if the request is withdrawn or that fails."""
        driver, call = self._driver, self._call
        self._relayed.on_withdrawal = self._given_up
        try:
            with driver.broker.waiting(call, from_sub_agent=self._asker != driver.id):
                try:
                    yield
                except SaysoError as error:
                    driver.session.warn(f"The agent was told no. {error}")
        finally:
            if call.is_question or not driver.session.turn:
                driver.session.steps.close_drawn()

    def _refuse(self, reply: Json, outcome: Outcome, questions: Questions | None = None) -> Json:
        """Add the outcome to a no, in `_meta`, since the protocol has one no for all outcomes."""
        self._relayed.after_reply = lambda: self._driver.after_refusal(outcome, questions)
        explanation = explain_silence(outcome) if questions else explain_refusal(outcome)
        title = questions.asked[0].question if questions else self._call.title
        self._driver.explain_later(tool_actions.command_of(self._call) or title, outcome, explanation)
        return reply | {"_meta": {"sayso": {"outcome": outcome.status, "message": explanation}}}

    async def _ask(self, questions: Questions) -> Outcome:
        return await self._driver.broker.ask(questions, self._call)

    def _given_up(self) -> None:
        self._call.is_given_up = not self._driver.broker.is_stopping


class PermissionRequest(_Request):
    """`session/request_permission`: an approval, a choice among the agent's options, or questions."""

    def __init__(self, driver: AcpDriver, relayed: RelayedRequest) -> None:
        super().__init__(driver, relayed, object_at(relayed.params, "toolCall"))
        self._options = Options(self._params)

    async def answer(self) -> Json:
        try:
            return await self._decide()
        finally:
            await self._driver.hook.request_ended(self._call)

    async def _decide(self) -> Json:
        with self._at_gate():
            await self._await_details()
            once = self._options.once
            questions = dialects.questions_in(self._call.fields)
            self._call.is_question = bool(questions) or self._is_question()
            if once and questions:
                return await self._answer_questions(questions, once)
            if once and not self._call.is_question:
                return await self._approve(once)
            return await self._choose()
        return CANCELLED if self._driver.broker.is_stopping else self._options.refusal

    async def _await_details(self) -> None:
        call = self._call
        with anyio.move_on_after(_DETAILS_SECONDS):
            while not call.title or (call.kind == "execute" and "rawInput" in call.fields):
                if not (isinstance(self._action(), Unknown) and not tool_actions.command_of(call)):
                    return
                await call.changed.wait()

    def _is_question(self) -> bool:
        call = self._call
        if tool_actions.command_of(call) or not isinstance(self._action(), Unknown):
            return call.kind == "switch_mode"
        names = (call.id, call.title, call.reported.name, text_at(call.fields, "_meta", "toolName"))
        return (
            call.kind in ("switch_mode", "think")
            or not call.input.keys().isdisjoint({"plan", "question", "questions"})
            or any(map(_LEAVES_PLAN_MODE.match, names))
        )

    def _action(self) -> Action:
        if not (wanted := dialects.extra_permissions(self._params)):
            action = as_run_by_agent(tool_actions.action_of(self._call, self._driver.cwd))
        else:
            step = tool_actions.unknown(self._call, self._driver.cwd)
            detail = f"{step.detail}\nIt also asks for: {tool_actions.as_json(wanted)}"
            action = Unknown(step.title, detail, step.suspects)
        return self._driver.hook.with_own_rules(self._call, action)

    async def _approve(self, once: Option) -> Json:
        call, driver = self._call, self._driver
        will_ask_again = dialects.asks_again_for_step(self._params)
        is_repeat = (
            driver.broker.reuse(_SecondRequest(call, self._step()), self._action()) and not will_ask_again
        )
        driver.hook.saw_step(call)
        wanted = dialects.extra_permissions(self._params)
        if is_repeat or driver.hook.has_allowed(call, self._action(), wanted):
            await anyio.lowlevel.checkpoint_if_cancelled()
            call.advance("allow")
            return once.selected
        while True:
            action, shown, effects = self._action(), call.snapshot(), self._effects()
            edit = None
            if isinstance(action, Edit):
                edit = await edits.show_call(driver.session, action.paths, shown)
                action = driver.hook.with_own_rules(call, edit.action)
            outcome = await driver.broker.ask(action, call, edit.diffs if edit else ())
            if not outcome.approved:
                return self._refuse(self._options.refusal, outcome)
            if await self._allow_if_unchanged(shown, effects, outcome):
                if will_ask_again:
                    driver.gate.one_use.keep(_SecondRequest(call, self._step()), outcome)
                for rewrite in edit.rewrites if edit else ():
                    driver.gate.one_use.keep(rewrite, outcome)
                return once.selected

    async def _choose(self) -> Json:
        """Have the person pick an option. No rule or setting picks one, but a rule can block the step."""
        labelled = self._options.by_label()
        # Plan mode must not block the question whether to leave it.
        while not self._driver.gate.is_blocked(self._action(), "default" if self._call.is_question else None):
            if not labelled:
                raise SaysoError("Its request offered no options.")
            shown, effects = self._call.snapshot(), self._effects()
            step = tool_actions.unknown(shown, self._driver.cwd)
            question = Question(step.detail or step.title, tuple(labelled), own_words=False)
            outcome = await self._ask(questions := Questions((question,), "approval"))
            if outcome.status != "answered":
                return self._refuse(self._options.refusal, outcome, questions)
            picked = labelled[format_value(outcome.values[0])]
            if not picked.allows or await self._allow_if_unchanged(shown, effects, outcome):
                if picked.allows and self._call.kind == "switch_mode":
                    self._driver.modes.plan_accepted()
                return picked.selected
        return self._refuse(self._options.refusal, await self._driver.broker.ask(self._action(), self._call))

    async def _answer_questions(self, asked: tuple[Question, ...], submit: Option) -> Json:
        questions = Questions(asked, "clarify")
        outcome = await self._ask(questions)
        if outcome.status != "answered":
            return self._refuse(self._options.refusal, outcome, questions)
        return submit.selected | dialects.answers(outcome.values)

    async def _allow_if_unchanged(self, shown: AgentCall, effects: set[object], outcome: Outcome) -> bool:
        """Put the step on record as running, unless the agent has changed it since it was shown."""
        if not self._effects() <= effects:
            self._driver.session.warn("The agent changed its request while it waited, so it counts as new.")
            return False
        await self._driver.broker.mark_ran(outcome)
        self._call.allowed, self._call.is_confined = shown, None
        self._call.advance("allow")
        editor_tools.expect_command(self._driver, shown, outcome)
        return True

    def _step(self) -> object:
        """What both of an agent's two requests about a step have in common."""
        return self._action(), tuple(self._call.diffs)

    def _effects(self) -> set[object]:
        return tool_actions.effects_of(self._call, self._driver.cwd)


class ElicitationRequest(_Request):
    """`elicitation/create`: a form to fill in, or a link to open."""

    def __init__(self, driver: AcpDriver, relayed: RelayedRequest, params: Json) -> None:
        """`params` are as the editor is to get them."""
        # Under an id of its own: a form from an MCP server is no consent to the call that it is part of.
        super().__init__(driver, relayed, {})
        self._elicitation = Elicitation(params)
        part_of = driver.calls.get(self._asker, text_at(params, "toolCallId"))
        if part_of and part_of.approval_state == "new" and "questions" in part_of.input:
            self._call = part_of
        self._call.is_question = True

    async def answer(self) -> Json:
        elicitation = self._call.form = self._elicitation
        questions = Questions(tuple(elicitation.form.questions), "clarify")
        with self._at_gate():
            while (outcome := await self._ask(questions)).status == "answered":
                if elicitation.reply and outcome.decided_by == EDITOR:
                    return elicitation.reply
                try:
                    content = elicitation.form.content(outcome.values)
                except ValueError as error:
                    self._driver.session.warn(f"{error}. Please answer again.")
                else:
                    return {"action": "accept"} | ({"content": content} if elicitation.mode == "form" else {})
            return self._refuse(
                {"action": "decline" if outcome.status == "denied" else "cancel"}, outcome, questions
            )
        return {"action": "cancel"}
