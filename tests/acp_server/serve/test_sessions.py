"""Sessions in the real process: none is lost, and each is the same wherever it is loaded."""

import sqlite3
import threading
from contextlib import closing

import psutil
import pytest

from core.store.sessions import Header, Sessions
from core.store.state import State
from tests.support.agent import MANUAL, edits, load, reads, set_mode, turn_error, writes
from tests.support.editor import title_of
from tests.support.model import STALL, Status, chunk, runs, says
from tests.support.observe import eventually
from tests.support.programs import sayso


@pytest.fixture
def editor(configure, model, start_editor):
    configure(model=model.settings | {"alternatives": ["bigger"]}, approvals=MANUAL)
    return start_editor()


def story(updates):
    """Each message and card in a line."""
    return [
        f"{u['status']}: {u['title']}" if "title" in u else u["content"]["text"].strip()
        for u in updates
        if u["sessionUpdate"] not in ("usage_update", "available_commands_update")
    ]


def remembered(model):
    return [message["content"] for message in model.requests[-1]["messages"][1:]]


def saved_text(home):
    with closing(sqlite3.connect(home.database)) as database:
        return str(database.execute("SELECT entries FROM session_batches").fetchall())


def listed(editor, **params):
    return editor.call("session/list", params)["sessions"]


def about(editor):
    return {"sessionId": editor.session, "cwd": str(editor.cwd), "mcpServers": []}


def test_zed_is_told_the_commands_again_in_case_it_dropped_the_first_list(configure, model, start_editor):
    configure(model=model.settings)
    editor = start_editor(name="zed")
    first, second = (editor.wait_for_text("available_commands_update")["params"] for _ in range(2))
    assert first == second
    assert "retry" in [command["name"] for command in second["update"]["availableCommands"]]


def test_a_fresh_process_replays_everything_and_goes_on(editor, start_editor, model):
    reasoning = {"reasoning_content": "Hm.", "reasoning_details": [{"data": "x"}]}
    call = runs("echo one")
    call[0]["choices"][0]["delta"]["tool_calls"][0]["extra_content"] = {"google": {"thought_signature": "s"}}
    model.script([chunk(**reasoning), *call], says("It said ", "one."), Status(400, "No"))
    editor.turn("first")
    turn_error(editor, "second")
    editor.turn("/run touch x", "deny")
    editor.close()
    later = start_editor()
    assert story(load(later, editor.session)) == [
        *("first", "Hm.", "completed: echo one", "It said one."),
        *("second", "**Error:** The model server answered 400: No."),
        *("/run touch x", "failed: Denied via editor: touch x"),
    ]
    assert later.turn("third") == "Done."
    before, after = (request["messages"] for request in model.requests[-2:])
    assert after[: len(before)] == before
    assert after[2].items() >= reasoning.items()
    assert after[2]["tool_calls"][0]["extra_content"] == {"google": {"thought_signature": "s"}}
    assert story(load(later, editor.session, "session/resume")) == []


def test_after_a_kill_the_answer_so_far_is_there(editor, start_editor, model, home):
    model.script([chunk(content="Half an "), chunk(content="answer"), STALL])
    editor.prompt("go")
    eventually(lambda: "answer" in saved_text(home))
    editor.process.kill()
    later = start_editor()
    request, answer = story(load(later, editor.session))
    assert (request, answer[:32]) == ("go", "Half an answer\n\n**Interrupted:**")
    later.turn("go on")
    assert remembered(model) == ["go", "Half an answer", "go on"]


def test_after_a_kill_an_undo_from_a_shell_follows_the_interruption(editor, start_editor, model):
    model.script(writes("a", "x"), runs("touch b"))
    set_mode(editor, "accept_edits")
    editor.prompt("go")
    editor.asked()
    editor.process.kill()
    editor.process.wait()
    sayso("undo", editor.session, "--yes", check=True)
    told = "".join(story(load(start_editor(), editor.session)))
    assert told.index("**Interrupted:**") < told.index("`/undo` was carried out")


def test_after_a_kill_an_open_prompt_did_not_run_and_a_running_command_may_have(
    editor, start_editor, model, project
):
    model.script(runs("touch a"), runs("touch b; sleep 60", "touch c"))
    editor.prompt("go")
    editor.asked()
    editor.process.kill()
    second = start_editor()
    assert "failed: Not run: touch a" in story(load(second, editor.session))
    second.prompt("again")
    second.pick(second.asked(), "allow_once")
    eventually((project / "b").exists)
    second.process.kill()
    third = start_editor()
    cards = [line for line in story(load(third, editor.session)) if line.startswith("failed")]
    assert cards == ["failed: Not run: touch a", "failed: Interrupted: touch b; sleep 60"]
    third.turn("well?")
    assert ["did not run" in result for result in model.tool_results()] == [True, False, True]
    assert [file.name for file in project.iterdir()] == ["b"]


def test_what_expired_can_be_retried_after_a_load(editor, start_editor, configure, project):
    configure(approvals={"timeout": 0.1})
    editor.turn("/run touch late")
    configure(approvals=MANUAL)
    later = start_editor()
    load(later, editor.session)
    later.turn("/retry", "allow_once")
    assert (project / "late").exists()


def test_the_folder_is_the_sessions_own_wherever_it_is_loaded(editor, start_editor, model, tmp_path):
    own, elsewhere = tmp_path / "own", tmp_path / "elsewhere"
    for folder in (own, elsewhere):
        folder.mkdir()
        (folder / "AGENTS.md").write_text(f"Rules of {folder.name}")
    editor.session = editor.new_session(cwd=str(own))
    set_mode(editor, "accept_edits")
    later = start_editor(cwd=elsewhere)
    load(later, editor.session)
    model.script(runs("pwd"), reads("AGENTS.md"), writes("made", ""), writes(elsewhere / "not-made", ""))
    assert f"works in `{own}`" in later.turn("go", "deny")
    assert model.tool_results()[:3] == [str(own), "Rules of own", "Created made."]
    assert "Rules of own" in model.requests[0]["messages"][0]["content"]


def test_two_processes_take_turns_and_each_knows_what_the_other_did(editor, start_editor, model):
    editor.turn("one")
    other = start_editor()
    load(other, editor.session)
    model.script(runs("touch a"))
    turn = editor.prompt("two")
    asked = editor.asked()
    assert "another Sayso process" in turn_error(other, "too soon")
    assert "another Sayso process" in other.error_of("session/delete", about(editor))["message"]
    editor.pick(asked, "deny")
    editor.finish(turn)
    load(other, editor.session)
    other.turn("three")
    assert "another window" in editor.turn("four")
    said = [m["content"] for m in model.requests[-1]["messages"] if m["role"] == "user"]
    assert said == ["one", "two", "three", "four"]
    other.call("session/delete", about(editor))
    assert "deleted" in turn_error(editor, "five")


async def test_the_list_is_paged_newest_first_with_titles(editor, start_editor, home, project):
    with State(home) as state:
        for n in range(120):
            await Sessions(state).save(Header(f"s{n:03}", "/old", f"Old {n}", n // 7), {}, create=True)
    editor.turn("/help")
    editor.turn("Fix  the\nbug, with TOKEN=a1B2c3D4e5F6g7H8i9 " + "x" * 100)
    editor.turn("and more")
    unused = editor.new_session()
    assert listed(editor)[0]["sessionId"] == unused
    later = start_editor(handshake=False)
    later.initialize()
    [own] = listed(later, cwd=f"{project}/")
    assert own["title"].startswith("Fix the bug, with TOKEN=[redacted] xx")
    assert own["title"] == editor.updates("session_info_update")[-1]["title"]
    pages = [later.call("session/list", {})]
    while cursor := pages[-1].get("nextCursor"):
        pages.append(later.call("session/list", {"cursor": cursor}))
    ids = [session["sessionId"] for page in pages for session in page["sessions"]]
    assert (len(pages), ids) == (3, [editor.session, *(f"s{n:03}" for n in reversed(range(120)))])
    assert later.error_of("session/list", {"cursor": "nonsense"})["code"] == -32602


def test_close_cancels_and_keeps_while_delete_forgets(editor, home, project):
    turn = editor.prompt("/run touch made")
    editor.asked()
    editor.call("session/close", about(editor))
    assert editor.finish(turn) == "cancelled"
    assert editor.reply_to(editor.prompt("hello"))["error"]["code"] == -32002
    assert story(load(editor, editor.session))[:2] == ["/run touch made", "failed: Cancelled: touch made"]
    for _ in range(2):
        editor.call("session/delete", about(editor))
    assert (listed(editor), saved_text(home)) == ([], "[]")
    for method in ("session/load", "session/resume"):
        assert editor.error_of(method, about(editor))["code"] == -32002
    assert editor.error_of("session/load", about(editor) | {"sessionId": "../x"})["code"] == -32002


def test_options_hold_for_one_session_and_are_saved(editor, start_editor, model):
    picks = {"mode": "accept_edits", "model": "bigger", "approval_timeout": "3600", "reasoning_effort": "low"}
    for option, value in picks.items():
        editor.call("session/set_config_option", about(editor) | {"configId": option, "value": value})
    assert editor.updates("current_mode_update")[0]["currentModeId"] == "accept_edits"
    for option, value in [("approval_timeout", "0"), ("mode", "yolo"), ("colour", "red")]:
        wrong = about(editor) | {"configId": option, "value": value}
        assert editor.error_of("session/set_config_option", wrong)["code"] == -32602
    later = start_editor()
    later.turn("hello")
    load(later, editor.session)
    assert {option["id"]: option["currentValue"] for option in later.loaded["configOptions"]} == picks
    model.script(runs("touch a"))
    later.prompt("go")
    assert title_of(later.asked()).endswith("(expires in 1 hour)")
    assert [request["model"] for request in model.requests] == ["scripted", "bigger"]


def test_a_session_that_opens_while_another_process_writes_is_listed(editor, home):
    with closing(sqlite3.connect(home.database, check_same_thread=False)) as other:
        other.execute("BEGIN IMMEDIATE")
        (unlocking := threading.Timer(0.2, other.rollback)).start()
        session = editor.new_session()
        found = listed(editor)
        unlocking.join()
    assert session in [info["sessionId"] for info in found]


def test_a_locked_store_is_named_and_the_turn_is_saved_later(editor, home):
    with closing(sqlite3.connect(home.database)) as other:
        other.execute("BEGIN IMMEDIATE")
        said = editor.turn("keep this")
    assert "Done." in said
    assert f"not being saved. Another program keeps {home.database} locked" in said
    eventually(lambda: "keep this" in saved_text(home))


@pytest.mark.skipif(not hasattr(psutil, "RLIMIT_FSIZE"), reason="it sets a limit of another process")
def test_when_no_file_can_grow_nothing_is_lost(editor, start_editor, model, project):
    for name in ("plain", "linked"):
        (project / name).write_text(precious := "start\n" + "line\n" * 199_998)
    (project / "twin").hardlink_to(project / "linked")
    set_mode(editor, "accept_edits")
    sayso = psutil.Process(editor.process.pid)
    limits = sayso.rlimit(psutil.RLIMIT_FSIZE)
    sayso.rlimit(psutil.RLIMIT_FSIZE, (1_000_000, limits[1]))
    model.script(*(edits(name, "start", "a longer start") for name in ("plain", "linked")))
    model.script(says("long text " * 110_000 + "Done."))
    assert "not being saved" in editor.turn("keep this")
    assert "disk I/O error" in editor.error_of("session/close", about(editor))["message"]
    assert ["left as it is" in result for result in model.tool_results()] == [True, True]
    assert [file.read_text() == precious for file in project.iterdir()] == [True] * 3
    assert listed(start_editor(), cwd=str(project))
    sayso.rlimit(psutil.RLIMIT_FSIZE, limits)
    editor.call("session/close", about(editor))
    assert any(line.endswith("long text Done.") for line in story(load(editor, editor.session)))


def test_a_damaged_session_is_named(editor, home):
    editor.turn("hello")
    with closing(sqlite3.connect(home.database)) as database, database:
        database.execute("UPDATE session_batches SET entries = x'5b7b'")
    assert "is damaged" in editor.error_of("session/load", about(editor))["message"]


def test_a_load_shows_what_a_cancelled_command_had_printed(start_editor):
    editor = start_editor("--yolo")
    turn = editor.prompt("/run echo $((6 * 7))nd; sleep 60")
    editor.wait_for(lambda frame: "42nd" in str(frame))
    editor.cancel()
    assert editor.finish(turn) == "cancelled"
    assert "42nd" in str(load(start_editor(), editor.session))
