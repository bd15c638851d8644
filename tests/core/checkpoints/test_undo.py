"""`/changes`, `/undo` and `/redo` in the real process."""

import os
import shutil
import stat
import subprocess
import time

import pytest

from core.checkpoints.repository import LARGEST_FILE_BYTES
from tests.support.agent import load, set_mode
from tests.support.observe import eventually
from tests.support.programs import require_program, sayso


def tree(folder):
    """Every file's bytes and whether it can be run, or a link's target."""
    files = (
        file
        for file in folder.rglob("*")
        if ".git" not in file.parts and (file.is_symlink() or file.is_file())
    )
    return {
        str(file.relative_to(folder)): str(file.readlink())
        if file.is_symlink()
        else (file.read_bytes(), file.stat().st_mode & stat.S_IXUSR)
        for file in files
    }


def shell(command, folder):
    subprocess.run(command, shell=True, cwd=folder, check=True)


@pytest.fixture
def editor(configure, start_editor):
    configure(agent={"default_mode": "accept_edits"})
    return start_editor()


def test_turns_are_undone_and_redone_byte_for_byte(editor, start_editor, project):
    shell(
        "git init -q; git init -q lib; mkdir d; echo kept > lib/code; "
        "echo f > d/f; ln -s d/f link; echo x > run",
        project,
    )
    (project / ".gitattributes").write_text("* text=auto eol=lf ident\n")
    (project / os.fsdecode(b"caf\xe9")).write_bytes(b"a\r\n$Id: 1 $\r\n\xff")
    git_files, states = sorted((project / ".git").rglob("*")), [tree(project)]
    for command in (
        "echo new > caf*; rm -r d link; echo file > d; chmod +x run",
        "echo x > lib/code; mkdir -p a/b; touch a/b/c",
    ):
        editor.turn(f"/run {command}", "allow_once")
        states.append(tree(project))
    assert all(words in editor.turn("/changes") for words in ("added `a/b/c`", "changed `lib/code`", "-kept"))
    later = start_editor()
    load(later, editor.session)
    later.turn("/undo", "deny")
    assert tree(project) == states[2]
    for command, state in [("/undo", 1), ("/undo", 0), ("/redo", 1), ("/redo", 2)]:
        later.turn(command, "allow_once")
        assert tree(project) == states[state]
    assert "nothing to redo" in later.turn("/redo")
    assert sorted((project / ".git").rglob("*")) == git_files


def test_with_nobody_present_an_undo_is_refused_and_says_why(editor, project):
    editor.turn("/run touch made", "allow_once")
    done = sayso("chat", "--resume", editor.session, "-q", "/undo", cwd=project)
    assert ("Blocked: Nobody is present to confirm it." in done.stdout, (project / "made").exists()) == (
        True,
        True,
    )


def test_a_file_that_has_changed_since_is_left_and_named(editor, project):
    editor.turn("/run echo 1 | tee early late other", "allow_once")
    (project / "early").write_text("mine")
    turn = editor.prompt("/undo")
    asked = editor.asked()
    assert "leave early" in asked["params"]["_meta"]["sayso"]["detail"]
    (project / "late").write_text("mine")
    editor.pick(asked, "allow_once")
    editor.finish(turn)
    assert tree(project) == dict.fromkeys(["early", "late"], (b"mine", 0))
    assert "left as they are: `early`, `late`" in editor.said()


def test_what_was_never_saved_is_never_deleted(editor, project, home):
    shell("echo 'data*' > .gitignore; echo mine > data.db; echo hunter2 > .env; echo small > grows", project)
    (project / "shrinks").write_bytes(bytes(LARGEST_FILE_BYTES + 1))
    editor.turn(
        f"/run : > .gitignore; echo now small > shrinks; head -c {LARGEST_FILE_BYTES + 1} /dev/zero > grows",
        "allow_once",
    )
    editor.turn("/undo", "allow_once")
    assert sorted(tree(project)) == [".env", ".gitignore", "data.db", "grows", "shrinks"]
    assert (project / ".gitignore").read_text() == "data*\n"
    [repository] = home.checkpoints_dir.glob("*.git")
    assert b"hunter2" not in subprocess.check_output(
        ["git", "--git-dir", repository, "cat-file", "--batch-all-objects", "--batch"]
    )


def test_a_failed_undo_loses_nothing_and_can_be_finished(editor, project):
    shell("echo old | tee a b", project)
    editor.turn("/run echo new > a; rm b", "allow_once")
    (project / "b").mkdir()
    assert "could not be changed" in editor.turn("/undo", "allow_once")
    (project / "b").rmdir()
    editor.turn("/undo", "allow_once")
    assert tree(project) == dict.fromkeys("ab", (b"old\n", 0))
    editor.turn("/redo", "allow_once")
    assert tree(project) == {"a": (b"new\n", 0)}


def test_a_turn_that_was_killed_can_be_undone(editor, start_editor, project):
    editor.prompt("/run touch made; sleep 100")
    editor.pick(editor.asked(), "allow_once")
    eventually((project / "made").exists)
    editor.process.kill()
    later = start_editor()
    load(later, editor.session)
    later.turn("/undo", "allow_once")
    assert tree(project) == {}


def test_with_no_checkpoint_auto_acts_as_default(editor, home):
    require_program("bwrap")
    home.checkpoints_dir.write_text("in the way")
    set_mode(editor, "auto")
    assert "`auto` acts as `default`" in editor.turn("/run touch a", "deny")


def test_old_checkpoints_are_pruned(editor, start_editor, home, tmp_path):
    editor.turn("/run touch a", "allow_once")
    eventually((home.checkpoints_dir / "pruned").exists)
    old = list(home.checkpoints_dir.iterdir())
    editor.close()
    for path in old:
        os.utime(path, (time.time() - 15 * 86400,) * 2)
    shutil.copytree(editor.cwd, other := tmp_path / "other")
    later = start_editor(cwd=other)
    later.turn("/run touch b", "allow_once")
    eventually(lambda: [path.name for path in old if path.exists()] == ["pruned"])
    later.turn("/undo", "allow_once")
    assert list(tree(other)) == ["a"]


def test_pruning_keeps_the_checkpoints_of_a_session_that_is_open(editor, start_editor, home, project):
    closed = start_editor()
    closed.turn("/run touch a", "allow_once")
    closed.close()
    editor.turn("/run touch b", "allow_once")
    for path in home.checkpoints_dir.rglob("*"):
        os.utime(path, (time.time() - 15 * 86400,) * 2)
    assert len(list(home.checkpoints_dir.glob("*.json"))) == 2
    assert sayso("prune", "--older-than", "14d", "--yes").returncode == 0
    assert len(list(home.checkpoints_dir.glob("*.json"))) == 1
    editor.turn("/undo", "allow_once")
    assert list(tree(project)) == ["a"]


def test_saysos_own_files_are_in_no_checkpoint(start_editor, project):
    own = project / "state [1]"
    own.mkdir()
    (own / "config.yaml").write_text("agent: {default_mode: accept_edits}")
    editor = start_editor(env={"SAYSO_HOME": str(own)})
    editor.turn("/run touch made", "allow_once")
    listed = [line for line in editor.turn("/changes").splitlines() if line.startswith("- ")]
    assert listed == ["- added `made`"]
