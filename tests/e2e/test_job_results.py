"""What a job tells the person who starts it, and whether its branch has what its status says."""

import os
import shutil

import pytest

from tests.support.jobs import git, make_repository, no_session_left, start, status_when
from tests.support.model import calls, runs
from tests.support.programs import require_program, sayso

pytestmark = pytest.mark.usefixtures(no_session_left.__name__)
EDITS = ("--mode", "accept_edits")


def writes(path):
    return calls(("write_file", {"path": path, "content": "new\n"}))


@pytest.fixture
def repository(project, configure, model):
    configure(model=model.settings, approvals={"mode": "manual", "deny": ["make ship"]})
    return make_repository(project, {"README": ""})


def test_a_job_keeps_its_branch_after_an_undo_from_elsewhere(repository, model):
    model.script(writes("first"))
    name = start(repository, "--wait", *EDITS, "Write")
    branch = status_when(name, "idle").branch
    sayso("undo", name, "--yes", check=True)
    model.script(writes("second"))
    start(repository, "--wait", "--resume", name, "Write another")
    assert git(repository, "branch", "--list", "sayso/*") == branch
    assert git(repository, "diff", "--name-only", "main", branch) == "second"


def test_a_running_job_whose_record_is_damaged_still_saves_its_work(repository, model, home):
    model.script(writes("first"))
    name = start(repository, "--wait", *EDITS, "Write")
    branch = status_when(name, "idle").branch
    [record] = (home.state_dir / "checkouts").glob("*.json")
    record.write_text("{")
    model.script(writes("made"))
    start(repository, "--wait", "--resume", name, "Write another")
    assert git(repository, "diff", "--name-only", "main", branch).split() == ["first", "made"]


def test_work_that_does_not_reach_the_branch_is_a_failure(repository, model):
    name = start(repository, "--wait", *EDITS, "Look")
    branch = status_when(name, "idle").branch
    (lock := repository / ".git/refs/heads" / f"{branch}.lock").touch()
    model.script(writes("made"))
    done = sayso("run", "--wait", "--resume", name, "Write", cwd=repository)
    assert (done.returncode, done.stderr.count("not on its branch")) == (1, 1), done.stderr
    assert "not on its branch" in status_when(name, "failed").last_words
    assert "is on the branch" not in sayso("close", name).stdout
    lock.unlink()
    assert "is on the branch" in sayso("close", name).stdout
    assert git(repository, "diff", "--name-only", "main", branch) == "made"


def test_closing_says_where_the_work_really_is(repository, model, tmp_path):
    model.script(writes("made"))
    status = status_when(name := start(repository, "--wait", *EDITS, "Write"), "idle")
    git(status.cwd, "init", "nested")
    assert "`nested/`" in sayso("close", name, check=True).stdout

    repository.rename(tmp_path / "moved")
    for words in (("close", name), ("run", "--resume", name, "More")):
        assert "Put it back" in sayso(*words).stderr
    (tmp_path / "moved").rename(repository)

    shutil.rmtree(status.cwd)
    assert "is on the branch" in sayso("close", name, check=True).stdout
    git(repository, "branch", "-D", status.branch)
    assert "is on the branch" not in sayso("close", name, check=True).stdout


@pytest.mark.platforms("linux", reason="bubblewrap")
def test_a_confined_commit_on_a_detached_head_is_named_and_outlasts_a_prune(repository, model):
    require_program("bwrap")
    commit = "git -c user.name=Agent -c user.email=agent@example.com commit --allow-empty -m Try"
    model.script(runs(f"git switch --detach && {commit}"), runs("git switch -"))
    status = status_when(name := start(repository, "--wait", "Try"), "idle")
    tried = git(status.cwd, "rev-parse", "HEAD@{1}")
    assert f"`commit {tried[:12]}`" in sayso("close", name, check=True).stdout
    assert "Kept" in sayso("prune", "--older-than", "2999-01-01", "--yes", check=True).stdout


def test_a_failed_check_is_told_once_and_off_clears_it(repository):
    done = sayso("run", "--wait", *EDITS, "--until", "test -e done", "Try", cwd=repository)
    assert (done.returncode, done.stderr.count("has not passed")) == (1, 1), done.stderr
    name = done.stdout.strip()
    status_when(name, "failed")
    assert sayso("attach", name).stdout.count("has not passed") == 1
    cleared = sayso("run", "--wait", "--resume", name, "--until", "off", "Leave it", check=True)
    assert "until this check passes" not in cleared.stderr
    assert status_when(name, "idle").until == ""


def test_the_morning_shows_a_failed_job_that_had_no_branch(repository):
    done = sayso("run", "--wait", "--here", *EDITS, "--until", "test -e done", "Try", cwd=repository)
    sayso("close", done.stdout.strip(), check=True)
    assert "Closed in the last day: 1 failed" in sayso("status").stdout


def test_a_listed_port_may_be_the_registry(repository):
    require_program("bwrap")
    assert "No host" not in sayso("run", "--allow", "8099", "Install", cwd=repository, check=True).stderr


def test_a_command_that_is_no_agent_is_not_blamed_on_an_editor(repository):
    done = sayso("run", "Try", "--", "true", cwd=repository)
    assert "exited with code 0. Check that this command speaks ACP" in done.stderr


def test_a_job_whose_check_could_never_run_is_not_started(repository, model):
    done = sayso("run", *EDITS, "--until", "make ship", "Try", cwd=repository)
    assert (done.returncode, done.stdout, model.requests) == (1, "", [])
    assert "its check is blocked" in done.stderr
    assert git(repository, "branch", "--list", "sayso/*") == ""


def test_the_person_hears_that_the_check_waits_for_their_yes(repository, inject):
    # However slow the machine, the start of the job is then over only once the prompt is open.
    env = os.environ | inject(
        "import sys\nif '--detached' in sys.orig_argv:\n"
        "    from acp_server.host import job\n    job._FIRST_WORDS_SECONDS = 60\n"
    )
    said = sayso("run", *EDITS, "--until", "make test", "Try", cwd=repository, env=env, check=True).stderr
    assert "waiting for you to allow its check" in said
