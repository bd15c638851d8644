"""Sayso's extension in the real VS Code."""

import json
import re
from contextlib import closing

import pytest

from tests.editors.scenes import EVERYWHERE, PATIENCE, Stage
from tests.editors.vscode import open_vscode
from tests.support.model import asks, calls, chunk, runs, says
from tests.support.observe import eventually
from tests.support.programs import sayso
from tests.support.puppet import Puppet, shell

# If VS Code took these from the workspace, no scene would get its prompt.
WORKSPACE_SETTINGS = {"sayso.command": "true", "sayso.args": ["acp", "--yolo"]}
TYPED_FORM = {
    "type": "object",
    "properties": {
        "region": {"type": "string", "oneOf": [{"const": "eu", "title": "Europe"}]},
        "notify": {"type": "boolean"},
        "copies": {"type": "integer", "minimum": 1},
    },
}

pytestmark = pytest.mark.timeout(600)


def stray_keys_approve_nothing(stage):
    editor = stage.editor
    unclosed_markup = [chunk(content="Here:\n\n<!--")]
    stage.ask_for("Name it", unclosed_markup + runs("touch $(whoami)"), says("As you wish."))
    editor.wait_for_prompt("touch $(whoami)")
    editor.row("touch $(whoami)").wait_for()
    for keys in (["Enter"], [*"allow", "Enter"], ["ArrowUp", "ArrowUp", "Enter"]):
        editor.pause()
        editor.press(*keys, "Escape")
        editor.picker.wait_for(state="hidden")
        editor.status.click()
        editor.row("touch $(whoami)").wait_for()  # so the extension has seen every key
    editor.choose("Deny, and say why")
    editor.picker.get_by_text("why not?").wait_for()
    editor.page.keyboard.insert_text("Call it shop")
    editor.pause()
    editor.press("Enter")
    editor.wait_for_reply("As you wish")
    assert stage.outcome() == ("denied", "editor")
    assert "Call it shop" in stage.model.tool_results()[-1]


def an_open_picker_expires(stage):
    stage.set_timeout(8)
    stage.ask_for("/run touch late")
    stage.editor.picker.get_by_text("expires in 0:0").wait_for()
    stage.editor.wait_for_no_prompt()
    assert stage.outcome()[0] == "expired"


def uncover_a_diff(stage):
    editor = stage.editor
    stage.ask_for(
        "Add a menu", calls(("write_file", {"path": "menu.txt", "content": "soup\n"})), says("No menu.")
    )
    editor.wait_for_diff("soup")
    editor.press("Enter")
    editor.picker.wait_for(state="hidden")
    stage.photograph("uncovered")
    editor.page.locator(".part.editor").get_by_label("Answer the Waiting Prompt").click()
    editor.choose("Deny")
    editor.wait_for_reply("No menu")
    editor.page.locator(".part.editor .monaco-diff-editor").wait_for(state="hidden")
    assert not stage.has("menu.txt")


def fill_in_a_form(stage):
    editor = stage.editor
    questions = (
        {"question": "Which port?", "choices": ["80", "443"]},
        {"question": "Which extras?", "choices": ["Cache", "Search", "Mail"], "multi_select": True},
        {"question": "Anything else?"},
    )
    stage.ask_for("Plan the server", asks(*questions), says("All noted."))
    editor.wait_for_prompt("Which port?")
    editor.pause()
    editor.press("Enter", "4", "4")
    editor.row(re.compile("^44$")).wait_for()
    editor.pause()
    editor.press("Enter")
    editor.choose("Cache")
    editor.choose("Mail")
    editor.picker.get_by_role("button", name="OK").click()
    editor.picker.get_by_text("question 3 of 3").wait_for()
    editor.choose("Skip")
    editor.wait_for_reply("All noted")
    assert stage.latest().answers == ("44", ("Cache", "Mail"), "")


def stop_the_first_turn_of_a_new_chat(stage):
    editor = stage.editor
    editor.page.locator(".part.auxiliarybar").get_by_label(re.compile("^New Chat")).first.click()
    editor.reply.wait_for(state="hidden")
    stage.ask_for("Begin afresh", runs("touch fresh"))
    editor.wait_for_prompt("touch fresh")
    editor.clear_input()
    editor.input.get_by_label(re.compile("^Cancel")).click()
    editor.wait_for_no_prompt()
    assert stage.outcome()[0] == "cancelled"
    stage.ask_for("Go on", says("Going on."))
    editor.wait_for_reply("Going on")
    assert told_by_the_person(stage.model) == ["Begin afresh", "Go on"]


def told_by_the_person(model):
    return [
        message["content"].strip() for message in model.requests[-1]["messages"] if message["role"] == "user"
    ]


def choose_a_mode(stage):
    stage.editor.send("/mode")
    stage.editor.row("Auto").wait_for()
    stage.editor.choose("Plan")
    stage.editor.wait_for_reply("The mode is now Plan")
    stage.ask_for("/run touch planned")
    stage.editor.wait_for_reply("Blocked")


def a_turn_from_elsewhere(stage):
    editor = stage.editor
    stage.model.script(runs("touch afar"), says("Made from afar."))
    session_id = json.loads(sayso("status", "--json", check=True).stdout.splitlines()[0])["session_id"]
    sayso("send", session_id, "Make it from afar", check=True)
    editor.row("touch afar").wait_for()
    editor.choose("Allow once")
    editor.page.locator(".statusbar").get_by_text("Sayso got a message").click()
    editor.page.locator(".part.panel .view-lines").filter(has_text=re.compile(r"Made\sfrom\safar")).wait_for()
    stage.ask_for("I am back", says("Welcome back."))
    for text in ("Make it from afar", "Made from afar.", "Welcome back."):
        editor.wait_for_reply(text)
    assert stage.has("afar")


def the_next_picker_does_not_take_the_place_of_one_that_expired(stage):
    editor = stage.editor
    stage.set_timeout(6)
    stage.ask_for("Make two", runs("touch one", "touch two"), says("Neither."))
    editor.row("touch one").wait_for()
    place = editor.row("Allow once").bounding_box()
    stage.set_timeout(300)
    eventually(lambda: stage.latest().title == "touch two", PATIENCE)
    editor.page.wait_for_timeout(1000)  # a picker that did not hold back would be open by now
    editor.pause()
    editor.page.mouse.click(place["x"] + 50, place["y"] + 5)
    editor.row("touch two").wait_for()
    editor.choose("Deny")
    editor.wait_for_reply("Neither")
    assert not stage.has("two")


def sayso_dies_while_asking(stage):
    editor = stage.editor
    stage.ask_for("/run touch orphan")
    editor.wait_for_prompt("touch orphan")
    stage.kill_sayso()
    editor.wait_for_reply("Sayso stopped (SIGKILL)")
    editor.wait_for_no_prompt()
    stage.ask_for("Are you back?", says("Back again."))
    editor.wait_for_reply("Back again")
    assert not stage.has("orphan")
    assert told_by_the_person(stage.model)[0] == "Begin afresh"


def send_until(editor, text):
    """VS Code gives no sign of having read a changed settings file."""

    def answered():
        editor.send("/help")
        editor.wait_until_idle()
        return editor.reply.filter(has_text=text).count()

    eventually(answered, PATIENCE)


def sayso_is_missing_or_exits(stage):
    editor = stage.editor
    installed = json.loads(editor.settings.read_text())
    editor.settings.write_text(json.dumps({"sayso.command": "no-such-sayso"}))
    send_until(editor, "could not start as no-such-sayso")
    editor.wait_for_reply("sayso install vscode")
    stage.photograph("missing")
    editor.settings.write_text(json.dumps(installed | {"sayso.args": ["acp", "--no-such-flag"]}))
    send_until(editor, "Sayso stopped (exit code")
    editor.wait_for_reply("--no-such-flag")


def wrap_another_agent(stage):
    editor = stage.editor
    with closing(Puppet()) as agent:
        editor.install(*agent.argv)
        editor.page.reload()
        editor.wait_for_extension()
        editor.send("Ship it")
        agent.connect()
        agent.answer(agent.hear("initialize"), {"protocolVersion": 1})
        agent.answer(agent.hear("session/new"), {"sessionId": "s"})
        agent.hear("session/prompt")
        asked = agent.ask(shell("touch shipped"))
        editor.wait_for_prompt("touch shipped")
        editor.choose("Allow once")
        assert agent.told(asked) == "once"
        asked = agent.request("elicitation/create", mode="form", message="Deploy", requestedSchema=TYPED_FORM)
        editor.choose("Europe")
        editor.choose("No")
        editor.row("Type a whole number from 1").wait_for()
        for digit in "03":
            editor.press(digit)
            editor.pause()
            editor.press("Enter")
        assert agent.reply_to(asked)["result"]["content"] == {"region": "eu", "notify": False, "copies": 3}
        stage.photograph("form")
    editor.wait_for_reply("the strings were cut")


@pytest.fixture
def stage(model, home, project, configure, tmp_path):
    (project / ".vscode").mkdir()
    (project / ".vscode" / "settings.json").write_text(json.dumps(WORKSPACE_SETTINGS))
    with open_vscode(project, tmp_path) as editor:
        yield Stage(editor, model, home, project, configure)


def test_everyday_use(stage):
    stage.play(*EVERYWHERE, stray_keys_approve_nothing)


@pytest.mark.on_request
def test_the_rest(stage):
    stage.play(
        an_open_picker_expires,
        the_next_picker_does_not_take_the_place_of_one_that_expired,
        a_turn_from_elsewhere,
        uncover_a_diff,
        fill_in_a_form,
        stop_the_first_turn_of_a_new_chat,
        sayso_dies_while_asking,
        choose_a_mode,
        sayso_is_missing_or_exits,
        wrap_another_agent,
    )
