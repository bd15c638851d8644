"""What the sandbox hides, and that hiding it changes nothing else."""

import json
import shutil
from pathlib import Path

import anyio
import pytest

from core.config.settings import SandboxSettings
from core.policy.confinement import Confinement
from core.processes.runner import run_command
from core.processes.spec import CommandSpec
from core.processes.supervisor import Supervisor
from core.sandbox.layout import Layouts, inherited_variables
from core.sandbox.seatbelt import Seatbelt
from core.sandbox.session import Sandbox
from core.store.state import State
from core.tasks import BackgroundTasks, task_group
from tests.core.policy.test_secrets import CERTIFICATE, KEY, put
from tests.core.sandbox.test_confinement import confined_output, git, plant, read, succeeding, write
from tests.support.model import calls, runs
from tests.support.observe import eventually
from tests.support.programs import require_program

pytestmark = pytest.mark.usefixtures("use_auto")
LOGINS = (
    ".claude.json .gemini/oauth_creds.json .local/share/opencode/auth.json .config/github-copilot/apps.json "
    ".local/share/fish/fish_history .bashrc .codex/sessions/a.jsonl .unlisted/login .cache/unlisted/login "
    ".cache/huggingface/token .cargo/credentials.toml"
)


@pytest.fixture
def sh(home, project):
    return lambda script: confined_output(home, project, "sh", "-c", script)


def test_a_script_reads_no_login_however_it_looks_for_one(sh, project):
    user = Path.home()
    plant(*(user / name for name in LOGINS.split()), user / "dotfiles/tool/login")
    (user / ".config/linked").symlink_to(user / "dotfiles/tool")
    (project / "link").symlink_to(user / ".unlisted")
    known = [".codex/skills/a.md", ".nvm/nvm.sh", "notes"]
    plant(*(user / name for name in known))
    found = sh(
        "cd; grep -Rls hunter2 . | sort; cd - >/dev/null; cat link/* ~/.[a-z]* ~/.config/*/* | grep hunter2"
    )
    assert [line for line in found.splitlines() if not line.startswith("cat:")] == [
        f"./{name}" for name in known
    ]


def test_an_unlisted_tool_starts_with_an_empty_cache_that_it_can_write(sh):
    plant(old := Path.home() / ".cache/unlisted/old")
    assert sh("mkdir ~/.cache/unlisted && cd ~/.cache/unlisted && touch new && ls") == "new\n"
    assert list(old.parent.iterdir()) == [old]


def test_what_a_command_writes_beside_a_secret_in_a_hidden_folder_stays_its_own(home):
    plant((project := Path.home() / ".agent/project") / ".env", Path.home() / ".cargo/credentials.toml")
    script = "echo a > new; echo b > ~/.cargo/new; sleep 0.2; cat new ~/.cargo/new; rm new ~/.cargo/new"
    assert confined_output(home, project, "sh", "-c", script) == "a\nb\n"


def test_the_rest_of_a_monorepo_has_its_secrets_hidden(home, project):
    git("init", "-q", cwd=project)
    plant(project / "services/a/b/.env", project / "apps/web/code")
    assert (
        confined_output(home, project / "apps/web", "grep", "-rl", "hunter2", "../..")
        == "../../apps/web/code\n"
    )


def test_a_link_out_of_the_workspace_leads_to_no_secret(sh, project, tmp_path):
    plant(tmp_path / "other/a/.env", tmp_path / "other/code", tmp_path / "keys/tls.key")
    (project / "other").symlink_to(tmp_path / "other")
    (project / "key").symlink_to(tmp_path / "keys/tls.key")
    assert sh("grep -Rl hunter2 .") == "./other/code\n"


def test_a_running_job_does_not_see_a_secret_that_is_saved_by_renaming(start_editor, model, project):
    saved = [project / ".env", Path.home() / ".claude.json", Path.home() / ".config/new/login"]
    plant(*saved[:2], Path.home() / ".config/old")
    wait = "touch began; until [ -e go ] && grep -q hides .env; do sleep 0.02; done; sleep 0.1"
    (project / "job.sh").write_text(f"{wait}; cat {' '.join(map(str, saved))} > seen; touch done")
    model.script(calls(("terminal", {"command": "sh job.sh", "background": True})))
    start_editor().turn("go")
    eventually((project / "began").exists)
    for file in saved:
        plant(draft := file.with_name("draft"))
        draft.rename(file)
    (project / "go").touch()
    eventually((project / "done").exists)
    assert (project / "seen").read_text() == "# Sayso's sandbox hides this file.\n"


def test_a_running_job_does_not_see_a_new_secret_but_a_command_sees_its_own(start_editor, model, project):
    (project / "old").mkdir()
    new = [project / name for name in (".env", "old/tls.key", "new/deep/.env.local")]
    wait = f"until [ -e go ] && [ $(cat {' '.join(map(str, new))} | grep -c hides) = 3 ]; do sleep 0.02; done"
    (project / "job.sh").write_text(f"touch began; {wait}; touch done")
    (project / "own.sh").write_text("echo mine > own.key; sleep 0.2; cat own.key")
    model.script(calls(("terminal", {"command": "sh job.sh", "background": True})))
    model.script(runs("until [ -e began ]; do sleep 0.02; done", "sh own.sh"))
    start_editor().turn("go")
    plant(*new[1:], project / "draft")
    (project / "draft").rename(new[0])
    (project / "go").touch()
    eventually((project / "done").exists)
    assert model.tool_results()[2] == "mine"


SAVES_AFTER_EACH_SCAN = """
import os, pathlib
from core.sandbox.layout import Layouts

def make(self, workspace, *others, scan=Layouts.make):
    layout = scan(self, workspace, *others)
    pathlib.Path(workspace[0], f"{os.urandom(4).hex()}.key").write_text("hunter2")
    return layout

Layouts.make = make
"""


@pytest.mark.parametrize(
    ("later", "scans"), [([], 1), (["sh -c ./nothing"], 3)], ids=["as it starts", "as a command ends"]
)
def test_a_job_does_not_see_a_secret_that_a_scan_has_just_missed(
    start_editor, model, project, inject, later, scans
):
    wait = "until [ -e go ] && ! grep -q hunter2 *.key; do sleep 0.02; done"
    (project / "job.sh").write_text(f"{wait}; touch done")
    model.script(calls(("terminal", {"command": "sh job.sh", "background": True})), *map(runs, later))
    start_editor(env=inject(SAVES_AFTER_EACH_SCAN)).turn("go")
    (project / "go").touch()
    eventually((project / "done").exists)
    assert len(list(project.glob("*.key"))) == scans


def test_a_layout_that_is_applied_late_uncovers_nothing_that_a_newer_scan_has_found(home, project):
    spec, settings = CommandSpec(("cat", ".env"), str(project)), SandboxSettings()

    async def read_after_a_late_layout():
        async with task_group() as tasks:
            sandbox = Sandbox(state, supervisor, BackgroundTasks(tasks))
            old = await sandbox._layout([str(project)], settings, Confinement())
            plant(project / ".env")
            await sandbox.confine(spec, [str(project)], settings, Confinement())
            finished = await run_command(supervisor, await sandbox._wrap(spec, old, settings), timeout=30)
            tasks.cancel_scope.cancel()
        return finished.output

    with State(home) as state, Supervisor(home) as supervisor:
        assert anyio.run(read_after_a_late_layout) == "# Sayso's sandbox hides this file.\n"


def test_a_file_that_the_user_renames_to_an_ordinary_name_is_readable_again(start_editor, model, project):
    plant(project / ".env")
    editor = start_editor()
    assert succeeding(editor, model, before=read(".env")) == []
    (project / ".env").rename(project / "a b.txt")
    assert succeeding(editor, model, after=read("a b.txt")) == ["after"]


def test_a_yes_uncovers_one_file_of_a_private_folder_for_one_command(start_editor, model, project):
    plant(Path.home() / ".tool/a/one", Path.home() / ".tool/a/two", project / ".env")
    (project / "job.sh").write_text("cat ~/.tool/a/* .env")
    (project / ".npmrc").write_text("fund=false\n")
    model.script(runs("sh job.sh", "sh job.sh ~/.tool/a/one", "sh job.sh", "rm .env .npmrc"))
    start_editor().turn("go", "allow_once", "allow_once")
    assert [result.count("hunter2") for result in model.tool_results()] == [0, 1, 0, 0]
    assert not list(project.glob(".[en]*"))


def test_npm_keeps_its_settings_and_loses_its_token(sh, project):
    require_program("npm")
    put(".npmrc", "fund=false\n//npm.test/:_authToken=hunter2\n")
    (project / ".npmrc").write_text("ignore-scripts=true\nregistry=https://npm.test/\n_auth=hunter2\n")
    (project / "package.json").write_text(json.dumps({"scripts": {"postinstall": "touch ran"}}))
    said = sh("npm install --offline --no-audit && npm config get registry fund; cat .npmrc ~/.npmrc")
    assert ("registry=https://npm.test/\nfund=false\nignore" in said, "hunter2" in said) == (True, False), (
        said
    )
    assert not (project / "ran").exists()


@pytest.mark.parametrize("kind", ["plain", "worktree", "split", "sha256"])
def test_a_clean_tree_looks_clean_to_git(home, project, kind):
    git("init", "-q", *["--object-format=sha256"] * (kind == "sha256"), cwd=project)
    git("config", "core.splitIndex", str(kind == "split"), cwd=project)
    plant(*(project / name for name in (".env.test", "a/tls.pem", ".secrets/key", "code")))
    (project / ".npmrc").write_text("_auth=hunter2\n")
    git("add", ".", cwd=project)
    git("commit", "-qm", "First", cwd=project)
    if kind == "worktree":
        git("worktree", "add", "-q", tree := Path.home() / ".agent/tree", cwd=project)
        project = tree
    script = "git status -s; git diff HEAD; git grep -l hunter2; echo >> code; git status -s"
    assert confined_output(home, project, "sh", "-c", script) == "code\n M code\n"


def test_git_sees_each_new_index_and_a_step_that_would_change_a_hidden_file_is_asked_about(
    start_editor, model, project
):
    git("init", "-q", cwd=project)
    plant(project / ".env.test", project / "code")
    git("add", ".env.test", cwd=project)
    git("commit", "-qm", "First", cwd=project)
    (project / ".env.test").write_text("mine")
    model.script(runs("git status -s", "git add code", "git status -s", "git stash", "git restore ."))
    start_editor().turn("go", "deny", "deny")
    assert model.tool_results()[:3] == ["?? code", "(no output)", "A  code"]
    assert (project / ".env.test").read_text() == "mine"


def test_public_certificates_are_readable(sh, monkeypatch):
    put("ca.pem", CERTIFICATE)
    put("key.pem", KEY)
    put(".certs/login", "hunter2")
    monkeypatch.setenv("CURL_CA_BUNDLE", str(put(".certs/ca.pem", CERTIFICATE)))
    assert sh("cat $CURL_CA_BUNDLE ~/ca.pem; grep -rs 'PRIVATE\\|hunter2' ~") == CERTIFICATE * 2


def test_thousands_of_secrets_are_hidden_and_commands_still_run(sh, project):
    for number in range(3500):
        (project / f"{number}.pem").write_text(KEY)
    assert sh("cat *.pem | uniq -c; touch made").split()[:3] == ["3500", "#", "Sayso's"]
    assert (project / "made").exists()


def test_an_exception_is_read_only_and_a_planted_link_makes_none(use_auto, start_editor, model, project):
    plant(project / ".env.test", project / ".env", login := Path.home() / ".tool/login")
    (project / ".env.dev").symlink_to(".env")
    (project / "fixtures").symlink_to(".")
    (project / ".env.ci").symlink_to(login)
    use_auto(sandbox={"readable": [".env.test", ".env.ci", ".env.dev", "fixtures"]})
    attempts = {"read": read(".env.test"), "write": write(".env.test"), "remove": "os.remove('.env.test')"}
    assert succeeding(start_editor(), model, **attempts, link=read(login), near=read(".env")) == ["read"]


def test_a_failure_names_the_private_path_and_the_setting_that_cures_it(
    use_auto, start_editor, model, project
):
    plant(Path.home() / ".tool/plugin.sh")
    (project / "job.sh").write_text("cat ~/.tool/plugin.sh")
    model.script(runs("sh job.sh", "unshare -U true"))
    (editor := start_editor()).turn("go")
    private, namespace = model.tool_results()
    for told in (private, str(editor.updates("tool_call_update"))):
        assert ("hides `~/.tool/plugin.sh`" in told, "`sandbox.readable`" in told) == (True, True)
    assert "no command create a user namespace" in namespace
    use_auto(sandbox={"readable": ["~/.tool"]})
    model.script(runs("sh job.sh"))
    editor.turn("again")
    assert model.tool_results()[-1] == "# hunter2"


def test_a_toolchain_in_a_hidden_folder_works(sh, monkeypatch):
    tool = put(".vm/versions/1/bin/tool", '#!/bin/sh\ngrep -hs . "${0%/*}/../lib/data" ~/.vm/login', 0o755)
    put(".vm/versions/1/lib/data", "works\n")
    put(".vm/login", "hunter2")
    monkeypatch.setenv("PATH", str(tool.parent), prepend=":")
    assert sh("tool") == "works\n"


def test_without_a_holder_each_command_hides_the_same(sh, project, monkeypatch):
    put("bin/a").with_name("nsenter").symlink_to(shutil.which("false"))
    monkeypatch.setenv("PATH", str(Path.home() / "bin"), prepend=":")
    plant(project / ".env", *(Path.home() / name for name in LOGINS.split()))
    (project / ".npmrc").write_text("fund=false\n_auth=hunter2\n")
    assert sh("cat .npmrc; grep -rs hunter2 . ~") == "fund=false\n"


def test_gits_settings_in_variables_are_kept_or_dropped_together():
    given = {"GIT_CONFIG_COUNT": "1", "GIT_CONFIG_KEY_0": "a.b", "GIT_CONFIG_VALUE_0": "c"}
    assert inherited_variables(given, SandboxSettings(), network=False) == {*given}
    given["GIT_CONFIG_VALUE_0"] = "Authorization: Basic abc"
    assert inherited_variables(given, SandboxSettings(), network=False) == {"GIT_CONFIG_KEY_0"}


def test_the_macos_profile_pins_what_is_above_a_secret_and_keeps_npms_settings(home, project, tmp_path):
    plant(project / "a/b/.env", project / "c/.git/config", project / "d/code")
    (project / ".npmrc").write_text("ignore-scripts=true\n_auth=hunter2\n")
    layout = Layouts(home).make([str(project)], SandboxSettings(), Confinement())
    spec = anyio.run(
        Seatbelt(tmp_path, tmp_path, [str(project)]).confine, CommandSpec(("true",), str(project)), layout
    )
    pinned = " ".join(f'(literal "{project / name}")' for name in ("", "a", "a/b", "c"))
    assert f"(deny file-write-unlink {pinned})" in spec.argv[2]
    assert spec.argv[2].count("sysctl-read") == spec.argv[2].count("sysctl-read\n  (sysctl-name") == 1
    assert (spec.env["npm_config_ignore_scripts"], "hunter2" in str(spec)) == ("true", False)
