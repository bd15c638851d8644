"""Opening, listing, changing and ending sessions."""

import pytest

from tests.support.model import calls, chunk, says


def talk(sayso):
    """Give the session a history with a message of each side and a tool call."""
    if sayso.model:
        sayso.model.script(
            [chunk(reasoning_content="Hm"), *calls(("plan", {"entries": ["Greet"]}))], says("Hi")
        )
    sayso.turn("Hello")
    sayso.turn("/run pwd")


def reopen(sayso, method):
    """The history that came before the reply, and all that came after it."""
    start = len(sayso.frames)
    reply = sayso.reply_to(sayso.request(method, sayso.about(**sayso.place())))
    assert isinstance(reply["result"], dict)
    sayso.end_session()
    middle = sayso.frames.index(reply)
    return sayso.history(start, middle), sayso.history(middle)


def listed(sayso, **params):
    return {info["sessionId"]: info for info in sayso.call("session/list", params)["sessions"]}


def test_each_new_session_has_its_own_id(sayso):
    """ACP-SESSION-001, ACP-SESSION-002"""
    ids = {sayso.session, sayso.new_session(), sayso.new_session()}
    assert len(ids) == 3
    assert all(ids)


def test_additional_directories_are_taken(sayso, tmp_path):
    """ACP-ADDDIRS-001"""
    session = sayso.new_session(additionalDirectories=[str(tmp_path)])
    assert listed(sayso, cwd=str(sayso.cwd))[session]["additionalDirectories"] == [str(tmp_path)]


def test_a_load_replays_everything_before_its_reply(sayso):
    """ACP-LOAD-001, ACP-LOAD-002, ACP-LOAD-003"""
    talk(sayso)
    before, after = reopen(sayso, "session/load")
    assert before[0].pop("messageId")
    assert before[0] == {"sessionUpdate": "user_message_chunk", "content": {"type": "text", "text": "Hello"}}
    assert {"agent_message_chunk", "tool_call"} <= {update["sessionUpdate"] for update in before}
    assert after == []


def test_a_resume_replays_nothing(sayso):
    """ACP-RESUME-001, ACP-RESUME-002"""
    talk(sayso)
    assert reopen(sayso, "session/resume") == ([], [])


@pytest.mark.parametrize("method", ["session/load", "session/resume"])
def test_a_session_that_never_had_a_prompt_opens_again(sayso, method):
    """ACP-LOAD-001, ACP-LOAD-003, ACP-RESUME-001"""
    assert reopen(sayso, method) == ([], [])


def test_the_list_is_filtered_by_folder(sayso, tmp_path):
    """ACP-LIST-001, ACP-LIST-002, ACP-PROMPT-004"""
    assert listed(sayso)[sayso.session]["cwd"] == str(sayso.cwd)
    assert list(listed(sayso, cwd=str(sayso.cwd))) == [sayso.session]
    for unused in (tmp_path, tmp_path / "missing"):
        assert sayso.call("session/list", {"cwd": str(unused)}) == {"sessions": []}


@pytest.mark.parametrize(
    "ending", [["session/close", "session/delete"], ["session/delete"]], ids=["closed", "open"]
)
def test_a_deleted_session_is_not_listed(sayso, ending):
    """ACP-DELETE-001, ACP-DELETE-003"""
    sayso.turn("Hello")
    assert sayso.session in listed(sayso)
    for method in ending:
        assert sayso.call(method, sayso.about()) == {}
    assert sayso.session not in listed(sayso)


def test_deleting_what_is_not_there_succeeds(sayso):
    """ACP-DELETE-002"""
    for session in (sayso.session, sayso.session, "nobody"):
        assert sayso.call("session/delete", {"sessionId": session}) == {}


def test_a_session_can_be_closed_twice(sayso):
    """ACP-CLOSE-001, ACP-CLOSE-003"""
    assert [sayso.call("session/close", sayso.about()) for _ in range(2)] == [{}, {}]


def test_closing_what_is_not_there_succeeds(built_in):
    """ACP-CLOSE-003"""
    assert built_in.call("session/close", {"sessionId": "nobody"}) == {}


def test_every_mode_can_be_set(sayso):
    """ACP-MODES-001, ACP-MODES-002"""
    modes = sayso.opened["modes"]
    current, others = modes["currentModeId"], [mode["id"] for mode in modes["availableModes"]]
    others.remove(current)
    assert others
    for mode in (*others, current):
        assert sayso.call("session/set_mode", sayso.about(modeId=mode)) == {}
    assert [update["currentModeId"] for update in sayso.updates("current_mode_update")] == [*others, current]


def test_every_option_can_be_set_and_all_come_back(sayso):
    """ACP-CONFIG-001, ACP-CONFIG-002"""
    options = sayso.opened["configOptions"]
    expected = {option["id"]: option["currentValue"] for option in options}
    assert ("model" in expected) == bool(sayso.model)
    for option in options:
        values = [choice["value"] for choice in option["options"]]
        assert option["currentValue"] in values
        for value in values:
            expected[option["id"]] = value
            result = sayso.call("session/set_config_option", sayso.about(configId=option["id"], value=value))
            assert {each["id"]: each["currentValue"] for each in result["configOptions"]} == expected


def test_no_option_is_a_boolean(sayso):
    """ACP-CONFIG-003"""
    payloads = [
        sayso.opened,
        sayso.call("session/set_config_option", sayso.about(configId="mode", value="plan")),
        sayso.call("session/load", sayso.about(**sayso.place())),
        sayso.call("session/resume", sayso.about(**sayso.place())),
        *sayso.updates("config_option_update"),
    ]
    assert {option["type"] for payload in payloads for option in payload["configOptions"]} == {"select"}
