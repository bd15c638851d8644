"""What a session does whichever agent works in it. Each scenario runs against both drivers."""

import json

from core.session.summary import Summary
from core.store.sessions import Sessions
from core.store.state import State
from tests.support.agent import load, set_mode, writes
from tests.support.editor import title_of
from tests.support.jobs import status_when
from tests.support.model import STALL, chunk, runs, says
from tests.support.observe import eventually, outcomes
from tests.support.programs import sayso


def status(state):
    def find():
        rows = map(json.loads, sayso("status", "--json", check=True).stdout.splitlines())
        return next((row for row in rows if row["state"] == state and row["task"]), None)

    return eventually(find)


def heard(model):
    """What the model was told last."""
    return str(model.requests[-1]["messages"][-1]["content"])


def test_messages_take_their_turns_in_order_and_a_command_waits_too(desk, model):
    editor = desk.open()
    model.script(runs("touch first"), says("One."), says("Two."), says("Three."))
    first = editor.prompt("First")
    asked = editor.asked()
    second, helped = editor.prompt("Second"), editor.prompt("/help")
    status_when(editor.session, "waiting")
    assert sayso("send", editor.session, "Third", check=True).stdout.startswith("Queued")
    assert len(model.requests) == 1
    editor.pick(asked, "allow_once")
    assert [editor.finish(turn) for turn in (first, second, helped)] == ["end_turn"] * 3
    editor.wait_for_text("Three.")
    said = editor.said()
    assert said.index("One.") < said.index("Two.") < said.index("`/undo`") < said.index("Three.")
    assert [update["content"]["text"] for update in editor.updates("user_message_chunk")] == ["Third"]


def test_a_stop_gives_the_queued_message_back_to_its_sender(desk, model, home, project):
    desk.listen(home)
    editor = desk.open()
    model.script(runs("touch first"))
    turn = editor.prompt("First")
    asked = editor.asked()
    status_when(editor.session, "waiting")
    sayso("send", editor.session, "And then the notes", check=True)
    assert sayso("stop", editor.session, check=True).stdout == "The turn was stopped.\n"
    editor.pick(asked, "allow_once")
    assert editor.finish(turn) == "cancelled"
    [(kind, title, detail)] = desk.notices(1)
    assert (kind, title) == ("failed", f"Not started: And then the notes ({editor.cwd.name})")
    assert "the session was stopped" in detail
    assert status("idle")["returned"] == ["And then the notes"]
    assert "And then the notes" in sayso("status").stdout
    assert "And then the notes" in editor.said()
    assert sayso("stop", editor.session, check=True).stdout == "No turn was running.\n"
    assert (outcomes(home), len(model.requests)) == ([("cancelled", False)], 1)
    assert not (project / "first").exists()


def test_the_editors_stop_leaves_a_message_from_elsewhere_its_turn(desk, model):
    editor = desk.open()
    model.script(runs("touch first"), says("The notes are written."))
    turn = editor.prompt("First")
    editor.asked()
    queued = editor.prompt("Withdrawn")
    status_when(editor.session, "waiting")
    sayso("send", editor.session, "The notes", check=True)
    editor.cancel()
    assert (editor.finish(turn), editor.finish(queued)) == ("cancelled", "cancelled")
    editor.wait_for_text("The notes are written.")
    assert "Withdrawn" not in str(model.requests)


def test_a_closed_editor_fails_the_turn_and_a_load_shows_what_got_none(desk, model, home):
    desk.listen(home)
    editor = desk.open()
    model.script([chunk(content="Working"), STALL])
    editor.prompt("A long job")
    editor.wait_for_text("Working")
    status_when(editor.session, "working")
    sayso("send", editor.session, "And then the notes", check=True)
    assert editor.close() == 0
    notices = {title: (kind, detail) for kind, title, detail in desk.notices(2)}
    assert notices.keys() == {
        f"Failed: A long job ({editor.cwd.name})",
        f"Not started: And then the notes ({editor.cwd.name})",
    }
    assert all(kind == "failed" and "was closed" in detail for kind, detail in notices.values())
    again = desk.open()
    load(again, editor.session)
    assert status("failed")["returned"] == ["And then the notes"]
    assert "And then the notes" in again.turn("/approvals")


def test_a_message_that_waited_when_sayso_was_killed_is_given_back(desk, model, home):
    def is_saved():
        with State(home) as state:
            sessions = Sessions(state)
            header = sessions.find(editor.session)
            return header and any(each.queued for each in sessions.entries(header.id, "summary", Summary))

    editor = desk.open()
    model.script([chunk(content="Working"), STALL])
    editor.prompt("A long job")
    editor.wait_for_text("Working")
    status("working")
    sayso("send", editor.session, "And then the notes", check=True)
    eventually(is_saved)
    editor.process.kill()
    editor.process.wait()
    closed = json.loads(sayso("status", "--all", "--json", check=True).stdout)
    assert (closed["state"], closed["returned"]) == ("interrupted", ["And then the notes"])
    if not desk.is_wrapped:  # that agent was killed too, at a moment that is not known
        load(again := desk.open(), editor.session)
        assert "Sayso stopped before its turn" in again.turn("/approvals")


def test_a_load_brings_back_the_mode_the_task_and_what_expired(desk, model, project):
    desk.configure(agent={"default_mode": "accept_edits"})
    editor = desk.open()
    model.script(writes("notes.txt", "a\n"), says("Written."))
    editor.turn("Write the notes")
    desk.expire(editor, "Mark the release", writes("more.txt", "b\n"), runs("touch marked"), says("Left."))
    set_mode(editor, "plan")
    editor.close()

    desk.configure(agent={"default_mode": "accept_edits"})
    again = desk.open()
    load(again, editor.session)
    assert again.loaded["modes"]["currentModeId"] == "plan"
    row = status("stalled")
    assert (row["task"], row["last_words"]) == ("Mark the release", "Left.")
    assert (row["expired"], row["changed"]) == (["touch marked"], ["more.txt"])
    set_mode(again, "default")
    model.script(*[runs("touch marked")] * desk.is_wrapped)
    again.turn("/retry", "allow_once")
    assert (project / "marked").exists()


def test_retry_repeats_steps_in_order_and_what_it_ran_is_no_change(desk, model, project):
    editor = desk.open()
    desk.expire(editor, "Go", runs("touch a"), runs("touch b"), runs("ls"), says("Two are left."))
    model.script(*[runs("touch a", "touch b")] * desk.is_wrapped, says("Both are done."))
    turn = editor.prompt("/retry")
    for command in ("touch a", "touch b"):
        asked = editor.asked()
        assert title_of(asked).startswith(command)
        editor.pick(asked, "allow_once")
    editor.finish(turn)
    assert sorted(file.name for file in project.iterdir()) == ["a", "b"]
    assert "nothing to retry" in editor.turn("/retry")


def test_retry_after_a_change_repeats_nothing_and_has_the_agent_ask_afresh(desk, model, project):
    editor = desk.open()
    desk.expire(editor, "Go", runs("touch stale"), says("It is left."))
    model.script(runs("touch other"), says("I went on."), runs("touch fresh"))
    editor.turn("Go on", "allow_once")
    turn = editor.prompt("/retry")
    asked = editor.asked()
    assert title_of(asked).startswith("touch fresh")
    assert all(words in heard(model) for words in ("The user is back", "touch stale"))
    editor.pick(asked, "allow_once")
    editor.finish(turn)
    assert sorted(file.name for file in project.iterdir()) == ["fresh", "other"]
    assert "nothing to retry" in editor.turn("/retry")


def test_refusals_during_a_retry_do_not_trip_the_breaker(desk, model):
    editor = desk.open()
    desk.expire(editor, "Go", runs("touch a", "touch b", "touch c"))
    model.replies.clear()
    assert "**Stopped:**" not in editor.turn("/retry", "deny", "deny", "deny")
    model.script(runs("touch d"), says("Very well."))
    assert "Very well." in editor.turn("Go on", "deny")


def test_changes_during_a_turn_leaves_undo_to_that_turn_alone(desk, model, project):
    editor = desk.open()
    set_mode(editor, "accept_edits")
    model.script(writes("first.txt", "1\n"), says("One."))
    editor.turn("First")
    (project / "mine.txt").write_text("by the person\n")
    model.script(writes("second.txt", "2\n"), runs("touch third.txt"), says("Two."))
    turn = editor.prompt("Second")
    asked = editor.asked()
    changes = editor.prompt("/changes")
    editor.pick(asked, "allow_once")
    assert (editor.finish(turn), editor.finish(changes)) == ("end_turn", "end_turn")
    editor.turn("/undo", "allow_once")
    assert sorted(file.name for file in project.iterdir()) == ["first.txt", "mine.txt"]


def test_the_notice_of_a_turn_that_the_breaker_ended_does_not_call_it_finished(desk, model, home):
    desk.listen(home, breaker=1, min_turn=0)
    editor = desk.open()
    model.script(runs("touch first"))
    editor.turn("First", "deny")
    [(_, title, detail)] = desk.notices(1)
    assert title.startswith("Stopped: First")
    assert "approvals.denial_breaker_threshold" in detail


def test_an_undo_that_expires_names_the_command_that_asks_again(desk, model):
    editor = desk.open()
    model.script(runs("touch first"))
    editor.turn("First", "allow_once")
    desk.configure(timeout=0.2)
    assert "Send `/undo` to be asked again." in editor.turn("/undo")


def test_a_command_that_names_nothing_it_can_act_on_says_so(desk):
    editor = desk.open()
    assert "Nothing was allowed" in editor.turn("/allow ,")
    assert ("ask it to stop one" if desk.is_wrapped else "no job 9") in editor.turn("/jobs stop 9")
