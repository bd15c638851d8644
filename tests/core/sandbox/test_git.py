"""Local git in `auto`: it runs confined and unasked, and only what is safe reaches the real repository."""

import os
import signal
from pathlib import Path
from shlex import quote

import pytest

from core.errors import SaysoError
from core.git import Checkout, Git
from core.sandbox import self_test
from core.sandbox.private_git.folder import private_mounts
from core.sandbox.private_git.state import commits_in
from core.sandbox.private_git.transaction import LockedError, Transaction
from tests.acp_server.serve.test_editor_terminal import Terminals
from tests.core.sandbox.test_confinement import confined_output
from tests.support.editor import PROMPT_METHODS
from tests.support.git import git, make_repository, put_script, refs_and_index
from tests.support.model import calls, runs
from tests.support.observe import eventually
from tests.support.programs import sayso

pytestmark = pytest.mark.platforms("linux", reason="bubblewrap")

# This kills the real process at its first call or return at which a file exists.
KILLER = """
import os, threading
def die(*_):
    if os.access({file!r}, os.F_OK):
        os.kill(os.getpid(), 9)
threading.setprofile(die)
"""


@pytest.fixture
def repository(project, use_auto):
    return make_repository(project)


def run(editor, model, *commands):
    """What the model is told of each command. None may bring a prompt."""
    asked = len(editor.sent(*PROMPT_METHODS))
    model.script(*map(runs, commands))
    editor.turn("go")
    assert len(editor.sent(*PROMPT_METHODS)) == asked, editor.said()
    return model.tool_results()[-len(commands) :]


def hidden_script(folder, *lines):
    """A command that the policy cannot read."""
    return f"sh {put_script(folder / f'.{os.urandom(4).hex()}.tmp', *lines).name}"


def test_everyday_work_reaches_the_real_repository_and_hooks_stay_confined(repository, start_editor, model):
    escape = Path.home() / "escaped"
    put_script(repository / ".git/hooks/pre-commit", f"touch hook.tmp {escape}", "exit 0")
    put_script(repository / ".git/hooks/reference-transaction", f"touch {escape} 2> /dev/null", "exit 0")
    results = run(
        start_editor(),
        model,
        "git switch -c topic && echo b > b && git add -A && git commit -m 'Add b' && git tag -a v1 -m one",
        hidden_script(
            repository, "echo c > c", "git add c", "git commit -m 'Add c'", "git branch -m renamed"
        ),
        "echo 1 >> a && git stash && echo 2 >> a && git stash push -m second && echo 3 >> b && git stash",
        "git stash drop && touch planned && git add -N planned && git mv c d && git status --short",
    )
    assert "[" not in results[-1]
    assert git(repository, "log", "--format=%s") == "Add c\nAdd b\nFirst"
    assert git(repository, "branch", "--format=%(HEAD)%(refname:short)") == " main\n*renamed".strip()
    assert git(repository, "describe", "HEAD~") == "v1"
    assert git(repository, "status", "--short") == "R  c -> d\n?? planned"
    assert git(repository, "stash", "list", "--format=%gs").startswith("On renamed: second\nWIP on renamed")
    assert git(repository, "stash", "show", "-p").endswith("+2")
    logs = repository / ".git/logs/refs"
    assert all("sayso" in (logs / ref).read_text() for ref in ("heads/renamed", "tags/v1"))
    assert (repository / "hook.tmp").exists()
    assert not escape.exists()
    git(repository, "fsck", "--strict")


def test_a_conflict_is_resolved_over_several_commands_in_a_linked_worktree(repository, start_editor, model):
    linked = repository.with_name("linked")
    git(repository, "worktree", "add", "-b", "topic", str(linked))
    for folder in (repository, linked):
        (folder / "a").write_text(f"{folder.name}\n")
        git(folder, "commit", "-am", f"In {folder.name}")
    editor = start_editor(cwd=linked)
    assert "Only the sandbox knows" in run(editor, model, "git rebase main")[0]
    assert git(linked, "status", "--short") == "UU a"
    git(repository, "tag", "meanwhile")
    run(editor, model, "echo both > a && git add a", "git rebase --continue")
    assert git(linked, "log", "--format=%s") == "In linked\nIn project\nFirst"
    assert git(linked, "status", "--short", "--branch") == "## topic"

    before = refs_and_index(repository)
    [result] = run(editor, model, hidden_script(linked, "git update-ref refs/heads/main topic"))
    assert "`refs/heads/main` is checked out in" in result
    assert refs_and_index(repository) == before


def test_a_merge_that_the_person_has_taken_back_is_over(repository, start_editor, model):
    editor = start_editor()
    run(
        editor,
        model,
        "git switch -c side && echo x > a && git commit -am X",
        "git switch - && echo y > a && git commit -am Y",
        "git merge side",
    )
    git(repository, "reset", "--hard")
    run(editor, model, "git commit --allow-empty -m Z")
    assert git(repository, "log", "--format=%s") == "Z\nY\nFirst"


def test_a_commit_that_the_person_makes_meanwhile_is_kept_and_so_is_the_agents(
    repository, start_editor, model, tmp_path
):
    editor = start_editor()
    wait = "touch began.tmp; until [ -e go.tmp ]; do sleep 0.02; done"
    model.script(runs(f"{wait}; echo b > b; git add b; git commit -m Agent"), runs("git log --format=%s"))
    turn = editor.prompt("go")
    eventually((repository / "began.tmp").exists)
    git(repository, "commit", "--allow-empty", "-m", "Person")
    (repository / "go.tmp").touch()
    editor.result_of(turn)
    told, log = model.tool_results()[-2:]
    assert "somebody else changed `refs/heads/main`" in told
    assert "did not reach the repository" in editor.said()
    assert log == git(repository, "log", "--format=%s") == "Person\nFirst"
    [bundle] = tmp_path.rglob("*.bundle")
    git(repository, "fetch", str(bundle), "main:rescued")
    assert git(repository, "log", "--format=%s", "rescued") == "Agent\nFirst"


@pytest.mark.parametrize("file", ["index.lock", "index.sayso", "a new object", "refs/heads/topic"])
def test_a_kill_during_an_import_leaves_all_of_it_or_none_and_no_lock(
    repository, start_editor, model, inject, file
):
    (repository / "b").write_text("b\n")
    blob, before = git(repository, "hash-object", "b"), refs_and_index(repository)
    path = repository / ".git" / (f"objects/{blob[:2]}/{blob[2:]}" if file == "a new object" else file)
    model.script(runs("git switch -c topic && git add b && git commit -m B && echo c > b && git stash"))
    (editor := start_editor(env=inject(KILLER.format(file=str(path))))).prompt("go")
    assert editor.process.wait(60) == -signal.SIGKILL
    eventually(lambda: not list(repository.glob(".git/index.*")))
    if file.startswith("index"):
        assert refs_and_index(repository) == before
        assert "Sayso was killed" in run(start_editor(), model, "true")[0]
    else:
        assert git(repository, "status", "--short", "--branch") == "## topic"
        assert git(repository, "log", "--format=%s") == "B\nFirst"
        assert git(repository, "stash", "show", "-p").endswith("+c")


def test_a_branch_is_renamed_to_a_name_below_its_own_and_back(repository, start_editor, model):
    git(repository, "switch", "-c", "fix")
    editor = start_editor()
    for name in ("fix/login/form", "fix"):
        assert run(editor, model, f"git branch -m {name}") == ["(no output)"]
        assert git(repository, "branch") == f"* {name}\n  main"
    for command, name in (("/undo", "fix/login/form"), ("/redo", "fix")):
        editor.turn(command, "allow_once")
        assert git(repository, "branch") == f"* {name}\n  main"

    before = refs_and_index(repository)
    wait = "touch began.tmp; until [ -e go.tmp ]; do sleep 0.02; done"
    model.script(runs(f"{wait}; git branch -m fix/a; git tag v"))
    turn = editor.prompt("go")
    eventually((repository / "began.tmp").exists)
    git(repository, "tag", "v/1")
    (repository / "go.tmp").touch()
    editor.result_of(turn)
    assert "'refs/tags/v/1' exists" in model.tool_results()[-1]
    git(repository, "tag", "-d", "v/1")
    assert refs_and_index(repository) == before


def test_names_and_messages_reach_the_repository_as_text(repository, start_editor, model):
    name = "Á'$(touch${IFS}$HOME/ran)\"`;#)"
    script = hidden_script(
        repository, f"git switch -c {quote(name)}", "echo b > a", f"git stash -m {quote(name)}"
    )
    run(start_editor(), model, script)
    assert git(repository, "branch", "--show-current") == name
    assert git(repository, "stash", "list", "--format=%gs") == f"On {name}: {name}"
    assert not (Path.home() / "ran").exists()


def test_a_write_that_fails_or_hangs_is_named_and_only_its_own_lock_is_removed(repository):
    checkout = Checkout(str(repository), *[str(repository / ".git")] * 2)
    lock = repository / ".git/index.lock"
    for command, seconds, cause in (
        ("printf 'no\\nroom' >&2 && false", 60, "no room"),
        ("sleep 100", 0.01, "git was stopped"),
    ):
        with Transaction(Git(["git"])) as transaction:
            transaction.lock_index(checkout)
            transaction._seconds = seconds
            with pytest.raises(SaysoError, match=cause):
                transaction.commit([command, f"touch {repository}/later"])
        assert (lock.exists(), (repository / "later").exists()) == (False, False)
    lock.touch()
    with Transaction(Git(["git"])) as transaction, pytest.raises(LockedError):
        transaction.lock_index(checkout)
    assert lock.exists()


def test_a_lock_delays_the_import_until_the_next_command(repository, start_editor, model):
    editor, before = start_editor(), refs_and_index(repository)
    (lock := repository / ".git/refs/heads/main.lock").touch()
    assert "main.lock" in run(editor, model, "echo b > b && git add b && git commit -m B")[0]
    assert refs_and_index(repository) == before
    lock.unlink()
    run(editor, model, "true")
    assert git(repository, "log", "--format=%s") == "B\nFirst"
    assert git(repository, "status", "--short") == ""


def test_no_script_changes_the_config_or_hooks_or_gets_something_unsafe_in(repository, start_editor, model):
    (repository / ".env").write_text("KEY=real\n")
    before, config = refs_and_index(repository), (repository / ".git/config").read_text()
    commit = "git rev-parse HEAD"
    attempts = {
        "has been taken back": "git config core.fsmonitor ./evil",
        "Read-only": "echo evil > .git/hooks/pre-commit",
        "stand-in": "git add -f .env && git commit -m Secret",
        "as a submodule": f"git update-index --add --cacheinfo 160000,$({commit}),sub",
        "`git index-pack` failed": "git branch bad $(git commit-tree -m Bad $(printf "
        "'040000 tree %s\\t.git\\n' $(git write-tree) | git mktree))",
        "HEAD names neither": r"printf 'ref: refs/heads/a\0b' > .git/HEAD",
        "did not reach": "rm -rf .git/*",
    }
    commands = [hidden_script(repository, line) for line in attempts.values()]
    *results, after = run(start_editor(), model, *commands, "git config core.fsmonitor; git log --format=%s")
    assert [words for words, result in zip(attempts, results, strict=True) if words not in result] == []
    assert after == "First"
    assert refs_and_index(repository) == before
    assert (repository / ".git/config").read_text() == config
    assert not (repository / ".git/hooks/pre-commit").exists()


def test_hidden_files_stay_out_of_commits_and_stashes(repository, start_editor, model):
    (repository / "tracked.key").write_text("old\n")
    git(repository, "add", "tracked.key")
    git(repository, "commit", "-m", "Key")
    (repository / ".env").write_text("KEY=real\n")
    (repository / "staged.key").write_text("sesame\n")
    git(repository, "add", "staged.key")
    editor = start_editor()
    script = hidden_script(repository, "echo b > b", "git add -A", "git commit -m B")
    shown, _ = run(editor, model, "git diff --cached", script)
    assert "sesame" not in shown
    assert git(repository, "show", "--name-only", "--format=") == "b"
    assert git(repository, "status", "--short") == "A  staged.key\n?? .env"
    assert "S" not in git(repository, "ls-files", "-t").split()

    (repository / "tracked.key").write_text("new\n")
    model.script(runs("git stash"))
    turn = editor.prompt("go")
    asked = editor.asked()
    assert "it would change `tracked.key`" in str(asked)
    editor.pick(asked, "deny")
    editor.result_of(turn)


@pytest.mark.parametrize("answer", ["deny", "allow_once"])
def test_dropping_what_the_session_did_not_make_is_asked_about(repository, start_editor, model, answer):
    git(repository, "branch", "theirs", git(repository, "commit-tree", "-m", "Precious", "HEAD^{tree}"))
    editor = start_editor()
    run(
        editor,
        model,
        "git commit --allow-empty -m Mine",
        "git reset --hard HEAD~",
        "git commit --amend --no-edit",
    )
    model.script(runs(hidden_script(repository, "git branch -D theirs")))
    turn = editor.prompt("go")
    asked = editor.asked()
    assert "Precious" in str(asked)
    editor.pick(asked, answer)
    editor.result_of(turn)
    assert ("theirs" in git(repository, "branch")) == (answer == "deny")


def test_no_rewrite_stash_or_other_yes_hides_a_drop(repository, start_editor, model):
    git(repository, "branch", "theirs", git(repository, "commit-tree", "-m", "Old", "HEAD^{tree}"))
    (repository / "a").write_text("precious\n")
    git(repository, "commit", "-am", "Precious")
    editor, before = start_editor(), git(repository, "rev-parse", "main")
    for beside, *lines in (
        ("git branch -D theirs;", "git reset -q --soft HEAD~"),
        ("", "echo gutted > a", "git commit -a --amend --no-edit"),
        ("", "echo more > a", "git stash", "git reset -q --hard HEAD~"),
    ):
        model.script(runs(beside + hidden_script(repository, *lines)))
        turn = editor.prompt("go")
        if beside:
            editor.pick(editor.asked(), "allow_once")
        asked = editor.asked()
        assert "Precious" in str(asked)
        editor.pick(asked, "deny")
        editor.result_of(turn)
        assert git(repository, "rev-parse", "main") == before


def test_a_rebase_keeps_a_commit_and_an_amend_or_a_lost_merge_does_not(repository):
    def made(*parents, tree="HEAD^{tree}"):
        commit = git(repository, "commit-tree", *(f"-p{each}" for each in parents), "-m", "Same", tree)
        return commits_in(Git(["git", "-C", str(repository)]), [commit], parents)[0]

    root, child = made(), made("HEAD")
    merge = made(root.id, child.id)
    assert merge.parents.split() == [root.id, child.id]
    assert child._replace(parents=root.id, tree="other").replaces(child)
    assert not child._replace(tree="other").replaces(child)
    assert not root.replaces(child)


def test_the_dry_run_asks_only_about_a_drop_that_loses_something(repository):
    git(repository, "branch", "merged")
    git(repository, "branch", "theirs", git(repository, "commit-tree", "-m", "Precious", "HEAD^{tree}"))
    expected = {
        "git branch -D merged; git stash clear; git reset --hard merged": 0,
        "git branch -D merged theirs": 2,
        "git reset --hard -- --output=written": 2,
    }
    test = "approvals", "test", "--mode", "auto", "--"
    assert {command: sayso(*test, command, cwd=repository).returncode for command in expected} == expected
    assert not (repository / "written").exists()


def test_settings_in_a_hidden_file_hold_and_signing_is_not_dropped(repository, start_editor, model):
    (Path.home() / ".ignored-at-work").write_text("*.log\n")
    (included := Path.home() / ".gitconfig-work").write_text(
        "[user]\nemail = me@work.example\n[core]\nexcludesFile = ~/.ignored-at-work\n"
    )
    git(repository, "config", "--global", f"includeIf.gitdir:{repository}/.path", str(included))
    run(editor := start_editor(), model, "touch b b.log && git add -A && git commit -m Work")
    assert git(repository, "show", "--name-only", "--format=%ae").split() == ["me@work.example", "b"]

    git(repository, "config", "commit.gpgSign", "true")
    unsigned = hidden_script(repository, "git commit --allow-empty --no-gpg-sign -m Unsigned")
    refused, stashed = run(editor, model, unsigned, "echo 1 > b && git stash -q")
    assert ("signs commits" in refused, stashed) == (True, "(no output)")
    assert git(repository, "log", "--format=%s") == "Work\nFirst"


def test_a_subfolder_commits_to_the_repository_around_it_even_the_first_time(
    project, use_auto, start_editor, model
):
    make_repository(project)
    git(project, "switch", "--orphan", "new")
    (folder := project / "app").mkdir()
    run(start_editor(cwd=folder), model, "touch 'é b' && git add . && git commit -m Root")
    assert git(project, "log", "--format=%s", "--name-only", "-z").split("\0")[:2] == ["Root", "\napp/é b"]
    assert git(project, "status", "--short") == ""


def test_a_hook_that_is_only_in_a_commit_is_warned_of(repository, start_editor, model):
    lines = "git switch -c side", "mkdir .husky", "echo x > .husky/pre-push", "git add .", "git commit -m H"
    run(editor := start_editor(), model, hidden_script(repository, *lines, "git switch main"))
    assert not (repository / ".husky").exists()
    assert ".husky/pre-push" in editor.said()


def test_a_hook_is_warned_of_wherever_git_takes_it_from(repository, start_editor, model):
    git(repository, "config", "core.hooksPath", "checks")
    (repository / "checks").mkdir()
    (repository / "checks/pre-push").symlink_to(put_script(repository / "lint.sh", "true"))
    lines = "echo : >> lint.sh", "git switch -c side", "touch checks/post-merge", "git add checks/post-merge"
    script = hidden_script(repository, *lines, "git commit -m H", "git switch main", "git notes add -m Note")
    [told] = run(editor := start_editor(), model, script)
    assert "`refs/notes/commits` stays in the sandbox" in told
    assert "lint.sh" in editor.said()
    assert "checks/post-merge" in editor.said()


def test_a_job_and_the_editors_terminal_commit_too(repository, start_editor, model, tmp_path):
    terminals = Terminals(tmp_path)
    editor = terminals.editor = start_editor(
        name="zed", capabilities={"terminal": True}, handlers=terminals.handlers
    )
    model.script(
        runs("git commit --allow-empty -m Terminal"),
        calls(("terminal", {"command": "git commit --allow-empty -m Job", "background": True})),
        calls(("job", {"id": 1, "wait": 20})),
    )
    editor.turn("go")
    assert terminals.processes
    assert git(repository, "log", "--format=%s") == "Job\nTerminal\nFirst"


def test_a_cancelled_command_keeps_its_commit_and_leaves_no_lock(repository, start_editor, model):
    editor = start_editor()
    model.script(
        runs(
            hidden_script(
                repository, "git commit --allow-empty -m Kept", "touch .git/index.lock up.tmp", "sleep 60"
            )
        )
    )
    turn = editor.prompt("go")
    eventually((repository / "up.tmp").exists)
    editor.cancel()
    editor.result_of(turn)
    assert git(repository, "log", "--format=%s") == "Kept\nFirst"
    run(editor, model, "git commit --allow-empty -m Next")
    assert git(repository, "log", "--format=%s") == "Next\nKept\nFirst"


def test_the_self_test_notices_a_private_folder_that_lends_for_writing(repository, home, monkeypatch):
    def careless(*folders):
        return [mount._replace(is_writable=True) for mount in private_mounts(*folders)]

    monkeypatch.setattr(self_test, "private_mounts", careless)
    with pytest.raises(SaysoError, match="got past its private git folder"):
        confined_output(home, repository, "true")


def test_status_works_where_a_filter_writes_to_the_folder_of_git_lfs(repository, start_editor, model):
    git(repository, "config", "filter.large.clean", "tee .git/lfs/copy")
    (repository / ".git/lfs/objects/00").mkdir(parents=True)
    (repository / ".gitattributes").write_text("a filter=large\n")
    [result] = run(start_editor(), model, "echo b > a && git diff a && cat .git/lfs/copy")
    assert result.endswith("-a\n+b\nb")
    assert not (repository / ".git/lfs/copy").exists()


def test_a_symbolic_branch_stays_one_through_imports_and_undos(repository, start_editor, model):
    git(repository, "symbolic-ref", "refs/heads/alias", "refs/heads/main")
    editor, before = start_editor(), refs_and_index(repository)
    for command in ("git commit --allow-empty -m B", "git branch -m trunk"):
        assert "did not reach" not in run(editor, model, command)[0]
        for verb in ("/undo", "/redo", "/undo"):
            assert "Warning" not in editor.turn(verb, "allow_once")
        assert git(repository, "symbolic-ref", "refs/heads/alias") == "refs/heads/main"
    for result in run(editor, model, "git branch -d alias", "git symbolic-ref refs/heads/b refs/heads/main"):
        assert "changes the symbolic ref" in result
    assert refs_and_index(repository) == before
