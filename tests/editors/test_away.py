"""A job that stalls, is taken up from a phone, and is then looked at in the real editor."""

from pathlib import Path

import pytest

from tests.editors.scenes import PATIENCE, Stage
from tests.editors.vscode import open_vscode
from tests.editors.zed import open_zed
from tests.support.model import runs, says
from tests.support.ntfy import NtfyServer, Phone
from tests.support.observe import eventually
from tests.support.peers import MockModel, Text, require_peer

pytestmark = [pytest.mark.on_request, pytest.mark.timeout(1200)]


@pytest.fixture
def away(model, home, project, configure, tmp_path):
    """Makes the stage for an editor. The ntfy server is in the model's network."""
    with NtfyServer(tmp_path) as server:

        def stage_for(editor):
            stage = Stage(editor, model, home, project, configure)
            stage.settings["transports"] = {"ntfy": {"url": server.url, "topic": "secret-topic"}}
            stage.settings["notifications"] = {"transports": ["ntfy"], "min_turn": 0, "replies": True}
            stage.phone = Phone(server.url, "secret-topic")
            return stage

        yield stage_for


def on_phone(stage, words):
    return eventually(lambda: stage.phone.reads(words), PATIENCE)


def stall_and_approve(stage, task):
    stage.set_timeout(5)
    stage.editor.send(task)
    notice = on_phone(stage, "Stalled: Mark the release")
    stage.photograph("stalled")
    stage.set_timeout(300)
    stage.phone.taps(notice, "Ask again")
    asking = on_phone(stage, "Approval needed")
    stage.photograph("asking")
    assert not stage.has("released")
    stage.phone.taps(asking, "Allow once")
    notice = on_phone(stage, "Finished")
    assert stage.has("released")
    return notice


def away_from_the_desk(stage):
    stage.model.script(runs("touch released"), says("Nobody answered."), says("The release is marked."))
    notice = stall_and_approve(stage, "Mark the release")
    stage.model.script(runs("touch notes"), says("The notes are written."))
    stage.phone.replies(notice, "Now write the notes")
    stage.phone.taps(on_phone(stage, "Approval needed"), "Allow once")
    on_phone(stage, "The notes are written.")
    assert stage.has("notes")


def back_at_the_desk(stage):
    stage.photograph("returned")
    stage.ask_for("Thanks", says("You are welcome."))
    stage.editor.wait_for_reply("You are welcome")


def test_in_zed(away, project, tmp_path):
    with open_zed(project, tmp_path) as editor:
        stage = away(editor)
        stage.play(away_from_the_desk)
        editor.screen.wait_for("Now write the notes", "The notes are written")
        editor.wait_for_no_prompt()
        stage.play(back_at_the_desk)


def test_in_vscode(away, project, tmp_path):
    with open_vscode(project, tmp_path) as editor:
        stage = away(editor)
        stage.play(away_from_the_desk)
        editor.wait_for_no_prompt()
        editor.press("F1")  # a notification would cover the chat's input
        editor.page.keyboard.insert_text("Notifications: Clear All Notifications")
        editor.choose("Clear All Notifications")
        stage.play(back_at_the_desk)
        editor.page.locator(".interactive-session").filter(has_text="The notes are written").wait_for()


def test_in_zed_with_claude(away, project, tmp_path):
    with MockModel() as mock:
        claude = require_peer("claude").lay_out(Path.home(), mock.url, asking=False)
        release = claude.call("shell", command="touch released")
        first = mock.script(release, Text(prefix="Nobody answered"), release, Text(prefix="It is marked"))
        second = mock.script(Text(prefix="The notes are written"))

        def away_from_the_desk(stage):
            notice = stall_and_approve(stage, f"Mark the release {first.marker}")
            assert "Agent: claude" in notice.text
            stage.phone.replies(notice, f"Now write the notes {second.marker}")
            on_phone(stage, "The notes are written")
            stage.editor.screen.wait_for("Now write the notes", "The notes are written")
            stage.editor.wait_for_no_prompt()

        # Its request for a suggestion would use up a step of the script.
        env = claude.env | {"CLAUDE_CODE_ENABLE_PROMPT_SUGGESTION": "false"}
        with open_zed(project, tmp_path, "--agent", "claude", agent_env=env) as editor:
            editor.name = "zed-claude"
            away(editor).play(away_from_the_desk)
