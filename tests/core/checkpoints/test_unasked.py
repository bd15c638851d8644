"""No unasked step of `auto` destroys what a checkpoint does not hold, in the real process and sandbox."""

import os
from pathlib import Path

import pytest

from tests.support.agent import writes
from tests.support.model import calls, says
from tests.support.observe import eventually
from tests.support.programs import require_program, sayso

pytestmark = pytest.mark.platforms("linux", reason="bubblewrap")
LARGE = bytes(2 * 2**20)


@pytest.fixture
def editor(configure, model, start_editor):
    require_program("bwrap")
    settings = {"agent": {"default_mode": "auto"}, "checkpoints": {"max_size": "1MiB"}}
    configure(model=model.settings, approvals={"mode": "manual"}, **settings)
    return start_editor()


def prompt_for(editor, command, answer):
    turn = editor.prompt(f"/run {command}")
    editor.pick(asked := editor.asked(), answer)
    editor.finish(turn)
    return str(asked["params"])


def test_what_fits_is_restored_and_the_rest_is_read_only_until_a_person_agrees(editor, project):
    (project / "data").mkdir()
    (project / "data/large").write_bytes(LARGE)
    (project / "dev.db").write_text("rows")
    (project / ".gitignore").write_text("*")
    (project / "wipe.sh").write_text(": > dev.db; true > data/large; mv data moved; rm -r data")
    assert "No checkpoint holds" in editor.turn("/run sh wipe.sh")
    assert ((project / "data/large").read_bytes(), (project / "dev.db").read_text()) == (LARGE, "")
    editor.turn("/undo", "allow_once")
    assert (project / "dev.db").read_text() == "rows"
    assert "a change to it cannot be undone" in prompt_for(editor, "rm -r data", "allow_once")
    assert not (project / "data").exists()


def test_a_write_through_a_hard_link_is_asked_about(editor, model, project, tmp_path):
    (tmp_path / "theirs").write_text("1\n")
    os.link(tmp_path / "theirs", project / "linked")
    model.script(calls(("read_file", {"path": "linked"})), writes("linked", "2\n"), says("Done."))
    editor.turn("Edit it", "deny")
    assert "has hard links" in prompt_for(editor, "echo 2 >> linked", "deny")
    assert (tmp_path / "theirs").read_text() == "1\n"


def test_a_script_cannot_write_through_a_hard_link(editor, project, tmp_path):
    (project / ".venv/lib").mkdir(parents=True)
    (project / ".venv/pyvenv.cfg").touch()
    for name in (".venv/lib/module.py", "linked"):
        (theirs := tmp_path / Path(name).name).write_text("1\n")
        os.link(theirs, project / name)
    (project / "patch.sh").write_text("echo 2 > .venv/lib/module.py; echo 2 > linked")
    assert "Hard links lead out of the workspace from" in editor.turn("/run sh patch.sh")
    assert [(tmp_path / name).read_text() for name in ("module.py", "linked")] == ["1\n", "1\n"]
    assert (project / ".venv/lib/module.py").read_text() == "2\n"
    editor.turn("/run rm -r .venv")
    assert not (project / ".venv").exists()
    assert "has hard links" in prompt_for(editor, "echo 2 > linked", "allow_once")
    assert (tmp_path / "linked").read_text() == "2\n"


def test_what_a_job_does_between_turns_is_warned_of_and_can_be_taken_back(editor, model, project):
    (project / "notes").write_text("mine")
    job = (
        "until [ -e go ]; do sleep 0.05; done; : > notes; mkdir .vscode; touch .vscode/tasks.json; sleep 100"
    )
    model.script(calls(("terminal", {"command": job, "background": True})), says("Started."))
    editor.turn("Start it")
    (project / "go").touch()
    editor.wait_for_text("A background job, or somebody else, changed")
    eventually(lambda: "A background job, or somebody else, changed" in sayso("status", "--json").stdout)
    assert "perhaps not by the agent: `.vscode/tasks.json`, `go`, `notes`" in editor.turn("/changes")
    assert "`/undo force`" in editor.turn("/undo")
    editor.turn("/undo force", "allow_once")
    assert (project / "notes").read_text() == "mine"


def start_job(editor, model, project, script):
    (project / "job.sh").write_text(script)
    model.script(calls(("terminal", {"command": "sh job.sh", "background": True})), says("Started."))
    editor.turn("Start it")


def take_steps_until(editor, file):
    """One may not do, since a scan passes over a file that has only just been written."""

    def is_there_after_a_step():
        editor.turn("/run touch step")
        return file.exists()

    eventually(is_there_after_a_step)


@pytest.mark.parametrize("is_linked", [False, True])
def test_a_running_job_cannot_change_what_has_become_unsaveable(editor, model, project, tmp_path, is_linked):
    (project / "data").mkdir()
    wait = "until [ -e theirs -a ! -w theirs ]; do sleep 0.05; done"
    start_job(editor, model, project, f"cd data; {wait}; true > theirs; rm theirs; touch tried; sleep 100")
    (tmp_path / "theirs").write_bytes(content := b"1" if is_linked else LARGE)
    (os.link if is_linked else os.rename)(tmp_path / "theirs", project / "data/theirs")
    take_steps_until(editor, project / "data/tried")
    assert (project / "data/theirs").read_bytes() == content
    prompt_for(editor, "echo 2 > data/theirs", "allow_once")
    assert (project / "data/theirs").read_text() == "2\n"


def test_a_job_keeps_the_large_file_that_it_is_writing(editor, model, project):
    wait = "until [ -e theirs -a ! -w theirs ]; do sleep 0.05; done"
    write = "exec 3> part; head -c 2M /dev/zero >&3; touch written"
    start_job(editor, model, project, f"{write}; {wait}; mv part whole; touch tried; sleep 100")
    eventually((project / "written").exists)
    (project / "theirs").write_bytes(LARGE)
    take_steps_until(editor, project / "tried")
    assert (project / "whole").exists()


def test_a_job_that_cannot_be_kept_from_an_unsaveable_folder_is_stopped(editor, model, project):
    (project / "data").mkdir()
    start_job(editor, model, project, "cd data; touch ../begun; sleep 100")
    eventually((project / "begun").exists)
    (project.parent / "theirs").touch()
    for number in range(201):  # too many for a mount each
        os.link(project.parent / "theirs", project / f"data/{number}")
    editor.turn("/run touch step")
    model.script(calls(("job", {"id": 1, "wait": 20})), says("Gone."))
    editor.turn("How is it?")
    assert "because it could have changed what undo cannot restore" in "".join(model.tool_results())
