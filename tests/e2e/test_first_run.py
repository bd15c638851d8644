"""`sayso setup` and `sayso doctor`."""

import json
import socket

import pexpect
import pytest

from tests.support.model import Status
from tests.support.programs import SAYSO, sayso


def typed(*answers):
    return "".join(f"{answer}\n" for answer in answers)


def findings():
    done = sayso("doctor")
    rows = [line.split(None, 2) for line in done.stdout.splitlines()]
    assert done.returncode == any(level == "FAIL" for level, *_ in rows), done.stderr
    return {subject: f"{level} {text}" for level, subject, text in rows}


@pytest.fixture
def zed_settings(home):
    return home.config_dir.parent / ".config" / "zed" / "settings.json"


def test_setup_tries_a_model_saves_it_and_installs_into_an_editor(model, zed_settings):
    wizard = pexpect.spawn(SAYSO, ["setup"], encoding="utf-8")
    for question, answer in [
        ("Type 1 to 4", "1"),
        ("address", model.url),
        ("model's name", "scripted"),
        ("variable", ""),
        ("It works.*Type 1 to 6", "1"),
        ("Make this change", "y"),
    ]:
        wizard.expect(question)
        wizard.sendline(answer)
    wizard.expect(pexpect.EOF)
    assert wizard.wait() == 0
    assert json.loads(zed_settings.read_text())["agent_servers"]["Sayso"]["args"] == ["acp"]
    assert sayso("chat", "-q", "hello").stdout == "Done.\n"
    assert {text.split()[0] for text in findings().values()} == {"ok"}


def test_setup_explains_a_failure_and_never_saves_a_pasted_key(model, home):
    model.script(Status(404, {"error": {"message": "no such model"}}))
    answers = typed("1", model.url, "wrong", "sk-abc123", "", "1", model.url, "right", "", "6")
    done = sayso("setup", input=answers)
    assert done.returncode == 0
    assert "no such model" in done.stdout
    assert sayso("config", "get", "model.name").stdout == "right\n"
    assert "sk-abc123" not in home.config_file.read_text()


def test_setup_that_is_left_halfway_writes_nothing(home):
    done = sayso("setup", input=typed("1", ""))
    assert (done.returncode, "input ended" in done.stderr, home.config_file.exists()) == (1, True, False)


def test_setup_tries_an_agent_to_wrap():
    done = sayso("setup", input=typed("4", "6", "no-such-agent", "1", "6", f"{SAYSO} acp", "6"))
    assert done.returncode == 0
    assert done.stdout.index("did not work") < done.stdout.index("It works")


def test_an_editor_can_be_set_up_with_a_preset(zed_settings):
    assert sayso("install", "zed", "--yes", "--agent", "codex").returncode == 0
    assert json.loads(zed_settings.read_text())["agent_servers"]["Sayso"]["args"] == [
        "acp",
        "--agent",
        "codex",
    ]
    assert "no preset" in sayso("install", "zed", "--yes", "--agent", "nobody").stderr


def test_editors_are_offered_setup_as_terminal_authentication(start_editor):
    assert start_editor().initialized["authMethods"] == []
    editor = start_editor(capabilities={"auth": {"terminal": True}})
    [method] = editor.initialized["authMethods"]
    assert "What should Sayso run?" in sayso("acp", *method["args"]).stdout
    assert editor.call("authenticate", {"methodId": method["id"]}) == {}


def test_doctor_names_each_fault_with_its_fix(configure, home, zed_settings):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        transports = {"pager": {}, "telegram": {"token": "${NO_SUCH_VARIABLE}"}, "webhook": {}}
        configure(
            model={"name": "m", "base_url": f"http://127.0.0.1:{closed.getsockname()[1]}"},
            transports=transports,
        )
        zed_settings.parent.mkdir(parents=True)
        zed_settings.write_text('{"agent_servers": {"Sayso": {"command": "/gone/sayso"}}}')
        home.database.write_text("not a database" * 100)
        found = findings()
    for subject, fix in {
        "store": "Move it aside",
        "model": "model.base_url",
        "pager": "No plugin is named pager",
        "telegram": "NO_SUCH_VARIABLE",
        "webhook": "url",
        "zed": "sayso install zed",
    }.items():
        assert found[subject].startswith("FAIL")
        assert fix in found[subject]


def test_doctor_names_the_line_of_a_broken_config(configure):
    configure("approvals:\n  timeout: never\n")
    assert "approvals.timeout" in findings()["config"]
