"""An agent that is missing, noisy, dead or deaf."""

import os
import signal

import pytest

from acp_server.wrap.launch import PRESETS
from core.jsonrpc.frames import MAX_FRAME_BYTES
from tests.support.observe import eventually, is_running, outcomes
from tests.support.programs import sayso
from tests.support.puppet import shell

HELLO = {"protocolVersion": 1}


@pytest.mark.parametrize(
    ("words", "causes"),
    [
        (["--", "no-such-agent"], ["`no-such-agent` was not found"]),
        (["--agent", "codex"], ["npm install -g @agentclientprotocol/codex-acp"]),
        (["--", "/"], ["cannot be started: Permission denied"]),
        (["--", "/bin/sh", "-c", "echo no licence >&2; exit 4"], ["exited with code 4", "no licence"]),
        (["--", "/bin/sh", "-c", "/bin/sleep 60 & kill -9 $$"], ["signal 9"]),
        (
            ["--agent-timeout", "3", "--", "/bin/sh", "-c", "echo Log in first; /bin/sleep 60"],
            ["did not answer `initialize` within 3 seconds", "Log in first"],
        ),
    ],
)
def test_an_agent_that_does_not_start_is_explained(start_editor, words, causes):
    editor = start_editor(*words, handshake=False, env={"PATH": ""})
    message = editor.error_of("initialize", HELLO)["message"]
    assert all(cause in message for cause in causes), message


def test_an_unknown_preset_lists_the_known_ones_as_the_help_does():
    refused, helped = sayso("acp", "--agent", "clod"), sayso("acp", "--help")
    assert refused.returncode == 1
    assert all(name in refused.stderr and name in helped.stdout for name in PRESETS)


def test_with_a_broken_config_the_agent_is_not_started(start_editor, configure, project):
    configure("approvals:\n  timeout: never\n")
    editor = start_editor("--", "touch", "started", handshake=False)
    assert "config.yaml" in editor.error_of("initialize", HELLO)["message"]
    assert "config.yaml" in editor.error_of("session/new", {"cwd": str(project), "mcpServers": []})["message"]
    assert not (project / "started").exists()


def test_banners_reach_neither_the_editor_nor_the_agent(wrap):
    pair = wrap()
    editor, agent = pair.begin()
    agent.write(b'Welcome!\n42\n[]\n{"level": "info"}\n\xe9\n\x1b[2KLoading...')
    agent.say("hello")
    agent.send({"method": "terminal/create", "params": {"sessionId": "s", "command": "true"}})
    pair.end()
    pair.begin()
    assert editor.said() == "hello"
    assert not editor.sent("terminal/create")
    assert not agent.unread


@pytest.mark.parametrize("result", [b'"\xe9"', b'"' + b"x" * MAX_FRAME_BYTES + b'"'], ids=["latin-1", "huge"])
def test_a_reply_that_cannot_be_read_fails_its_request(wrap, result):
    pair = wrap()
    editor, agent = pair.begin()
    agent.write(b'{"jsonrpc":"2.0","id":%d,"result":%b}\n' % (pair.prompt["id"], result))
    assert "could not be passed on" in editor.reply_to(pair.turn)["error"]["message"]


def test_a_crash_withdraws_the_prompt_and_names_the_cause(wrap, home):
    pair = wrap()
    editor, agent = pair.begin()
    agent.ask(shell("touch x"))
    asked = editor.asked()
    agent.close()
    message = editor.reply_to(pair.turn)["error"]["message"]
    assert "exited with code 7" in message
    assert "the strings were cut" in message
    assert editor.sent("$/cancel_request")[0]["params"] == {"requestId": asked["id"]}
    assert outcomes(home) == [("cancelled", False)]
    assert editor.reply_to(editor.prompt("again"))["error"]["message"] == message


def test_a_silent_turn_ends_but_waiting_for_a_person_is_not_silence(wrap, configure):
    configure(approvals={"timeout": 5})
    pair = wrap("--agent-timeout", "4")  # which the handshake must keep to as well
    editor, agent = pair.begin()
    assert agent.told(agent.ask(shell("touch x"))) == "no"
    assert "did not answer `session/prompt`" in editor.reply_to(pair.turn)["error"]["message"]
    agent.hear("session/cancel")


@pytest.mark.parametrize("how", ["session/cancel", "$/cancel_request"])
def test_cancel_settles_the_prompt_and_a_late_yes_changes_nothing(wrap, home, how):
    pair = wrap()
    editor, agent = pair.begin()
    request = agent.ask(shell("touch x"))
    asked = editor.asked()
    editor.send({"method": how, "params": {"sessionId": "s", "requestId": pair.turn}})
    editor.pick(asked, "allow_once")
    agent.hear(how)
    assert agent.told(request) == "cancelled"
    assert pair.end("end_turn")["stopReason"] == "cancelled"
    assert outcomes(home) == [("cancelled", False)]


def test_an_error_in_answer_to_a_cancel_is_shown_but_the_turn_counts_as_cancelled(wrap):
    pair = wrap()
    editor, agent = pair.begin()
    editor.cancel()
    agent.hear("session/cancel")
    agent.send({"id": pair.prompt["id"], "error": {"code": -32603, "message": "It broke"}})
    assert editor.finish(pair.turn) == "cancelled"
    assert "It broke" in editor.said()


def test_an_agent_that_ignores_cancel_cannot_hang_the_turn_or_get_a_yes(wrap):
    pair = wrap("--yolo")
    editor, agent = pair.begin()
    ignored = pair.prompt
    editor.cancel()
    assert editor.finish(pair.turn) == "cancelled"
    agent.say("still here")
    assert agent.told(agent.ask(shell("touch x"))) == "cancelled"
    pair.begin()
    agent.answer(ignored, {"stopReason": "refusal"})
    assert agent.told(agent.ask(shell("touch x", "c2"))) == "once"
    assert pair.end()["stopReason"] == "end_turn"
    assert "did not stop within 3 seconds" in editor.said()
    assert "still here" not in editor.said()


@pytest.mark.parametrize("ending", [None, signal.SIGTERM, signal.SIGKILL])
def test_the_agents_whole_process_group_ends_with_sayso(start_editor, project, ending):
    script = "trap '' TERM HUP; sleep 60 & echo $$ $! > pids.tmp; mv pids.tmp pids; wait"
    editor = start_editor("--", "sh", "-c", script, handshake=False)
    editor.request("initialize", HELLO)
    eventually((project / "pids").exists)
    if ending:
        os.kill(editor.process.pid, ending)
    else:
        assert editor.close() == 0
    eventually(lambda: not any(is_running(int(pid)) for pid in (project / "pids").read_text().split()))


def test_a_load_stops_the_running_turn_before_the_agent_replays(wrap, project):
    pair = wrap()
    editor, agent = pair.begin()
    loading = editor.request("session/load", {"sessionId": "s", "cwd": str(project), "mcpServers": []})
    assert agent.wait_for(lambda frame: "method" in frame)["method"] == "session/cancel"
    assert pair.end("cancelled")["stopReason"] == "cancelled"
    agent.answer(agent.hear("session/load"), {})
    editor.result_of(loading)
