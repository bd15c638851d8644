"""Git's config and index keep their secrets from steps that nobody was asked about."""

import shutil

import pytest

from core.git import Git
from core.sandbox.git_folders import own_checkouts
from core.sandbox.private_git import folder
from tests.core.sandbox.test_git import hidden_script, run
from tests.support.agent import reads
from tests.support.git import git, make_repository
from tests.support.model import runs

pytestmark = pytest.mark.platforms("linux", reason="bubblewrap")


@pytest.fixture(params=["default", "auto"])
def mode(request, use_auto):
    return request.param


@pytest.fixture
def editor(mode, start_editor):
    editor = start_editor()
    editor.result_of(editor.request("session/set_mode", {"sessionId": editor.session, "modeId": mode}))
    return editor


def test_the_config_keeps_its_settings_and_loses_its_credentials(mode, project, editor, model):
    git(make_repository(project), "remote", "add", "origin", "https://me:hunter2@git.test/a")
    git(project, "config", "http.extraheader", "X-Login: hunter2")
    git(project, "config", "ai.apikey", "hunter2")
    commands = [
        "git config ai.apikey; echo https://git.test/a",
        "git remote -v",
        "git config -l",
        "git remote get-url origin",
        "grep -rh -e git.test -e Login .",
    ]
    commands += [hidden_script(project, "cat .git/config")] if mode == "auto" else []
    for result in run(editor, model, *commands):
        assert "https://git.test/a" in result
    for step in (runs("cat .git/config"), reads(".git/config")):
        model.script(step)
        editor.turn("go", "deny")
    assert "hunter2" not in str(model.requests)
    assert git(project, "remote", "get-url", "origin") == "https://me:hunter2@git.test/a"


def test_included_configs_lose_their_credentials_and_uncover_nothing(mode, project, editor, model, tmp_path):
    git(make_repository(project), "config", "include.path", "../team.conf")
    home, login = tmp_path / "home", "\textraheader = X-Login: hunter2\n"
    files = {
        project
        / "team.conf": f'[http "https://team.test"]\n\tversion = 1\n{login}[include]\n\tpath = .env\n',
        project / ".env": "[app]\n\tpassword = a\n\tplace = hunter2\n",
        home / "dotfiles/git": '[includeIf "gitdir:/"]\n\tpath = "my work"\n',
        home / "my work": f'[http "https://work.test"]\n\tversion = 1\n{login}',
    }
    for file, text in files.items():
        file.parent.mkdir(exist_ok=True)
        file.write_text(text)
    (home / ".gitconfig").unlink(missing_ok=True)
    (home / ".gitconfig").symlink_to(home / "dotfiles/git")
    for result in run(editor, model, "grep -rhs -e team.test -e Login -e place ."):
        assert "team.test" in result
    if mode == "auto":
        [result] = run(editor, model, hidden_script(project, "cat ~/'my work' .env"))
        assert "work.test" in result
    for step in (runs("cat team.conf"), reads(str(home / "my work"))):
        model.script(step)
        editor.turn("go", "deny")
    assert "hunter2" not in str(model.requests)


def test_a_fetch_and_a_push_still_have_the_credentials(use_auto, project, start_editor, model, tmp_path):
    remote = make_repository(tmp_path / "home/.remote")
    git(make_repository(project), "remote", "add", "origin", "https://me:hunter2@git.test/a")
    git(project, "config", f"url.{remote}.insteadOf", "https://me:hunter2@git.test/a")
    model.script(
        runs("git fetch && git commit --allow-empty -m Mine && git push origin HEAD:refs/heads/mine")
    )
    start_editor().turn("go", "allow_once")
    assert git(remote, "log", "-1", "--format=%s", "mine") == "Mine"
    assert "hunter2" not in str(model.requests)


def test_a_staged_secret_is_not_shown(mode, project, editor, model):
    make_repository(project)
    for name, text in {".env": "KEY=hunter2", "gone.key": "KEY=hunter2", "code": "KEY=plain"}.items():
        (project / name).write_text(text)
        git(project, "add", "-f", name)
    (project / "gone.key").unlink()
    commands = ["git diff --cached", "git grep --cached KEY", "git status -v"]
    commands += [hidden_script(project, "git show :.env", "git show :code")] if mode == "auto" else []
    for result in run(editor, model, *commands):
        assert "KEY=plain" in result
    for command in ("git show :.env", "git cat-file -p :0:.env"):
        model.script(runs(command))
        editor.turn("go", "deny")
    assert "hunter2" not in str(model.requests)
    assert git(project, "diff", "--cached", "--name-only").split() == [".env", "code", "gone.key"]


@pytest.mark.parametrize("moment", ["copy_entry", "_inodes", "after the swap"])
def test_a_ref_that_a_job_writes_during_a_refresh_is_kept(moment, project, tmp_path, monkeypatch):
    checkouts = own_checkouts([str(make_repository(project))])
    private = folder.PrivateGit(checkouts[0].common, tmp_path / "private", Git([shutil.which("git")]))
    private.refresh(checkouts, set())
    git(project, "branch", "persons")
    ref = private.copy_of(private.common) / "refs/heads/jobs"
    owner, name = (private, "_replace") if moment == "after the swap" else (folder, moment)
    original = getattr(owner, name)

    def with_a_commit(*arguments):
        result = original(*arguments)
        monkeypatch.setattr(owner, name, original)
        ref.write_text(git(project, "rev-parse", "HEAD"))
        return result

    monkeypatch.setattr(owner, name, with_a_commit)
    private.refresh(checkouts, set())
    assert ref.exists()
    assert private.has_changed()
