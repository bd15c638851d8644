"""Making a job's checkout, and bringing its work back, with the real git."""

import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from unittest import mock

import pytest

from core.checkouts.checkout import Checkout
from core.checkouts.making import make_checkout
from core.checkouts.results import holds_work, remove_checkout, save_result
from core.errors import SaysoError
from core.git import Git
from tests.support.jobs import git, make_repository, users_side, write_files

pytestmark = pytest.mark.platforms("linux", "darwin", reason="detached sessions")


@pytest.fixture
def repository(project):
    return make_repository(project, {"a": "1\n", "b": "1\n", ".gitignore": "*.db\n.env\nnode_modules\n"})


@pytest.fixture
def make(home, repository):
    def make(folder=repository, readable=()):
        checkout = make_checkout(home, str(folder), "Mend the tests", readable)
        return checkout, Path(checkout.path)

    return make


def script(path, text):
    path.write_text(f"#!/bin/sh\n{text}\n")
    path.chmod(0o755)


def test_ten_jobs_at_once_give_ten_branches_and_change_nothing_else(home, repository, make):
    write_files(repository, {"a": "staged\n"})
    git(repository, "add", "a")
    write_files(repository, {"a": "unstaged\n"})
    before = users_side(repository)

    def work(number):
        checkout, path = make()
        write_files(path, {"number": str(number)})
        git(path, "tag", f"v{number}")
        save_result(home, checkout)
        return checkout.branch

    with ThreadPoolExecutor(10) as pool:
        branches = list(pool.map(work, range(10)))
    assert [git(repository, "show", f"{branch}:number") for branch in branches] == list("0123456789")
    assert users_side(repository) == before


def test_a_checkout_has_what_the_job_needs(home, repository, make, tmp_path):
    make_repository(library := tmp_path / "library", {"lib.py": "pass\n"})
    git(repository, "submodule", "add", library, "vendor/library")
    git(repository, "commit", "-m", "Add a library")
    git(repository, "remote", "add", "origin", "../library")
    git(repository, "fetch", "origin")
    script(repository / ".git/hooks/pre-commit", "exit 1")
    (Path.home() / "work").write_text("[user]\nsigningKey = work\n")
    (Path.home() / ".gitconfig").write_text(f'[includeIf "gitdir:{repository}/"]\npath = ~/work\n')
    write_files(
        repository,
        {
            "new/dev.db": "rows",
            ".env": "A=1",
            "new/.env": "B=1",
            "node_modules/m/x.js": "",
            "package.json": "{}",
        },
    )

    checkout, path = make(repository / "new", readable=[".env"])
    assert checkout.cwd == str(path / "new")
    assert Checkout.around(home, checkout.cwd) == checkout
    present = (
        "vendor/library/lib.py",
        "new/dev.db",
        "new/.env",
        ".env",
        "node_modules",
        ".git/hooks/pre-commit",
    )
    assert [name for name in present if not (path / name).exists()] == [".env", "node_modules"]
    assert git(path, "config", "user.signingKey") == "work"
    assert git(path, "remote", "get-url", "origin") == str(library)
    assert git(path, "rev-parse", "origin/main") == git(library, "rev-parse", "main")
    assert git(path / "vendor/library", "rev-parse", "--show-toplevel") == str(path / "vendor/library")
    assert git(path, "status", "--short", "--branch") == f"## {checkout.branch}"
    assert not holds_work(checkout)

    write_files(path, {"vendor/library/lib.py": "changed\n"})
    assert save_result(home, checkout) == ["vendor/library/lib.py"]


def test_a_job_can_start_from_a_linked_work_tree(home, repository, make, tmp_path):
    git(repository, "worktree", "add", "-b", "other", linked := tmp_path / "linked")
    git(linked, "commit", "--allow-empty", "-m", "Second")
    checkout, path = make(linked)
    write_files(path, {"c": ""})
    save_result(home, checkout)
    assert git(repository, "rev-parse", f"{checkout.branch}~") == git(linked, "rev-parse", "HEAD")

    git(repository, "worktree", "remove", linked)
    write_files(path, {"d": ""})
    save_result(home, checkout)
    assert git(repository, "diff", "--name-only", "other", checkout.branch).split() == ["c", "d"]
    assert remove_checkout(home, checkout, with_branch=True)


def test_a_file_is_saved_whatever_its_line_ends(home, repository, make):
    for setting in ("core.autocrlf", "core.safecrlf"):
        git(repository, "config", setting, "true")
    checkout, path = make()
    write_files(path, {"c": "1\n"})
    save_result(home, checkout)
    assert git(repository, "diff", "--name-only", "main", checkout.branch) == "c"


def test_an_ignored_file_that_was_committed_and_taken_out_again_leaves_the_branch(home, repository, make):
    checkout, path = make()
    write_files(path, {"dev.db": "rows"})
    for command in ("add --force dev.db", "commit -m Oops", "rm --cached dev.db"):
        git(path, *command.split())
    save_result(home, checkout)
    assert git(repository, "diff", "--name-only", "main", checkout.branch) == ""


def test_what_is_left_is_committed_without_secrets_and_runs_nothing(home, repository, make, tmp_path):
    git(repository, "config", "filter.tidy.clean", "./tidy")
    git(repository, "config", "filter.tidy.required", "true")
    git(repository, "config", "core.hooksPath", "hooks")
    checkout, path = make()
    make_repository(path / "nested", {"x": ""})
    write_files(path, {"a": "2\n", "id_rsa": "k", "deploy.key": "k", "x.db": "", "-odd\nname": ""})
    git(path, "add", "deploy.key")
    write_files(path, {".gitattributes": "*.nb filter=tidy\n", "notes.nb": "", "hooks/x": ""})
    for name in ("tidy", "hooks/reference-transaction", "hooks/post-index-change"):
        script(path / name, f"touch {tmp_path}/ran")
    (path / "b").unlink()

    assert save_result(home, checkout) == ["deploy.key", "id_rsa", "nested/", "notes.nb", "x.db"]
    assert not (tmp_path / "ran").exists()
    files = git(repository, "ls-tree", "--name-only", "-z", checkout.branch).split("\0")[:-1]
    assert files == ["-odd\nname", ".gitattributes", ".gitignore", "a", "hooks", "tidy"]
    assert git(path, "rev-parse", "HEAD") == checkout.commit
    assert git(path, "diff", "--cached", "--name-only") == ""
    commit = checkout.commit
    save_result(home, checkout)
    assert checkout.commit == commit


@pytest.mark.parametrize("is_after", [False, True])
@pytest.mark.parametrize("ref", ["HEAD", "refs/heads/sayso/"])
def test_a_kill_at_the_move_of_a_ref_is_made_up_for(home, repository, make, ref, is_after):
    def killed(self, *words, text=Git.text, **options):
        if words[0] != "update-ref" or not words[3].startswith(ref):
            return text(self, *words, **options)
        if is_after:
            text(self, *words, **options)
        raise KeyboardInterrupt

    checkout, folder = make()
    (folder / "made").write_text("1")
    with mock.patch.object(Git, "text", killed), pytest.raises(KeyboardInterrupt):
        save_result(home, Checkout.around(home, checkout.path))
    save_result(home, again := Checkout.around(home, checkout.path))
    assert (again.branch, git(repository, "show", f"{checkout.branch}:made")) == (checkout.branch, "1")
    assert not git(folder, "status", "--porcelain")


def test_an_index_that_a_kill_left_behind_its_branch_catches_up(home, repository, make):
    checkout, path = make()
    write_files(path, {"a": "2\n"})
    git(path, "commit", "-am", "The job's own")
    git(path, "read-tree", "HEAD~")
    save_result(home, checkout)
    assert git(repository, "log", "-1", "--format=%s", checkout.branch) == "The job's own"
    assert not git(path, "status", "--porcelain")
    assert not holds_work(checkout)


@pytest.mark.parametrize("then", ["echo 1 > a", "echo 3 > a", "rm a", "rm a; mkdir a; touch a/b"])
def test_a_version_that_was_only_staged_gets_a_commit_of_its_own(home, repository, make, then):
    checkout, path = make()
    subprocess.run(f"echo 2 > a; git add a; {then}", shell=True, cwd=path, check=True)
    assert save_result(home, checkout) == []
    assert git(repository, "show", f"{checkout.branch}~:a") == "2"
    assert git(repository, "rev-parse", f"{checkout.branch}~2") == git(repository, "rev-parse", "main")
    assert not git(path, "status", "--porcelain")
    assert not holds_work(checkout)


@pytest.mark.parametrize("then", ["echo 2 > id_rsa", "rm id_rsa"])
def test_a_secret_that_was_only_staged_stays_staged_and_off_the_branch(home, repository, make, then):
    checkout, path = make()
    commands = f"echo key | tee a id_rsa; git add .; echo 3 > a; {then}"
    subprocess.run(commands, shell=True, cwd=path, check=True)
    assert save_result(home, checkout) == ["id_rsa"]
    assert git(repository, "log", "--format=", "--name-only", f"main..{checkout.branch}").split() == ["a"] * 2
    assert git(path, "show", ":id_rsa") == "key"
    assert holds_work(checkout)


def test_a_staged_version_is_saved_beside_the_conflict_of_a_stash(home, repository, make):
    checkout, path = make()
    for text, command in (("2", "stash"), ("3", "commit -am Three")):
        write_files(path, {"a": text})
        git(path, *command.split())
    subprocess.run("git stash pop; echo 2 > b; git add b; echo 3 > b", shell=True, cwd=path, check=True)
    save_result(home, checkout)
    assert "<<<<" in git(repository, "show", f"{checkout.branch}:a")
    assert [git(repository, "show", f"{checkout.branch}{back}:b") for back in ("~", "")] == ["2", "3"]


@pytest.mark.parametrize(
    ("then", "files"),
    [
        ("mv lib moved; ln -s moved lib", "lib moved/c"),
        ("git rm -r lib; ln -s . lib", "lib"),
        ("rm -r lib; ln -s lib lib", "lib"),
        ("rm -r lib; touch lib", "lib"),
        ("git rm -r --cached lib; echo lib >> .gitignore", ""),
    ],
)
def test_the_branch_follows_what_became_of_a_folder(home, repository, make, then, files):
    write_files(repository, {"lib/c": "", "other": ""})
    git(repository, "add", ".")
    git(repository, "commit", "-m", "Second")
    checkout, path = make()
    subprocess.run(then, shell=True, cwd=path, check=True)
    save_result(home, checkout)
    found = git(repository, "ls-tree", "-r", "--name-only", checkout.branch).split()
    assert found == [".gitignore", "a", "b", *files.split(), "other"]
    assert not git(path, "status", "--porcelain")


@pytest.mark.parametrize("mark", ["", "--assume-unchanged", "--skip-worktree"])
def test_a_change_that_git_was_told_to_overlook_is_saved(home, repository, make, mark):
    git(repository, "config", "core.ignoreStat", str(not mark))
    checkout, path = make()
    if mark:
        git(path, "update-index", mark, "a", "b")
    write_files(path, {"a": "changed\n"})
    (path / "b").unlink()
    assert holds_work(checkout)
    save_result(home, checkout)
    changed = git(repository, "diff", "--name-only", "main", checkout.branch).split()
    assert changed == (["a"] if mark == "--skip-worktree" else ["a", "b"])


def test_an_unfinished_merge_is_saved_and_stays_unfinished(home, repository, make):
    checkout, path = make()
    for branch in ("main", checkout.branch):
        git(path, "switch", branch)
        write_files(path, {"a": branch})
        git(path, "commit", "-am", branch)
    with pytest.raises(AssertionError):
        git(path, "merge", "main")
    save_result(home, checkout)
    assert "<<<<" in git(repository, "show", f"{checkout.branch}:a")
    assert git(path, "status", "--short") == "UU a"


@pytest.mark.parametrize(
    ("command", "files"), [("checkout", [".gitignore", "a", "b", "page"]), ("switch", ["page"])]
)
def test_work_on_an_orphan_branch_with_no_commit_is_saved(home, repository, make, command, files):
    checkout, path = make()
    git(path, command, "--orphan", "pages")
    write_files(path, {"page": "", "id_rsa": "secret"})
    git(path, "add", "id_rsa")
    assert save_result(home, checkout) == ["id_rsa"]
    assert git(repository, "ls-tree", "--name-only", checkout.branch).split() == files
    assert git(path, "status", "--short") == "?? id_rsa"


def test_a_path_that_git_does_not_allow_is_named(home, repository, make):
    checkout, path = make()
    write_files(path, {"GIT~1/notes": "1", "b": "2"})
    assert save_result(home, checkout) == ["GIT~1/notes"]
    assert git(repository, "diff", "--name-only", "main", checkout.branch) == "b"


def test_an_empty_orphan_branch_leaves_the_result_as_it_was(home, repository, make):
    checkout, path = make()
    git(path, "switch", "--orphan", "pages")
    assert (save_result(home, checkout), holds_work(checkout)) == ([], False)
    assert git(repository, "rev-parse", checkout.branch) == git(repository, "rev-parse", "main")


@pytest.mark.parametrize(
    ("commands", "named"),
    [
        (["stash"], ["refs/stash"]),
        (["switch --detach", "commit -am Try", "tag --create-reflog try", "switch -"], ["refs/tags/try"]),
        (["switch -c side", "commit -am Side", "switch main"], ["refs/heads/side"]),
        (["commit -am Work", "switch --orphan pages"], ["refs/heads/{}"]),
        (["switch -c side", "commit -am Side", "switch -", "merge side"], []),
        (["switch --detach", "commit -am Try", "switch -", "merge HEAD@{1}"], []),
        (["commit -am Work", "commit --amend -m Better", "rebase --force-rebase main"], []),
    ],
)
def test_commits_that_the_job_has_moved_away_from_are_named(home, make, commands, named):
    checkout, path = make()
    write_files(path, {"a": "2"})
    for command in commands:
        git(path, *command.split())
    assert save_result(home, checkout) == [ref.format(checkout.branch) for ref in named]


@pytest.mark.parametrize(
    "then",
    [
        ["switch main"],
        ["switch --detach main"],
        ["switch --orphan pages"],
        ["switch --orphan pages", "commit --allow-empty -m Pages"],
    ],
)
def test_the_last_commit_on_a_detached_head_is_named_until_the_user_has_it(home, repository, make, then):
    checkout, path = make()
    for subject in ("One", "Two"):
        git(path, "switch", "--detach")
        git(path, "commit", "--allow-empty", "-m", subject)
    last = git(path, "rev-parse", "HEAD")
    for command in then:
        git(path, *command.split())
    assert (save_result(home, checkout), holds_work(checkout)) == ([f"commit {last[:12]}"], True)
    git(repository, "fetch", path, f"{last}:refs/heads/rescued")
    assert (save_result(home, checkout), holds_work(checkout)) == ([], False)


def test_work_is_saved_and_named_after_the_user_has_pruned_a_branch(home, repository, make):
    git(repository, "branch", "old", git(repository, "commit-tree", "-m", "Old", "HEAD^{tree}"))
    checkout, path = make()
    for command in ("branch -D old", "gc --prune=now"):
        git(repository, *command.split())
    git(path, "switch", "--detach")
    git(path, "commit", "--allow-empty", "-m", "Try")
    last = git(path, "rev-parse", "HEAD")
    git(path, "switch", "--quiet", "-")
    write_files(path, {"c": ""})
    assert save_result(home, checkout) == [f"commit {last[:12]}"]
    assert git(repository, "diff", "--name-only", "main", checkout.branch) == "c"


@pytest.mark.parametrize("taking", ["checkout {}", "branch --force {} main~", "branch -D {}"])
def test_a_branch_that_the_user_has_taken_is_left_alone(home, repository, make, taking):
    git(repository, "commit", "--allow-empty", "-m", "Second")
    checkout, path = make()
    first = checkout.branch
    git(repository, *taking.format(first).split())
    before = git(repository, "for-each-ref", f"refs/heads/{first}")
    write_files(path, {"c": ""})
    save_result(home, checkout)
    assert Checkout.around(home, str(path)).branch == f"{first}-2"
    assert git(repository, "diff", "--name-only", "main", f"{first}-2") == "c"
    assert git(repository, "for-each-ref", f"refs/heads/{first}") == before

    git(repository, "checkout", checkout.branch)
    assert not remove_checkout(home, checkout, with_branch=True)
    assert (repository / "c").exists()


@pytest.mark.parametrize(
    ("files", "commands"),
    [
        ({"c": ""}, []),
        ({"new.db": ""}, []),
        ({"a": "2"}, ["stash"]),
        ({"a": "2"}, ["switch -c side", "commit -am Side", "switch -"]),
    ],
)
def test_work_that_is_only_in_the_checkout_is_noticed(home, make, files, commands):
    checkout, path = make()
    write_files(path, {"package.json": "{}", "node_modules/m/x.js": "", "venv/pyvenv.cfg": ""})
    save_result(home, checkout)
    assert git(path, "diff", "--name-only", "main") == "package.json"
    assert not holds_work(checkout)
    write_files(path, files)
    for command in commands:
        git(path, *command.split())
    assert holds_work(checkout)


def test_a_folder_without_a_usable_repository(home, tmp_path, repository):
    (folder := tmp_path / "plain").mkdir()
    assert make_checkout(home, str(folder), "Task", ()) is None
    git(folder, "init")
    with pytest.raises(SaysoError, match="no commit"):
        make_checkout(home, str(folder), "Task", ())
    git(repository, "branch", "sayso")
    with pytest.raises(SaysoError, match=r"--here.*'refs/heads/sayso' exists"):
        make_checkout(home, str(repository), "Task", ())
    assert not home.checkouts_dir.exists()
