"""A fetch, a push or `gh` runs outside the sandbox, and the rest of its command stays inside."""

import json
import os
from pathlib import Path

import pytest

from tests.core.sandbox.test_git import hidden_script, run
from tests.support.agent import MANUAL
from tests.support.git import git, make_repository, put_script
from tests.support.model import delegates, runs
from tests.support.observe import records
from tests.support.programs import sayso

pytestmark = pytest.mark.platforms("linux", reason="bubblewrap")


@pytest.fixture
def remote(project, use_auto):
    """The project's `origin`, in a folder that the sandbox hides."""
    make_repository(project)
    git(project, "clone", "--bare", ".", str(remote := Path.home() / ".remote.git"))
    git(project, "remote", "add", "origin", str(remote))
    git(project, "push", "-u", "origin", "main")
    return remote


@pytest.fixture
def editor(remote, start_editor, tmp_path):
    """Its `gh` needs a login that the sandbox hides, and prints its arguments and the files among them."""
    (Path.home() / ".login").write_text("logged in\n")
    show = 'for word; do [ -f "${word#*=}" ] && cat "${word#*=}" || echo "$word"; done'
    put_script(tmp_path / "bin/gh", "grep logged ~/.login || exit 4", 'echo "$*" >> ~/gh.log', show)
    return start_editor(env={"PATH": f"{tmp_path / 'bin'}:{os.environ['PATH']}"})


def run_with_answer(editor, model, command, answer="allow_once"):
    model.script(runs(command))
    turn = editor.prompt("go")
    editor.pick(editor.asked(), answer)
    editor.result_of(turn)
    return model.tool_results()[-1]


def add_commit(remote, branch, subject):
    commit = git(remote, "commit-tree", "-p", "main", "-m", subject, "main^{tree}")
    git(remote, "update-ref", f"refs/heads/{branch}", commit)


def test_a_fetch_and_a_pull_need_no_prompt_and_take_nothing_out(project, remote, editor, model):
    escape = Path.home() / "escaped"
    for hook in ("reference-transaction", "post-merge"):
        put_script(project / ".git/hooks" / hook, f"touch {escape} {hook}.tmp 2> /dev/null", "exit 0")
    add_commit(remote, "topic", "Topic")
    make = hidden_script(project, f"touch {escape}")
    run(editor, model, f"git fetch origin && git switch topic && {make}")
    add_commit(remote, "main", "Later")
    add_commit(remote, "topic", "Rewritten")
    run(editor, model, "git reset -q --keep main && git pull --ff-only", "git switch main && git pull")
    assert git(project, "log", "--format=%s", "topic") == "Rewritten\nLater\nFirst"
    assert git(project, "log", "--format=%s") == "Later\nFirst"
    assert (project / "post-merge.tmp").exists()
    assert not escape.exists()


def test_pre_push_runs_first_and_confined_and_its_failure_stops_the_push(project, remote, editor, model):
    escape = Path.home() / "escaped"
    put_script(project / ".git/hooks/pre-push", f"touch {escape}", "cat > refs.tmp", '[ "$MAY" = "$1" ]')
    result = run_with_answer(editor, model, "git commit --allow-empty -m Second && git push", "allow_session")
    assert "failed to push" in result
    assert git(remote, "log", "--format=%s") == "First"
    assert (
        (project / "refs.tmp").read_text().startswith(f"refs/heads/main {git(project, 'rev-parse', 'HEAD')}")
    )

    [result] = run(editor, model, "export MAY=origin; python3 -c pass && git push && git status -sb")
    assert result.endswith("## main...origin/main\n[Only `git push` ran outside the sandbox.]")
    assert git(remote, "log", "--format=%s") == "Second\nFirst"
    assert not escape.exists()


@pytest.mark.parametrize("answer", ["deny", "allow_once"])
def test_a_person_is_asked_if_pre_push_cannot_run_confined(project, remote, start_editor, model, answer):
    put_script(project / ".git/hooks/pre-push", f"touch {remote}/checked || {remote}/missing")
    result = run_with_answer(start_editor("--yolo"), model, "git commit --allow-empty -m B; git push", answer)
    assert "`pre-push` hook failed in the sandbox" in result
    assert (remote / "checked").exists() == (answer != "deny")
    assert git(remote, "log", "--format=%s").split() == (["First"] if answer == "deny" else ["B", "First"])


def test_a_new_branch_tracks_what_it_was_pushed_to(project, remote, editor, model):
    run(editor, model, "git switch -c topic origin/main && git commit --allow-empty -m B")
    pushed = run_with_answer(editor, model, "git push -u origin topic && git status -sb", "allow_session")
    assert "## topic...origin/topic\n" in pushed
    assert "push or `gh` outside the sandbox" in str(editor.updates("tool_call_update")[-1])
    records = map(json.loads, sayso("approvals", "log", "--json").stdout.splitlines())
    assert {("push" in each["title"], each["confined"]) for each in records} == {(True, False), (False, True)}
    ahead, _ = run(editor, model, "git commit -q --allow-empty -m C && git status -sb", "git push")
    assert ahead == "## topic...origin/topic [ahead 1]"
    git(remote, "update-ref", "refs/heads/topic", git(remote, "commit-tree", "-ptopic", "-mD", "main^{tree}"))
    run(editor, model, "git pull")
    assert git(project, "log", "--format=%s").split() == ["D", "C", "B", "First"]
    assert git(project, "status", "-sb") == "## topic...origin/topic"


def test_a_script_cannot_turn_a_push_into_another(project, remote, editor, model):
    script = hidden_script(
        project, "git push origin main:other", "git switch -c side", "git push -u origin HEAD"
    )
    result = run_with_answer(editor, model, f"{script}; git push -u origin HEAD", "allow_once")
    assert result.count("it is not what was allowed") == 3
    assert git(remote, "branch", "--format=%(refname:short)") == "main"


def test_a_repository_that_a_script_has_made_cannot_fetch_unasked(project, use_auto, start_editor, model):
    remote = make_repository(Path.home() / ".remote")
    plant = hidden_script(project, "git init -q", f"git remote add origin {remote}")
    [together] = run(editor := start_editor("--yolo"), model, f"{plant}; git fetch origin")
    assert "Could not read from remote" in together
    for command in ("git fetch origin", "git push origin main"):
        assert "a command may have made this" in run_with_answer(editor, model, command, "deny")
    assert git(project, "for-each-ref") == ""
    run_with_answer(editor, model, "git fetch origin")
    assert run(editor, model, "git fetch -q && git log --format=%s origin/main") == ["First"]


def test_gh_reads_unasked_and_sends_only_files_that_the_command_can_read(project, editor, model):
    (project / ".env").write_text("KEY=sesame\n")
    ride = hidden_script(project, "gh pr merge 1", "gh auth token")
    read, _ = run(
        editor,
        model,
        "gh -R a/b run view $(echo 7 | rev) | python3 -c 'print(input())'",
        f"gh pr list; {ride}",
    )
    assert read == "logged in"
    assert (Path.home() / "gh.log").read_text() == "-R a/b run view 7\npr list\n"

    body = "echo Hello > /tmp/body && gh pr comment 1 --body-file /tmp/body"
    assert "Hello" in run_with_answer(editor, model, body, "allow_session")
    swap = hidden_script(project, "ln -s .env note")
    piped, linked = run(
        editor, model, "echo Piped | gh pr comment 2 -F -", f"{swap}; gh pr comment 3 -F note"
    )
    assert "Piped" in piped
    assert "logged in" in linked
    assert "sesame" not in linked


def test_a_prompt_of_gits_that_expires_is_kept_for_a_retry_and_names_its_sub_agent(
    project, remote, use_auto, start_editor, model, home
):
    put_script(project / ".git/hooks/pre-push", f"touch {remote}/checked || {remote}/missing")
    use_auto(approvals=MANUAL | {"timeout": 0.2})
    editor = start_editor("--yolo")
    model.script(delegates("publish"))
    model.script_task("publish", runs("git commit --allow-empty -m B; git push"))
    editor.turn("go")
    use_auto()
    editor.forget()
    editor.turn("/retry", "allow_once")
    assert git(remote, "log", "-1", "--format=%s") == "B"
    prompts = [record.prompt for record in records(home) if record.prompt]
    assert prompts[0].reason.startswith("The sub-agent `publish` asks.")


def test_a_script_reads_through_gh_unasked_and_cannot_write(project, editor, model):
    put_script(project / "review.sh", "gh pr list", "gh pr merge 1")
    [result] = run(editor, model, "sh review.sh")
    assert "it is not what was allowed" in result
    assert (Path.home() / "gh.log").read_text() == "pr list\n"


def test_a_bare_push_does_not_go_to_origin_from_a_branch_that_tracks_another_remote(
    project, remote, editor, model
):
    git(project, "clone", "--bare", ".", str(private := remote.with_name(".private.git")))
    git(project, "remote", "add", "private", str(private))
    git(project, "push", "private", "main:fix")
    git(project, "config", "push.default", "current")
    run(editor, model, "git switch fix && git commit --allow-empty -m Fix")
    assert "`git push private fix`" in run_with_answer(editor, model, "git push")
    assert git(remote, "branch", "--list", "fix") == ""
    run_with_answer(editor, model, "git push private fix")
    assert git(private, "log", "-1", "--format=%s", "fix") == "Fix"
    git(project, "config", "remote.pushDefault", "origin")
    run_with_answer(editor, model, "git push")
    assert git(remote, "log", "-1", "--format=%s", "fix") == "Fix"


def test_a_runaway_pre_push_is_stopped_with_its_command(project, remote, use_auto, start_editor, model):
    use_auto(sandbox={"max_memory": "150MiB"})
    hold = "python3 -c 'import time; held = b\"x\" * (200 << 20); time.sleep(20)'"
    put_script(project / ".git/hooks/pre-push", "sleep 1", hold)
    first = "python3 -c 'import time; held = b\"x\" * (60 << 20); time.sleep(0.5)'"  # so it is measured early
    [result] = run(start_editor("--yolo"), model, f"{first}; git commit --allow-empty -m B; git push")
    assert "it used over 150 MiB of memory" in result
    assert git(remote, "log", "--format=%s") == "First"


def test_the_sandbox_is_not_blamed_for_what_failed_outside_it(project, editor, model, tmp_path):
    put_script(
        tmp_path / "bin/gh", 'echo "The token in $HOME/.login is bad. Run gh auth login" >&2', "exit 4"
    )
    outside, inside = run(editor, model, "gh pr list", f"gh pr list; {hidden_script(project, 'touch ../a')}")
    assert outside.endswith("[exit code 4]")
    assert "This ran in the sandbox" in inside


@pytest.mark.parametrize(
    "command",
    ["git pull", "git fetch && git merge origin/main", "git stash; git fetch; git merge; git stash pop"],
)
def test_a_merge_does_not_begin_if_its_fetch_brings_a_change_to_a_hidden_file(
    project, remote, editor, model, tmp_path, command
):
    git(project, "clone", str(remote), str(other := tmp_path / "other"))
    for name in (".env", "z"):
        (other / name).write_text("theirs\n")
    git(other, "add", ".")
    git(other, "commit", "-m", "Theirs")
    git(other, "push")
    (project / ".git/info/exclude").write_text(".env\n")
    (project / ".env").write_text("mine\n")
    (project / "a").write_text("edited\n")
    assert "Run it again" in run(editor, model, command)[0]
    assert git(project, "status", "--short") == "M a"
    run_with_answer(editor, model, command)
    assert git(project, "log", "-1", "--format=%s") == "Theirs"


def test_a_pull_that_adds_a_submodule_changes_no_file_until_it_is_allowed(
    project, remote, editor, model, tmp_path
):
    git(project, "clone", str(remote), str(other := tmp_path / "other"))
    (other / ".gitmodules").write_text('[submodule "lib"]\n\tpath = lib\n\turl = ../lib.git\n')
    git(other, "add", ".")
    git(other, "update-index", "--add", "--cacheinfo", f"160000,{git(other, 'rev-parse', 'HEAD')},lib")
    git(other, "commit", "-m", "Theirs")
    git(other, "push")
    result = run(editor, model, "git pull")[0]
    assert git(project, "status", "--short") == ""
    assert "Run it again" in result
    run_with_answer(editor, model, "git pull")
    assert git(project, "log", "-1", "--format=%s") == "Theirs"
