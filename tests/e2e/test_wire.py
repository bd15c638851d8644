"""Whatever arrives on stdin, the connection goes on."""

import json
import subprocess

import pytest

from core import __version__
from tests.support.model import STALL, chunk, runs
from tests.support.programs import SAYSO, sayso

HELLO = b'{"jsonrpc":"2.0","id":7,"method":"initialize","params":{"protocolVersion":1,"_meta":{"x":%s}}}'


def test_a_later_version_gets_version_one(start_editor):
    assert start_editor(handshake=False).call("initialize", {"protocolVersion": 9})["protocolVersion"] == 1


def test_bad_lines_get_an_error_each(start_editor):
    editor = start_editor()
    for line, request_id, code in [
        (b"42", None, -32600),
        (b"[]", None, -32600),
        (b"{}", None, -32600),
        (b'{"jsonrpc":', None, -32700),
        (b'{"jsonrpc":"2.0","id":{},"method":"initialize"}', None, -32600),
        (b'{"jsonrpc":"2.0","id":7,"method":"nope"}', 7, -32601),
        (b'{"jsonrpc":"2.0","id":"a","method":"session/new","params":[]}', "a", -32602),
        (HELLO % b'"caf\xe9"', 7, -32700),
        (HELLO % (b"[" * 200_000 + b"]" * 200_000), 7, -32700),
        (HELLO % (b'"' + b"x" * 65 * 2**20 + b'"'), 7, -32600),
    ]:
        editor.write(line + b"\n")
        assert editor.reply_to(request_id)["error"]["code"] == code, line[:80]
    assert "/retry" in editor.turn("/help")
    assert sum("error" in frame for frame in editor.frames) == 10


def test_odd_but_readable_lines_are_served(start_editor):
    editor = start_editor()
    for line in [b"\xef\xbb\xbf" + HELLO % b"1", b"\n\r\n" + HELLO % b"1" + b"\r", HELLO % rb'"\ud83d"']:
        editor.write(line + b"\n")
        assert editor.result_of(7)["protocolVersion"] == 1


def test_half_a_surrogate_pair_reaches_the_model_as_the_replacement_character(configure, model, start_editor):
    configure(model=model.settings)
    start_editor().turn("cut \ud83d, whole \ud83d\ude00, cut \ude00")
    assert "cut \ufffd, whole \U0001f600, cut \ufffd" in model.requests[0]["messages"][-1]["content"]


@pytest.mark.parametrize("words", [[], ["acp"], ["--surface", "cron"], ["--", SAYSO, "acp"]])
def test_the_script_that_uvx_runs_serves_acp(words):
    command = ["sayso-acp", *words]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as server:
        server.stdin.write(HELLO % b"1" + b"\n")
        server.stdin.flush()
        assert json.loads(server.stdout.readline())["result"]["agentInfo"]["version"] == __version__


@pytest.mark.parametrize("words", [["--version"], ["config", "path"]])
def test_the_script_that_uvx_runs_is_otherwise_sayso(words):
    assert subprocess.check_output(["sayso-acp", *words], text=True) == sayso(*words, check=True).stdout


def test_stray_notifications_and_replies_get_no_answer(start_editor):
    editor = start_editor()
    editor.cancel("nobody")
    editor.send(
        {"method": "nope"},
        {"id": 99, "result": {}},
        {"method": "$/cancel_request", "params": {"requestId": 5}},
    )
    editor.turn("/help")
    assert not any("error" in frame for frame in editor.frames)


def test_requests_in_a_closed_pipe_are_answered():
    assert json.loads(sayso("acp", input=(HELLO % b"1").decode()).stdout)["id"] == 7


def test_an_unknown_session_and_a_bad_folder_are_named(start_editor):
    editor = start_editor()
    assert editor.reply_to(editor.prompt("hi", "nobody"))["error"]["code"] == -32002
    for cwd in ("relative", "/no/such/folder"):
        assert cwd in editor.error_of("session/new", {"cwd": cwd, "mcpServers": []})["message"]


def test_whatever_a_library_prints_stays_off_stdout(start_editor, configure, model, inject):
    noise = "print('hello'), os.write(1, b'banner')"
    hook = f"import os, sys\nsys.addaudithook(lambda event, _: event == 'socket.connect' and ({noise}))"
    configure(model=model.settings)
    editor = start_editor(env=inject(hook))
    assert editor.turn("go") == "Done."
    assert "banner" in editor.stderr


def test_it_starts_in_a_project_that_has_modules_of_the_same_names(start_editor, project):
    (project / "core").mkdir()
    for name in ("core/__init__.py", "yaml.py", "anyio.py", "argparse.py"):
        (project / name).write_text("raise SystemExit('the project was imported')")
    editor = start_editor("--yolo", env={"PYTHONPATH": "."})
    editor.turn("/run echo $PYTHONPATH > seen")
    assert (project / "seen").read_text() == ".\n"


@pytest.mark.parametrize("how", ["session/cancel", "$/cancel_request"])
def test_a_stream_is_cancelled_and_its_text_is_remembered(start_editor, configure, model, how):
    configure(model=model.settings)
    model.script([chunk(content="So far"), STALL])
    editor = start_editor()
    turn = editor.prompt("go")
    editor.wait_for_text("So far")
    editor.send({"method": how, "params": {"sessionId": editor.session, "requestId": turn}})
    reply = editor.reply_to(turn)
    assert (
        reply["result"]["stopReason"] == "cancelled"
        if how == "session/cancel"
        else reply["error"]["code"] == -32800
    )
    assert model.hung_up.wait(30)
    assert editor.turn("go on") == "Done."
    assert "So far" in model.requests[-1]["messages"][-2]["content"]


def test_a_cancel_right_behind_its_prompt_is_not_lost(start_editor, project):
    editor = start_editor("--yolo")
    prompt = {"sessionId": editor.session, "prompt": [{"type": "text", "text": "/run sleep 60"}]}
    editor.send(
        {"id": 1, "method": "session/prompt", "params": prompt},
        {"method": "session/cancel", "params": prompt},
    )
    assert editor.finish(1) == "cancelled"


def test_a_broken_config_is_reported_and_never_drops_the_deny_list(start_editor, configure, model, project):
    configure("approvals:\n  timeout: soon\n")
    editor = start_editor("--yolo", handshake=False)
    editor.initialize()
    message = editor.error_of("session/new", {"cwd": str(project), "mcpServers": []})["message"]
    assert "config.yaml" in message
    assert "approvals.timeout" in message
    configure(model=model.settings, approvals={"deny": ["touch *"]})
    editor.session = editor.new_session()
    configure("approvals: [")
    model.script(runs("touch made"))
    assert "last good" in editor.turn("go")
    assert model.tool_results()[0].startswith("BLOCKED")
    assert not (project / "made").exists()
