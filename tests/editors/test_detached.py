"""Work that outlives the real editors, and jobs that are opened in them."""

from pathlib import Path

import pytest

from tests.editors.scenes import PATIENCE, Stage
from tests.editors.vscode import open_vscode
from tests.editors.zed import open_zed
from tests.support.jobs import git, make_repository, no_session_left, start
from tests.support.model import runs, says
from tests.support.observe import eventually, records
from tests.support.peers import MockModel, Text, require_peer
from tests.support.programs import sayso

pytestmark = [
    pytest.mark.on_request,
    pytest.mark.timeout(1200),
    pytest.mark.usefixtures(no_session_left.__name__),
]
KEEP = {"agent": {"keep_running": True}}


def outlive_zed(stage, task):
    """The first step is answered from the inbox once Zed is dead, and the second in the thread."""
    stage.editor.send(task)
    stage.editor.wait_for_prompt("touch first")
    stage.editor.kill()
    sayso("approve", stage.latest().id, check=True)
    waiting = eventually(lambda: (last := stage.latest()).title == "touch second" and last, PATIENCE)
    assert stage.has("first")

    stage.editor.start()
    stage.editor.open_session("Make two files")
    stage.editor.wait_for_prompt("touch second")
    stage.photograph("reopened")
    stage.editor.choose("Allow once")
    stage.editor.wait_for_reply("Both are made")
    assert (stage.latest().id, *stage.outcome()) == (waiting.id, "approved", "editor")
    assert stage.latest().settled_at < waiting.prompt.expires_at
    assert stage.has("second")


def start_waiting_job(stage):
    stage.model.script(says("I will look.")[:1] + runs("touch notes"), says("The notes are **written**."))
    start(stage.project, "--mode", "default", "Write the notes")


def wait_for_result(stage):
    eventually(lambda: git(stage.project, "log", "--branches=sayso/*", "--", "notes"), PATIENCE)


def test_in_zed(model, home, project, configure, tmp_path):
    def killed(stage):
        model.script(runs("touch first"), runs("touch second"), says("Both are made."))
        outlive_zed(stage, "Make two files")

    def job(stage):
        start_waiting_job(stage)
        stage.editor.open_session("Write the notes")
        stage.editor.wait_for_prompt("touch notes")
        stage.editor.choose("Allow once")
        stage.editor.wait_for_reply("The notes are written")
        wait_for_result(stage)

    make_repository(project, {"README": ""})
    configure(model=model.settings, **KEEP)
    with open_zed(project, tmp_path) as editor:
        stage = Stage(editor, model, home, project, configure)
        stage.settings |= KEEP
        stage.play(killed, job)


def test_claude_in_zed(model, home, project, configure, tmp_path):
    def killed(stage):
        steps = [agent.call("shell", command=f"touch {name}") for name in ("first", "second")]
        outlive_zed(stage, f"Make two files {mock.script(*steps, Text(prefix='Both are made')).marker}")
        assert {record.agent for record in records(home)} == {"claude"}

    with MockModel() as mock:
        agent = require_peer("claude").lay_out(Path.home(), mock.url, asking=False)
        configure(**KEEP)
        with open_zed(project, tmp_path, "--agent", "claude", agent_env=agent.env) as editor:
            editor.name += "-claude"
            stage = Stage(editor, model, home, project, configure)
            stage.settings = KEEP
            stage.play(killed)


def test_in_vscode(model, home, project, configure, tmp_path):
    def job(stage):
        start_waiting_job(stage)
        tab = stage.editor.open_session("Write the notes")
        tab.get_by_text("I will look.").wait_for()
        stage.editor.row("Allow once").wait_for()
        stage.photograph("asking")
        stage.editor.choose("Allow once")
        tab.locator("strong", has_text="written").wait_for()
        wait_for_result(stage)

        model.script(says("<script>document.body.remove()</script>\n\nYou are welcome."))
        tab.get_by_label("Message").fill("Thanks")
        tab.get_by_label("Message").press("Enter")
        tab.get_by_text("You are welcome.").wait_for()

    make_repository(project, {"README": ""})
    with open_vscode(project, tmp_path) as editor:
        Stage(editor, model, home, project, configure).play(job)
