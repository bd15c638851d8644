"""The file tools and all of a session's commands agree on what is in `/tmp`."""

import os
import shutil
from pathlib import Path

import pytest

from core.config.home import Home
from tests.support.agent import load, reads, searches, writes
from tests.support.editor import PROMPT_METHODS
from tests.support.model import calls, runs
from tests.support.peers import ToolCall
from tests.support.programs import sayso

pytestmark = pytest.mark.platforms("linux", reason="bubblewrap")


@pytest.fixture
def name():
    """A path in the machine's own `/tmp` that nothing has."""
    yield (path := Path("/tmp", f"sayso-test-{os.urandom(6).hex()}"))
    shutil.rmtree(path) if path.is_dir() else path.unlink(missing_ok=True)


def unconfined(command):
    return calls(("terminal", {"command": command, "unconfined": "It is a test"}))


def test_each_side_finds_what_another_wrote(use_auto, start_editor, model, name):
    model.script(
        writes(f"{name}/a", "tool\n"),
        runs(f"cat {name}/a > {name}/b; echo confined >> {name}/b; echo private > $TMPDIR/{name.name}-c"),
        reads(f"{name}/b"),
        unconfined(f"cd {name} && echo outside >> b && rm a && cp b new && cat b $TMPDIR/{name.name}-c"),
        runs(f"ls {name}; tail -n 1 {name}/b"),
    )
    (editor := start_editor()).turn("go", "allow_once")
    assert model.tool_results()[2:] == [
        "tool\nconfined\n",
        "tool\nconfined\noutside\nprivate",
        "b\nnew\noutside",
    ]
    assert (len(editor.sent(*PROMPT_METHODS)), name.exists()) == (1, False)


def test_search_sees_it_though_a_private_entry_links_there(use_auto, start_editor, model, home, name):
    (Path.home() / ".moved").symlink_to(home.temporary_of("any").parent)
    model.script(writes(f"{name}/a", "word\n"), searches(pattern="word", path=str(name)))
    start_editor().turn("go")
    assert model.tool_results()[-1].endswith("/a:1: word")


@pytest.mark.parametrize("inside", ["", "/folder/file"])
def test_a_confined_command_reads_what_it_names_of_the_machines_and_cannot_change_it(
    use_auto, start_editor, model, project, name, inside
):
    (file := Path(f"{name}{inside}")).parent.mkdir(parents=True, exist_ok=True)
    file.write_text("machine\n")
    (project / "job.sh").write_text(f"cat {file}")
    model.script(runs(f"cat {file}", "sh job.sh", f"echo changed > {file}"), unconfined(f"cat {file}"))
    start_editor().turn("go", "allow_once")
    named, unnamed, _, outside = model.tool_results()
    assert (named, "No such file" in unnamed, file.read_text()) == ("machine", True, "machine\n")
    assert outside == "machine" if inside else "is another file there" in outside


@pytest.mark.parametrize("state", ["sayso", ".local/state/sayso"])
def test_its_real_path_works_in_the_sandbox_too(use_auto, start_editor, model, home, name, state):
    if (own := Path.home() / state) != home.state_dir:
        shutil.copytree(home.state_dir, own)
    editor = start_editor(env={"SAYSO_HOME": str(own)})
    real = Home(own, own).temporary_of(editor.session) / name.name
    (real.parents[1] / "another").mkdir(parents=True)
    (editor.cwd / "job.sh").write_text(f"ls {real.parents[1]}")
    in_folder = calls(("terminal", {"command": "cat a b", "cwd": str(name)}))
    model.script(writes(f"{name}/a", "tool\n"), runs(f"echo real > {real}/b"), in_folder, runs("sh job.sh"))
    editor.turn("go")
    assert model.tool_results()[2:] == ["tool\nreal", real.parent.name]


def test_a_link_there_leads_an_unconfined_command_nowhere(use_auto, start_editor, model, project, name):
    (Path.home() / ".netrc").write_text("hunter2")
    (project / "job.sh").write_text(f"mkdir {name}; touch {name}/a; ln -s ~/.netrc {name}/link")
    model.script(runs("sh job.sh"), unconfined(f"echo new > {name}/link"), runs(f"grep -Rs hunter2 {name}"))
    start_editor().turn("go", "allow_once")
    assert ((Path.home() / ".netrc").read_text(), "hunter2" in str(model.tool_results())) == (
        "hunter2",
        False,
    )


def test_the_person_can_find_it_until_it_is_pruned(use_auto, start_editor, model, home, name):
    model.script(runs(f"echo backup > {name}"))
    (editor := start_editor()).turn("go")
    kept = home.temporary_of(editor.session) / name.name
    assert str(kept) in str(editor.updates("tool_call_update"))
    editor.call("session/close", {"sessionId": editor.session})
    assert kept.read_text() == "backup\n"

    load(editor, editor.session)
    model.script(runs(f"cat {name}"))
    editor.turn("again")
    sayso("prune", "--older-than", "2100-01-01", "--yes", check=True)
    assert (model.tool_results()[-1], kept.exists()) == ("backup", True)
    editor.call("session/close", {"sessionId": editor.session})
    sayso("prune", "--older-than", "2100-01-01", "--yes", check=True)
    assert not kept.parent.exists()


@pytest.mark.timeout(300)
def test_claudes_tools_agree_too_and_its_model_gets_the_hints(wrap_real, project, name, tmp_path):
    agent = wrap_real("claude", "auto")
    (tmp_path / "agent/.tool").mkdir()
    (tmp_path / "agent/.tool/plugin.sh").touch()
    (project / "job.sh").write_text("cat ~/.tool/plugin.sh")
    results = agent.take(
        agent.launch.call("write", path=f"{name}/a", text="tool\n"),
        agent.shell(f"cat {name}/a > {name}/b; echo confined >> {name}/b"),
        ToolCall("Bash", {"command": f"echo outside >> {name}/b", "dangerouslyDisableSandbox": True}),
        agent.launch.call("read", path=f"{name}/b"),
        agent.shell("sh job.sh"),
        picks=["allow_once"],
    )
    assert all(word in results[3] for word in ("tool", "confined", "outside")), results
    assert ("hides `~/.tool/plugin.sh`" in results[4], "`sandbox.readable`" in results[4]) == (True, True)
    assert not name.exists()
