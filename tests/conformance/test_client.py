"""What Sayso asks of the client, and what it makes of the answers."""

from pathlib import Path

import pytest

from tests.support.editor import FORMS
from tests.support.model import asks, calls, chunk, runs, says, usage

STABLE_UPDATES = {
    "user_message_chunk",
    "agent_message_chunk",
    "agent_thought_chunk",
    "tool_call",
    "tool_call_update",
    "plan",
    "usage_update",
    "session_info_update",
    "available_commands_update",
}
UNSTABLE = {"subagents": {}, "plan": {}}
EVERYTHING = {"fs": {"readTextFile": True, "writeTextFile": True}, "terminal": True, **FORMS}


def go_ahead(params):
    offered = {option["optionId"] for option in params["options"]}
    option = next(option for option in ("allow_once", "choice_1", "skip") if option in offered)
    return {"outcome": {"outcome": "selected", "optionId": option}}


# It answers all of these whatever it offered, so that a wrong call is seen and does not hang.
EDITOR = {
    "session/request_permission": go_ahead,
    "elicitation/create": lambda params: {"action": "accept", "content": {"q1": "This"}},
    "fs/read_text_file": lambda params: {"content": Path(params["path"]).read_text()},
    "fs/write_text_file": lambda params: {},
    "terminal/create": lambda params: {"terminalId": "t"},
    "terminal/wait_for_exit": lambda params: {"exitCode": 0},
    "terminal/output": lambda params: {"output": "", "truncated": False},
    "terminal/release": lambda params: {},
}


def use_every_tool(sayso):
    """Then compact and load. Returns the methods that Sayso called, and the kinds of update that it sent."""
    sayso.handlers = EDITOR
    (sayso.cwd / "a.txt").write_text("one")
    sayso.model.script(
        [chunk(reasoning_content="Hm"), *calls(("plan", {"entries": ["Read", "Edit"]}))],
        calls(("read_file", {"path": "a.txt"}), ("search", {"pattern": "one"})),
        calls(("edit_file", {"path": "a.txt", "old_text": "one", "new_text": "two"})),
        runs("touch made"),
        asks({"question": "Which?", "choices": ["This", "That"]}),
        [usage(900, 100), *says("All done.")],
    )
    assert "All done." in sayso.turn("Do it all")
    assert "Compacted" in sayso.turn("/compact")
    sayso.call("session/load", sayso.about(**sayso.place()))
    sayso.end_session()
    methods = {frame["method"] for frame in sayso.frames if "method" in frame}
    return methods, {frame["params"]["update"]["sessionUpdate"] for frame in sayso.sent("session/update")}


@pytest.mark.parametrize(
    ("setup", "capabilities"),
    [("model", None), ("wrapped", None), ("model", UNSTABLE)],
    ids=["model", "wrapped", "unstable-only"],
)
def test_nothing_is_used_that_the_client_did_not_offer(borrow, setup, capabilities):
    """ACP-CLIENTCAP-001, ACP-CLIENTCAP-002, ACP-CLIENTCAP-003, ACP-CLIENTCAP-004, ACP-CLIENTCAP-005,
    ACP-CLIENTCAP-006, ACP-CLIENTCAP-007, and, as no `plan_update` is ever sent, ACP-PLAN-003, ACP-PLAN-004
    """
    sayso = borrow(setup, capabilities)
    methods, updates = use_every_tool(sayso)
    assert methods == {"session/update", "session/request_permission"}
    assert updates == STABLE_UPDATES
    asked = [frame["params"]["toolCall"] for frame in sayso.sent("session/request_permission")]
    cards = [*sayso.updates("tool_call"), *sayso.updates("tool_call_update"), *asked]
    assert {part["type"] for card in cards for part in card.get("content", ())} == {"content", "diff"}


def test_without_a_model_nothing_else_is_used_either(borrow):
    """ACP-CLIENTCAP-001, ACP-CLIENTCAP-002, ACP-CLIENTCAP-003"""
    sayso = borrow("no-model")
    sayso.turn("Hello")
    sayso.turn("/run touch made", "allow_once")
    sayso.turn("/ask Which? | This | That", "choice_1")
    assert {f["method"] for f in sayso.frames if "method" in f} == {
        "session/update",
        "session/request_permission",
    }


def test_what_the_client_offers_is_used_in_the_right_shape(borrow):
    """ACP-SCHEMA-001, ACP-SCHEMA-002"""
    sayso = borrow("model", EVERYTHING)
    methods, _ = use_every_tool(sayso)
    assert methods == {"session/update", *EDITOR}
    sayso.check_shapes()


@pytest.mark.parametrize(
    ("pick", "is_made"), [("reject_once", False), ("_unoffered", False), ("allow_once", True)]
)
def test_only_an_offered_yes_is_consent(sayso, pick, is_made):
    """ACP-PERM-001, ACP-PERM-002"""
    if sayso.model:
        sayso.model.script(calls(("write_file", {"path": "made", "content": "Hello"})))
    turn = sayso.prompt("Make it" if sayso.model else "/run touch made")
    asked = sayso.asked()
    by_kind = {option["kind"]: option["optionId"] for option in asked["params"]["options"]}
    assert {"reject_once", "allow_once"} <= by_kind.keys()
    sayso.pick(asked, by_kind.get(pick, pick))
    assert sayso.finish(turn) == "end_turn"
    assert (sayso.cwd / "made").exists() == is_made
