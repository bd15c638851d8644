"""Prompts, and the ways to stop them."""

import base64

import pytest

from tests.support.model import calls, chunk, runs

BYTES = base64.b64encode(b"Sayso passes these bytes on unread").decode()
# Each block, and what of it must reach the model.
BLOCKS = [
    ({"type": "text", "text": "Grüße \N{SNOWMAN}"}, "Grüße \N{SNOWMAN}"),
    (
        {"type": "resource_link", "uri": "file:///linked.txt", "name": "linked", "size": 3},
        "file:///linked.txt",
    ),
    ({"type": "image", "data": BYTES, "mimeType": "image/png"}, f"data:image/png;base64,{BYTES}"),
    ({"type": "resource", "resource": {"uri": "file:///a.txt", "text": "Embedded"}}, "Embedded"),
    ({"type": "resource", "resource": {"uri": "file:///a.bin", "blob": BYTES}}, "file:///a.bin"),
]


def test_every_advertised_kind_of_content_is_taken(sayso):
    """ACP-PROMPT-001, ACP-PROMPT-003, ACP-PROMPTCAP-001, ACP-PROMPTCAP-003"""
    for block, trace in BLOCKS:
        assert sayso.finish(sayso.prompt([{"type": "text", "text": "Look: "}, block])) == "end_turn"
        if sayso.model:
            assert trace in str(sayso.model.requests[-1]["messages"][-1])
    # The replay holds the same blocks, so their shapes are checked too.
    sayso.call("session/load", sayso.about(**sayso.place()))
    assert len(sayso.updates("user_message_chunk")) == 2 * len(BLOCKS)


def test_a_reply_that_is_cut_short_has_a_defined_stop_reason(with_model):
    """ACP-PROMPT-001"""
    with_model.model.script([chunk(content="And th"), chunk("length"), "[DONE]"])
    assert with_model.finish(with_model.prompt("Hello")) == "max_tokens"


def test_meta_is_accepted(sayso):
    """ACP-META-001"""
    meta = {"traceparent": f"00-{'1' * 32}-{'2' * 16}-01", "example.test/any": [{"thing": None}]}
    params = sayso.about(prompt=[{"type": "text", "text": "Hello", "_meta": meta}], _meta=meta)
    assert sayso.call("session/prompt", params)["stopReason"] == "end_turn"


def test_updates_name_the_session_that_was_prompted(sayso):
    """ACP-PROMPT-002"""
    sessions = sayso.session, sayso.new_session()
    sayso.catch_up()
    for session in sessions:
        start = len(sayso.frames)
        sayso.finish(sayso.prompt("Hello", session))
        updates = [frame for frame in sayso.frames[start:] if frame.get("method") == "session/update"]
        assert {frame["params"]["sessionId"] for frame in updates} == {session}


def test_paths_are_absolute_though_the_model_gave_relative_ones(with_model):
    """ACP-PROMPT-004"""
    with_model.model.script(
        calls(("write_file", {"path": "a.txt", "content": "one"})),
        calls(("read_file", {"path": "./a.txt"})),
        calls(("edit_file", {"path": "../project/a.txt", "old_text": "one", "new_text": "two"})),
    )
    turn = with_model.prompt("Write it")
    for _ in range(2):
        with_model.pick(with_model.asked(), "allow_once")
    with_model.finish(turn)
    with_model.call("session/load", with_model.about(**with_model.place()))
    asked = [frame["params"]["toolCall"] for frame in with_model.sent("session/request_permission")]
    cards = [*with_model.updates("tool_call"), *with_model.updates("tool_call_update"), *asked]
    locations = {place["path"] for card in cards for place in card.get("locations", ())}
    diffs = {part["path"] for card in cards for part in card.get("content", ()) if part["type"] == "diff"}
    assert locations == diffs == {str(with_model.cwd / "a.txt")}


def stop_and_check(sayso, turn, how):
    if how == "session/close":
        sayso.end_session()
    else:
        sayso.cancel()
    reply = sayso.reply_to(turn)
    assert reply["result"]["stopReason"] == "cancelled"
    for asked in sayso.sent("session/request_permission"):
        sayso.answer(asked, {"outcome": {"outcome": "cancelled"}})
    sayso.end_session()
    assert sayso.history(sayso.frames.index(reply)) == []


@pytest.mark.parametrize("how", ["session/cancel", "session/close"])
class TestAStoppedTurnEndsAsCancelledAndThenIsSilent:
    """ACP-CANCEL-001, ACP-CANCEL-002, ACP-CLOSE-002"""

    def test_while_it_streams_or_asks_a_question(self, sayso, how):
        stop_and_check(sayso, sayso.busy_turn(), how)

    def test_while_it_waits_for_approval(self, with_model, how):
        with_model.model.script(runs("touch made"))
        turn = with_model.prompt("Make it")
        with_model.asked()
        stop_and_check(with_model, turn, how)
        assert not (with_model.cwd / "made").exists()

    def test_while_a_command_prints(self, built_in, how):
        turn = built_in.prompt("/run touch ran; for n in $(seq 3000); do echo tick$n; sleep 0.01; done")
        built_in.pick(built_in.asked(), "allow_once")
        built_in.wait_for_text("tick1")
        stop_and_check(built_in, turn, how)

    def test_while_it_waits_behind_another(self, built_in, how):
        first = built_in.busy_turn()
        stop_and_check(built_in, built_in.prompt("And then"), how)
        assert built_in.finish(first) == "cancelled"


def test_a_cancel_in_the_same_write_as_its_prompt_counts(sayso):
    """ACP-CANCEL-001"""
    params = sayso.about(prompt=[{"type": "text", "text": "/ask Ready?"}])
    cancel = {"method": "session/cancel", "params": sayso.about()}
    assert sayso.finish(sayso.request_as("turn", "session/prompt", params, cancel)) == "cancelled"


def test_a_withdrawn_prompt_gets_exactly_one_reply(sayso):
    """ACP-JSONRPC-007"""
    turn = sayso.busy_turn()
    sayso.send(*[{"method": "$/cancel_request", "params": {"requestId": turn}}] * 2)
    reply = sayso.reply_to(turn)
    # Both are allowed. The relay gives the result.
    assert (
        reply["error"]["code"] == -32800 if "error" in reply else reply["result"]["stopReason"] == "cancelled"
    )
    assert sayso.finish(sayso.prompt("Hello")) == "end_turn"
    sayso.end_session()
    assert [each for each in sayso.replies() if each["id"] == turn] == [reply]
