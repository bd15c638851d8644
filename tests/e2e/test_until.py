"""The check, the limits and `/usage` in the real process, with the built-in agent and a wrapped one."""

import json
import time

from tests.support.agent import load, reads
from tests.support.editor import PROMPT_METHODS
from tests.support.model import STALL, chunk, runs, says
from tests.support.observe import eventually
from tests.support.programs import sayso

CHECK = "./check.sh"


def set_check(editor, script="echo missing: $(cat wanted); test -e done"):
    (file := editor.cwd / "check.sh").write_text(f"#!/bin/sh\necho >> ../runs\n{script}\n")
    file.chmod(0o755)
    (editor.cwd / "wanted").write_text("the file done")
    assert "works until" in editor.turn(f"/until {CHECK}", "allow_once")
    editor.forget()


def times_run(editor):
    return len(file.read_text()) if (file := editor.cwd.parent / "runs").exists() else 0


def status(**wanted):
    def matching():
        rows = map(json.loads, sayso("status", "--json", check=True).stdout.splitlines())
        return next((row for row in rows if wanted.items() <= row.items()), None)

    return eventually(matching)


def test_the_agent_goes_on_until_the_check_passes_which_is_asked_about_once(desk, model, home):
    desk.listen(home)
    editor = desk.open()
    set_check(editor)
    assert times_run(editor) == 0
    model.script(says("All done."), runs("touch done"), says("Now it is."))
    assert f"`{CHECK}` passed" in editor.turn("Make it", "allow_once")
    assert (times_run(editor), len(editor.sent(*PROMPT_METHODS))) == (2, 1)
    assert "missing: the file done" in str(model.requests[1])
    assert status(check="passed", state="idle")["last_words"] == "Now it is."
    assert "2 prompts" in editor.turn("/usage")
    assert CHECK in editor.turn("/until")
    assert "No check" in editor.turn("/until off")
    editor.turn("More")
    assert times_run(editor) == 2


def test_a_check_as_people_write_it_in_a_chat(start_editor):
    editor = start_editor()
    assert "A check is one line" in editor.turn("/until ls done\nMend the tests")
    assert "No check is set" in editor.turn("/until")
    assert "until `ls done` passes" in editor.turn("/until `ls done`")


def test_a_time_limit_is_not_called_a_limit_on_requests(configure, model, project):
    configure(model=model.settings, agent={"max_time": 1})
    model.script([STALL])
    assert "ended early: it reached a limit" in sayso("chat", "-q", "Think", cwd=project).stderr


def test_three_rounds_that_change_nothing_or_a_no_end_it_as_failed(desk, model, home):
    desk.listen(home)
    editor = desk.open()
    set_check(editor)
    assert "3 rounds in a row changed nothing" in editor.turn("Make it")
    assert (times_run(editor), desk.notices(1)[0][0]) == (3, "failed")
    status(check="failed", state="failed")
    model.script(runs("touch done"))
    assert "you refused a step" in editor.turn("Again", "deny")
    assert times_run(editor) == 4


def test_the_notice_says_that_the_check_passed_only_after_its_script_changed(desk, model, home):
    desk.listen(home)
    editor = desk.open()
    set_check(editor)
    model.script(runs("echo true > check.sh"))
    editor.turn("Make it", "allow_once")
    [(kind, _, detail)] = desk.notices(1)
    assert kind == "finished"
    assert all(words in detail for words in ("the check's own script, `check.sh`", "The check passed"))


def test_a_check_that_is_refused_blocked_or_too_slow_has_not_passed(desk, model):
    editor = desk.open()
    assert "was not set" in editor.turn("/until ./other.sh", "deny")
    set_check(editor, "sleep 60")
    desk.configure(terminal={"timeout": 0.1})
    assert "has not passed" in editor.turn("Make it")
    assert "time limit" in str(model.requests[-1])
    desk.configure(command_allowlist=[], projects={str(editor.cwd): {"approvals": {"deny": [CHECK]}}})
    before = times_run(editor)
    assert "not allowed to run" in editor.turn("Again")
    assert times_run(editor) == before


def test_a_loaded_session_keeps_its_check_and_asks_again_before_the_work(desk, model):
    editor = desk.open()
    set_check(editor, "true")
    later = desk.open()
    load(later, editor.session)
    turn = later.prompt("Go")
    asked = later.asked()
    assert not model.requests
    later.pick(asked, "allow_once")
    later.finish(turn)
    assert times_run(editor) == 1


def test_retry_asks_again_about_a_check_that_expired(desk):
    editor = desk.open()
    desk.expire(editor, "/until ./check.sh")
    assert "works until" in editor.turn("/retry", "allow_once")


def test_the_time_limit_lets_a_prompt_and_its_step_end_but_stops_a_model(desk, model):
    editor = desk.open()
    model.script(runs("touch first"), says("All is loaded now."), runs("sleep 0.2; touch made", "touch more"))
    editor.turn("Warm up", "allow_once")
    desk.configure(agent={"max_time": 3})
    turn = editor.prompt("Go on")
    asked = editor.asked()
    time.sleep(3.1)
    editor.pick(asked, "allow_once")
    assert editor.finish(turn) == "max_turn_requests"
    assert [(editor.cwd / name).exists() for name in ("made", "more")] == [True, False]
    assert "`agent.max_time`" in editor.said()
    desk.configure(agent={"max_time": 0.3})
    model.script([chunk(content="Hm"), STALL])
    assert editor.finish(editor.prompt("Think")) == "max_turn_requests"


def test_an_agent_that_repeats_itself_or_passes_the_steps_is_stopped(desk, model):
    editor = desk.open()
    model.script(*[reads("missing")] * 40)
    assert editor.finish(editor.prompt("Look")) == "max_turn_requests"
    assert "repeated itself" in editor.said()
    assert len(model.requests) < 30
    desk.configure(agent={"max_steps": 2})
    assert editor.finish(editor.prompt("Look")) == "max_turn_requests"
    assert "2 steps (`agent.max_steps`)" in editor.said()


def test_a_skill_that_the_person_calls_must_pass_the_check_too(start_editor, configure, model, project):
    configure(model=model.settings, approvals={"mode": "manual"})
    (folder := project / ".agents/skills/mend").mkdir(parents=True)
    (folder / "SKILL.md").write_text("---\ndescription: Mends.\n---\nMend it.")
    set_check(editor := start_editor())
    assert "3 rounds in a row changed nothing" in editor.turn("/mend")


def test_commands_that_only_report_leave_the_result_of_the_work(desk, model):
    editor = desk.open()
    set_check(editor)
    model.script(runs("touch half"))
    editor.turn("Make it", "allow_once")
    for command in ("/changes", "/usage", "/stop", "/changes oops"):
        editor.turn(command)
    editor.close()
    row = json.loads(sayso("status", "--all", "--json", check=True).stdout)
    assert (row["state"], row["check"], row["changed"]) == ("failed", "failed", ["half"])
    assert "has not passed" in row["last_words"]


def test_an_undo_takes_back_that_the_check_passed(desk, model):
    editor = desk.open()
    set_check(editor)
    model.script(runs("touch done"))
    assert "passed" in editor.turn("Make it", "allow_once")
    editor.turn("/undo", "allow_once")
    editor.close()
    assert json.loads(sayso("status", "--all", "--json", check=True).stdout)["check"] is None


def test_an_undo_from_elsewhere_takes_it_back_in_an_open_session(desk, model):
    def row():
        return json.loads(sayso("status", "--json", check=True).stdout)

    editor = desk.open()
    set_check(editor)
    model.script(runs("touch done"))
    editor.turn("Make it", "allow_once")
    eventually(lambda: (row()["state"], row()["check"]) == ("idle", "passed"))
    sayso("undo", row()["session_id"], "--yes", check=True)
    eventually(lambda: row()["check"] is None)
