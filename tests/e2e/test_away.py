"""A person who is away, through the real process and the real ntfy server."""

import json
import os
import time

import pytest

from tests.core.text.test_redaction import KEY, leaked
from tests.support.editor import SHORT_LIMIT, title_of
from tests.support.model import STALL, Status, runs, says
from tests.support.ntfy import NtfyServer, Phone
from tests.support.observe import descendants, eventually, outcomes, records
from tests.support.programs import sayso
from transport_plugins.away_contract import read
from transport_plugins.hosting import child

NOTIFICATIONS = {"transports": ["ntfy"], "min_turn": 0, "replies": True}
# In Sayso and in the plugin, these lift the time limits on `closing`, which a busy machine misses.
PATIENT_SAYSO = """
import sys
from core.processes import supervisor, sweep
sweep.sweep = lambda *what, sweep=sweep.sweep: sweep(*what[:3], grace=60)
supervisor._CLEAN_UP_SECONDS = 60
reap = "name, first, end = sys.argv[1:4]; sweep.sweep(name, range(int(first), int(end)), ())"
supervisor._SWEEP = (sys.executable, "-c", f"import sys; from core.processes import sweep; {reap}")
"""
PATIENT_NTFY = """
import asyncio
from transport_plugins.builtin.ntfy import Ntfy, create
from transport_plugins.hosting import runner
runner._CLOSING_SECONDS = 60

async def once_the_session_has_gone(self, closing=Ntfy.closing):
    while await self._sayso.sessions():
        await asyncio.sleep(0.02)
    await closing(self)

Ntfy.closing = once_the_session_has_gone
"""


@pytest.fixture
def server(tmp_path):
    with NtfyServer(tmp_path) as server:
        yield server


@pytest.fixture
def phone(server):
    return Phone(server.url, "secret-topic")


@pytest.fixture
def leave(configure, model, server):
    """Write the config of someone who is away, with that deadline."""

    def write(timeout=60, **notifications):
        configure(
            model=model.settings,
            approvals={"mode": "manual", "timeout": timeout},
            transports={"ntfy": {"url": server.url, "topic": "secret-topic"}},
            notifications=NOTIFICATIONS | notifications,
        )

    return write


def statuses():
    return [json.loads(line) for line in sayso("status", "--json", check=True).stdout.splitlines()]


def status_when(state):
    return eventually(lambda: next((each for each in statuses() if each["state"] == state), None))


def plugin_processes(editor):
    return descendants(editor.process.pid, child._MAIN)


def wait_for_listener(phone, notice):
    """Ask for a report until one comes. A new listener need not act on what was sent before it connected."""

    def is_answered():
        phone.replies(notice, "/usage")
        time.sleep(0.25)  # or the requests would pile up
        return phone.reads("This session:")

    eventually(is_answered)


def stall(editor, model, phone, leave):
    leave(timeout=1)
    model.script(runs("touch released"), says("Nobody answered."))
    editor.turn("Mark the release")
    leave()
    notice = read(phone, "Stalled: Mark the release")
    eventually(lambda: not phone.reads("Approval needed"))  # the notice can overtake the prompt's expiry
    return notice


def test_a_stalled_job_is_taken_up_and_continued_from_the_phone(
    leave, start_editor, model, phone, project, home
):
    leave()
    editor = start_editor()
    notice = stall(editor, model, phone, leave)
    assert all(words in notice.text for words in ("Nobody answered.", "touch released", "project", "sayso"))
    status = status_when("stalled")
    assert (status["session_id"], status["expired"]) == (editor.session, ["touch released"])
    assert f"sayso send {editor.session} /retry" in sayso("status").stdout

    model.script(says("It is marked."))
    phone.taps(notice, "Ask again")
    asking = read(phone, "Approval needed")
    assert "Task: Mark the release" in asking.text
    assert not (project / "released").exists()
    phone.taps(asking, "Allow once")
    assert read(phone, "It is marked.").text.startswith("Finished")
    assert (project / "released").exists()
    assert records(home)[-1].decided_by == "ntfy"

    status_when("idle")
    phone.taps(notice, "Ask again")
    read(phone, "Nothing from then is left")
    phone.publish("/mode auto")
    read(phone, "only slash command")
    model.script(says("The notes are written."))
    phone.publish("Now write the notes")
    read(phone, "The notes are written.")
    assert "Now write the notes" in str(model.requests[-1]["messages"][-1])
    assert "Now write the notes" in str(editor.updates("user_message_chunk")) + editor.said()
    assert len(model.requests) == 4  # none of Sayso's own posts came back as a message


def test_ask_again_during_the_turn_waits_for_its_end(leave, start_editor, model, phone, project):
    leave(timeout=SHORT_LIMIT)
    editor = start_editor()
    editor.turn("Hello")
    read(phone, "Finished: Hello")  # the transport has started, so it posts the prompt in time
    os.mkfifo(project / "pipe")
    model.script(runs("touch released"), runs("cat pipe"))
    turn = editor.prompt("Mark the release")
    expiry = read(phone, "Expired")
    leave()
    eventually(lambda: status_when("working")["expired"])
    phone.taps(expiry, "Ask again")
    read(phone, "Queued until the running turn ends")
    (project / "pipe").write_text("go on")
    editor.finish(turn)
    phone.taps(read(phone, "Approval needed", "touch released"), "Allow once")
    eventually((project / "released").exists)


def test_a_failure_is_announced_and_without_replies_nothing_is_taken(leave, start_editor, model, phone):
    leave(replies=False, min_turn=600)
    editor = start_editor()
    editor.turn("A short one")
    model.script(Status(402, {"error": {"message": "Out of credit"}}))
    editor.reply_to(editor.prompt("Mend it"))
    notice = read(phone, "Failed: Mend it", "Out of credit")
    assert (notice.buttons, phone.reads("A short one"), phone.reads("To continue")) == ([], None, None)
    phone.publish("Try again")
    turn = editor.prompt("/run touch made")
    phone.taps(read(phone, "Approval needed"), "Deny")  # the listener has passed the text by now
    editor.finish(turn)
    assert "Try again" not in str(model.requests)


def test_a_turn_is_stopped_from_the_phone(leave, start_editor, model, phone):
    leave()
    editor = start_editor()
    model.script(runs("touch started; sleep 60"))
    turn = editor.prompt("Build it")
    phone.taps(read(phone, "Approval needed"), "Allow once")
    phone.taps(read(phone, "Approved via ntfy"), "Stop")
    assert editor.finish(turn) == "cancelled"
    read(phone, "Stopped")


def test_replies_outlive_a_crash_of_the_listener_and_the_window_that_had_it(
    leave, start_editor, model, phone
):
    leave()
    first, second = start_editor(), start_editor()
    model.script(says("One is ready."), says("Two is ready."), says("Two has more."))
    first.turn("One")
    read(phone, "One is ready.")
    second.turn("Two")
    notice = read(phone, "Two is ready.")
    [crashed] = plugin_processes(second)
    crashed.kill()
    crashed.wait()
    eventually(lambda: plugin_processes(second))
    first.close()
    wait_for_listener(phone, notice)
    phone.replies(notice, "More")
    read(phone, "Two has more.")


def test_changes_are_told_apart_and_can_be_read_during_a_later_turn(
    leave, start_editor, model, phone, project
):
    leave()
    (project / "kept").write_text("old\n")
    (project / "gone").write_text("a\nb\n")
    model.script(runs("echo new > kept; echo 1 > made; rm gone"), says("Tidy."), runs("touch more"))
    editor = start_editor()
    editor.turn("Tidy up", "allow_once")
    listed = (
        "1 added, 1 changed, 1 deleted\n- deleted gone (+0 -2)\n- changed kept (+1 -1)\n- added made (+1 -0)"
    )
    notice = read(phone, f"Finished: Tidy up ({project.name})", f"Changes: {listed}")
    editor.prompt("More")
    before = status_when("waiting")
    phone.replies(notice, "/changes")
    assert read(phone, "The latest turn with changes", listed).source["title"] == f"{project.name}: Changes"
    phone.replies(notice, "/usage")
    read(phone, "This session:", "of work")
    assert listed in sayso("send", editor.session, "/changes all", check=True).stdout
    assert statuses() == [before]


def test_a_session_that_was_loaded_takes_a_reply_before_any_turn(leave, start_editor, model, phone, project):
    leave()
    model.script(says("One is ready."), says("It has more."))
    first = start_editor()
    first.turn("One")
    notice = read(phone, "One is ready.")
    first.close()
    second = start_editor()
    second.call("session/load", {"sessionId": first.session, "cwd": str(project), "mcpServers": []})
    wait_for_listener(phone, notice)
    phone.replies(notice, "More")
    assert read(phone, "It has more.").source["title"] == f"{project.name}: Finished"


@pytest.mark.parametrize("ending", ["close", "kill"])
def test_a_window_that_ends_takes_ask_again_back(leave, start_editor, model, phone, home, inject, ending):
    home.plugins_dir.mkdir()
    (home.plugins_dir / "ntfy.py").write_text(PATIENT_NTFY)
    leave()
    editor = start_editor(env=inject(PATIENT_SAYSO))
    assert stall(editor, model, phone, leave).buttons == ["Ask again"]
    editor.close() if ending == "close" else editor.process.kill()
    assert read(phone, "Stalled", "This session has closed").buttons == []
    assert statuses() == []


def test_a_service_that_is_down_delays_no_turn_and_gets_the_notice_later(leave, start_editor, server, phone):
    leave()
    server.__exit__()
    editor = start_editor()
    assert editor.turn("Hello") + editor.turn("Again") == "Done.Done."
    server.__enter__()
    read(phone, "Finished: Hello")


def test_a_run_that_exits_at_once_still_sends_its_notice(leave, phone, project):
    leave()
    assert sayso("chat", "-q", "Hello", cwd=project).stdout == "Done.\n"
    assert phone.reads("Finished: Hello")


def test_a_private_key_streamed_in_tiny_tokens_stays_out_of_the_notice(leave, start_editor, model, phone):
    leave(min_turn=0)
    model.script(says(*f"Here it is:\n{KEY}"))
    start_editor().turn("Show the key")
    assert "[redacted]" in read(phone, "Finished: Show the key").text
    assert not leaked(str(phone.messages()))


def test_only_a_transport_that_gets_notices_is_told_the_task(leave, start_editor, model, phone):
    leave(transports=[])
    model.script(runs("touch made"))
    start_editor().prompt("A private plan")
    assert "Agent: sayso" in read(phone, "Approval needed").text
    assert "private" not in str(phone.messages())


@pytest.mark.parametrize(("verb", "words"), [("stop", ()), ("send", ("/stop",))])
def test_send_waits_behind_the_editors_turn_and_stop_cancels(
    configure, start_editor, model, home, verb, words
):
    configure(model=model.settings, approvals={"mode": "manual"})
    editor = start_editor()
    model.script(runs("touch first"), says("First is done."), runs("touch second"))
    turn = editor.prompt("The first thing")
    asked = editor.asked()
    assert status_when("waiting")["task"] == "The first thing"
    assert sayso("send", editor.session[:12], "The", "second", "thing", check=True).stdout.startswith(
        "Queued"
    )
    assert len(model.requests) == 1
    editor.pick(asked, "allow_once")
    assert editor.finish(turn) == "end_turn"
    assert title_of(editor.asked()).startswith("touch second")
    assert sayso(verb, editor.session, *words, check=True).stdout == "The turn was stopped.\n"
    status_when("idle")
    assert outcomes(home) == [("approved", True), ("cancelled", False)]


def test_the_commands_explain_what_they_refuse(configure, start_editor, model):
    assert sayso("status", check=True).stdout == "No session is open.\n"
    configure(model=model.settings)
    session = start_editor().session
    status_when("idle")
    for words, cause in [
        (("send", "nobody", "hello"), "No live session has"),
        (("stop", ""), "No live session has"),
        (("send", session, " "), "empty"),
        (("send", session, "/run touch made"), "only slash command"),
        (("send", session, "/retry"), "Nothing is left"),
    ]:
        done = sayso(*words)
        assert (done.returncode, cause in done.stderr, "Traceback" in done.stderr) == (1, True, False), done
    assert not model.requests


def test_an_agents_process_can_neither_send_nor_stop(configure, start_editor, model, project):
    configure(model=model.settings, approvals={"mode": "manual"})
    editor = start_editor()
    (project / "try.sh").write_text(f"sayso send {editor.session} more; sayso stop {editor.session}")
    model.script(runs("sh try.sh"))
    editor.turn("Try it", "allow_once")
    assert model.tool_results()[-1].count("An agent started this process") == 2


def test_a_machine_that_cannot_be_kept_awake_says_so_once(configure, start_editor, model, monkeypatch):
    monkeypatch.delenv("WAKEPY_FAKE_SUCCESS")
    monkeypatch.setenv("WAKEPY_FORCE_FAILURE", "1")
    configure(model=model.settings, agent={"keep_awake": True})
    editor = start_editor()
    model.script([STALL])
    turn = editor.prompt("Hello")
    editor.wait_for_text("cannot keep this machine awake")
    eventually(lambda: not model.replies)  # or the next turn would get the stall
    editor.cancel()
    editor.finish(turn)
    model.script(runs("sleep 2"))
    said = editor.said()
    editor.forget()
    assert (said + editor.turn("Again")).count("cannot keep this machine awake") == 1
    assert "cannot keep this machine awake" in sayso("doctor").stdout


def test_the_machine_is_kept_awake_for_as_long_as_the_turn_lasts(configure, start_editor, model):
    def holders():
        return descendants(editor.process.pid, "core.away.awake")

    configure(model=model.settings, agent={"keep_awake": True})
    editor = start_editor()
    model.script([STALL])
    turn = editor.prompt("Hello")
    eventually(holders)
    editor.cancel()
    editor.finish(turn)
    eventually(lambda: not holders())
    assert "awake" not in editor.said()
