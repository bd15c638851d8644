"""A `.git` that is no repository counts for nothing, wherever Sayso looks for one."""

import os

import pytest

from core.agent.files.ignoring import files_under
from core.checkouts.making import make_checkout
from core.checkpoints.scan import Scanner
from core.files.work_trees import folders_from_top, work_tree_of
from core.sandbox.git_folders import own_checkouts
from tests.support.git import git, make_repository
from tests.support.jobs import write_files
from tests.support.policy import judge

STRAYS = {
    "empty folder": lambda entry: entry.mkdir(),
    "hooks only": lambda entry: (entry / "hooks").mkdir(parents=True),
    "HEAD only": lambda entry: write_files(entry, {"HEAD": "ref: refs/heads/other\n"}),
    "empty file": lambda entry: entry.touch(),
}


@pytest.fixture(params=STRAYS)
def put_stray(request):
    def put(folder):
        folder.mkdir(exist_ok=True)
        STRAYS[request.param](folder / ".git")

    return put


def test_one_above_the_project_makes_no_repository(home, project, put_stray):
    put_stray(project)
    write_files(project, {".gitignore": "*", "app/kept": ""})
    assert folders_from_top(project / "app") == [project / "app"]
    assert make_checkout(home, str(project / "app"), "Work", ()) is None
    assert [entry.name for entry in files_under(project / "app")] == ["kept"]


@pytest.mark.platforms("linux", "darwin", reason="the sandbox")
def test_one_inside_a_repository_does_not_hide_it(home, project, put_stray):
    write_files(make_repository(project), {"app/package.json": "{}", "app/node_modules/ours.js": ""})
    git(project, "add", ".")
    put_stray(app := project / "app")
    assert work_tree_of(app) == project
    assert [each.top for each in own_checkouts([str(app)])] == [str(project)]
    assert str(app / "node_modules/ours.js") in Scanner([str(project)], home).scan([str(project)]).files
    write_files(project, {".git/hooks/pre-commit": ""})
    disk = {"resolve": os.path.realpath, "list_folder": os.listdir}
    assert "pre-commit" in judge("git commit", mode="auto", cwd=str(app), **disk).reason


def test_a_linked_worktree_is_one(project, tmp_path):
    git(make_repository(project), "worktree", "add", tmp_path / "linked")
    assert work_tree_of(tmp_path / "linked" / "deep") == tmp_path / "linked"
