"""A kill, a full disk or a late write in the middle of a checkpoint or an undo loses nothing."""

import errno
import os
import signal
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest

from core.checkpoints.store import store_file
from tests.core.checkpoints.test_history import MIB, Agent
from tests.core.checkpoints.test_sequences import contents
from tests.support.programs import require_program, sayso

# This kills the real process when it is about to open or replace a file named `last`.
KILLER = """
import os, sys

def die(event, arguments):
    if event == os.environ["KILL_AT"] and any(str(each).endswith("/last") for each in arguments):
        os.kill(os.getpid(), 9)

sys.addaudithook(die)
"""
FULL_DISK = """
import anyio, os, pytest
from pathlib import Path
from core.config.home import Home
from core.errors import SaysoError
from tests.core.checkpoints.test_history import MIB, Agent, contents

async def main(disk):
    (project := disk / "project").mkdir()
    agent = Agent(Home(disk / "home", disk / "home"), project)
    agent.shell(f"head -c {MIB} /dev/urandom > a; echo old > b")
    before = contents(project)
    await agent.turn("echo new | tee a b")
    after = contents(project)

    agent.shell("cat /dev/zero > ../filler || echo newer > b")
    with pytest.raises(SaysoError, match="disk is full"):
        await agent.checkpoints.save(is_thorough=True)
    agent.shell("echo new > b; truncate -s -300K ../filler")
    _, errors = agent.history.apply(agent.history.plan("undo"))
    assert errors == {str(project / "a"): "No space left on device"}
    assert contents(project) == {"a": after["a"], "b": before["b"]}

    (disk / "filler").unlink()
    agent.undo()
    assert contents(project) == before
    agent.undo("redo")
    assert contents(project) == after

anyio.run(main, Path(os.environ["DISK"]))
"""


@pytest.mark.platforms("linux", "darwin", reason="SIGKILL")
def test_the_real_process_is_killed_in_a_checkpoint_and_in_an_undo(start_editor, home, project, inject):
    # More than SQLite keeps in memory, so that the kill leaves a store that must be rolled back.
    (project / "large").write_bytes(os.urandom(20 * MIB))
    (project / "last").write_text("old")
    before, store = contents(project), store_file(home, str(project.resolve()))
    editor = start_editor(env=inject(KILLER) | {"KILL_AT": "open"})
    editor.prompt("/run touch never")
    editor.pick(editor.asked(), "allow_once")
    assert editor.process.wait(30) == -signal.SIGKILL
    assert (contents(project) == before, store.stat().st_size > MIB) == (True, True)

    editor = start_editor()
    editor.turn("/run echo new | tee la*", "allow_once")
    editor.close()
    dying = os.environ | inject(KILLER) | {"KILL_AT": "os.rename"}
    assert sayso("undo", editor.session, "--yes", env=dying).returncode == -signal.SIGKILL
    assert contents(project) == before | {"last": b"new\n"}
    sayso("undo", editor.session, "--yes", check=True)
    assert contents(project) == before
    sayso("undo", editor.session, "--redo", "--yes", check=True)
    assert contents(project) == dict.fromkeys(before, b"new\n")
    with closing(sqlite3.connect(store)) as database:
        assert database.execute("PRAGMA integrity_check").fetchone() == ("ok",)


@pytest.mark.platforms("linux", reason="a mount namespace")
def test_a_disk_that_is_really_full_fails_a_checkpoint_and_an_undo_until_there_is_room(tmp_path):
    (disk := tmp_path / "disk").mkdir()
    script = 'mount -t tmpfs -o size=8m tmpfs "$DISK" && exec "$@"'
    argv = [require_program("unshare"), "-Urm", "sh", "-c", script, "sh", sys.executable, "-c", FULL_DISK]
    env = os.environ | {"DISK": str(disk)}
    done = subprocess.run(argv, cwd=Path(__file__).parents[3], env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


@pytest.mark.anyio
async def test_a_file_that_an_undo_removed_but_could_not_replace_can_come_back(home, project, monkeypatch):
    def no_room(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    agent = Agent(home, project)
    agent.shell("mkdir data")
    await agent.turn("rmdir data; echo agent > data")
    agent.shell("echo mine > data")
    with monkeypatch.context() as patch:
        patch.setattr("core.files.no_follow.make_folder_for", no_room)
        assert agent.history.apply(agent.history.plan("undo", force=True))[1]
    agent.undo("redo", force=True)
    assert contents(project) == {"data": b"mine\n"}


@pytest.mark.anyio
async def test_a_database_stays_with_a_journal_that_changed_while_the_person_was_asked(home, project):
    agent = Agent(home, project)
    agent.shell("head -c 512 /dev/zero > app.db")
    await agent.turn("echo new | tee app.db app.db-wal")
    plan = agent.history.plan("undo", force=True)
    agent.shell("echo more >> app.db-wal")
    agent.history.apply(plan)
    assert contents(project) == {"app.db": b"new\n", "app.db-wal": b"new\nmore\n"}
