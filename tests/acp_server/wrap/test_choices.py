"""Forms, questions and choices that are not plain approvals. Only a person answers them."""

import pytest

from tests.support.editor import FORMS, PROMPT_METHODS
from tests.support.elsewhere import answer_in_inbox
from tests.support.observe import outcomes, records
from tests.support.puppet import options, shell

LEAVE_PLAN = {
    "toolCallId": "p",
    "kind": "switch_mode",
    "title": "Approve Plan",
    "rawInput": {"plan": "Step 1"},
}
WAYS = options(manual="allow_once", bypass="allow_always", stay="reject_once")
COLOUR = {"type": "string", "oneOf": [{"const": "r", "title": "Red"}, {"const": "g", "title": "Green"}]}


def elicit(agent, **properties):
    schema = {"type": "object", "properties": properties, "required": list(properties)}
    return agent.request("elicitation/create", mode="form", message="Which?", requestedSchema=schema)


def pick_named(editor, name):
    asked = editor.asked()
    editor.pick(asked, next(o["optionId"] for o in asked["params"]["options"] if o["name"] == name))
    return asked


def test_a_person_picks_among_the_agents_own_options_even_under_yolo(wrap):
    editor, agent = wrap("--yolo").begin()
    request = agent.ask(LEAVE_PLAN, WAYS)
    asked = pick_named(editor, "Bypass")
    assert "Step 1" in asked["params"]["_meta"]["sayso"]["detail"]
    assert asked["params"]["_meta"]["sayso"]["timeoutSeconds"] == 300
    assert agent.told(request) == "bypass"


@pytest.mark.parametrize("flags", [["--yolo"], ["--yolo", "--surface", "cron"]])
def test_nothing_else_picks_and_no_rule_picks_a_wider_yes(wrap, configure, flags):
    configure(approvals={"timeout": 0.2, "cron_mode": "approve", "denial_breaker_threshold": 0})
    _, agent = wrap(*flags).begin()
    assert agent.told(agent.ask(LEAVE_PLAN, WAYS)) == "stay"
    assert agent.told(agent.ask(shell("ls"), options(always="allow_always", no="reject_once"))) == "no"
    either = options(left="allow_once", right="allow_once", no="reject_once")
    assert agent.told(agent.ask({"toolCallId": "q", "title": "Which way?"}, either)) == "no"


def test_a_forbidden_command_is_not_offered_as_a_choice(wrap, configure):
    configure(approvals={"deny": ["touch *"]})
    editor, agent = wrap().begin()
    assert agent.told(agent.ask(shell("touch x"), options(always="allow_always", no="reject_once"))) == "no"
    assert not editor.sent(*PROMPT_METHODS)


def test_a_host_that_approves_by_itself_leaves_the_question_for_the_chat(wrap):
    pair = wrap()
    editor, agent = pair.begin()
    request = elicit(agent, colour=COLOUR)
    asked = editor.asked()
    editor.pick(asked, next(o["optionId"] for o in asked["params"]["options"] if o["kind"] == "allow_once"))
    assert agent.reply_to(request)["result"]["action"] == "cancel"
    agent.hear("session/cancel")
    assert pair.end("cancelled")["stopReason"] == "end_turn"
    assert "- Green" in editor.said()
    pair.begin("the second")
    answer, context = pair.prompt["params"]["prompt"]
    assert answer["text"] == "the second"
    assert "Which?" in context["text"]


def test_a_form_becomes_cards_in_an_editor_without_forms(wrap):
    editor, agent = wrap().begin()
    request = elicit(agent, colour=COLOUR, sure={"type": "boolean"})
    pick_named(editor, "Green")
    pick_named(editor, "No")
    assert agent.reply_to(request)["result"] == {
        "action": "accept",
        "content": {"colour": "g", "sure": False},
    }


def test_an_editor_with_forms_gets_the_agents_own(wrap, home):
    editor, agent = wrap(capabilities=FORMS).begin()
    fields = {
        "colour": COLOUR,
        "count": {"type": "integer", "minimum": 0},
        "all": {"type": "array", "items": {"type": "string", "enum": ["a", "b"]}},
    }
    request = elicit(agent, **fields)
    asked = editor.asked()
    assert asked["params"]["requestedSchema"]["properties"] == fields
    assert asked["params"]["message"] == "Which? (expires in 1 hour)"
    filled = {
        "action": "accept",
        "content": {"colour": "g", "count": 0, "all": ["a", "b"]},
        "_meta": {"k": 1},
    }
    editor.answer(asked, filled)
    assert agent.reply_to(request)["result"] == filled
    assert records(home)[0].answers == ("Green", "0", ("a", "b"))
    for content, expected in [({}, "decline"), ({"colour": "not offered"}, "cancel")]:
        request = elicit(agent, colour=COLOUR)
        editor.answer(editor.asked(), {"action": "accept", "content": content})
        assert agent.reply_to(request)["result"]["action"] == expected


def test_an_answer_of_the_wrong_type_from_elsewhere_is_asked_again(wrap, home):
    editor, agent = wrap(capabilities=FORMS).begin()
    request = elicit(agent, count={"type": "integer"})
    for text in ("many", "3"):
        answer_in_inbox(home, editor.asked(), text)
    assert agent.reply_to(request)["result"] == {"action": "accept", "content": {"count": 3}}


def test_a_form_expires_with_no_default_and_can_be_retried(wrap, configure, home):
    configure(agent={"clarify_timeout": 0.2})
    pair = wrap()
    editor, agent = pair.begin()
    result = agent.reply_to(elicit(agent, colour=COLOUR | {"default": "r"}))["result"]
    assert (result["action"], result.get("content")) == ("cancel", None)
    pair.end()
    editor.forget()
    configure(agent={"clarify_timeout": 60})
    pair.turn = editor.prompt("/retry")
    pick_named(editor, "Green")
    pair.await_prompt()
    assert "Answer: Green" in pair.prompt["params"]["prompt"][0]["text"]
    assert agent.reply_to(elicit(agent, colour=COLOUR))["result"]["content"] == {"colour": "g"}
    assert [status for status, _ in outcomes(home)] == ["expired", "answered"]


def test_a_login_link_belongs_to_the_editors_request_and_has_a_deadline(wrap):
    pair = wrap(capabilities={"elicitation": {"url": {}}})
    login = pair.editor.request("authenticate", {"methodId": "web"})
    link = {"mode": "url", "message": "Log in", "elicitationId": "e", "url": "https://login.example"}
    params = link | {"requestId": pair.agent.hear("authenticate")["id"]}
    pair.agent.send({"id": 1, "method": "elicitation/create", "params": params})
    asked = pair.editor.asked()
    assert (asked["params"]["requestId"], asked["params"]["url"]) == (login, link["url"])
    assert asked["params"]["_meta"]["sayso"]["timeoutSeconds"] == 3600
    pair.editor.answer(asked, {"action": "accept"})
    assert pair.agent.reply_to(1)["result"] == {"action": "accept"}


def test_qwens_questions_get_their_answers(wrap):
    editor, agent = wrap("--yolo").begin()
    questions = [{"question": "Which?", "options": [{"label": "A"}, {"label": "B"}]}]
    call = {"toolCallId": "q", "kind": "think", "title": "Ask", "_meta": {"qwenQuestions": questions}}
    request = agent.ask(call, options(submit="allow_once", cancel="reject_once"))
    pick_named(editor, "B")
    assert agent.reply_to(request)["result"]["answers"] == {"0": "B"}
