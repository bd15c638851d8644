"""`sayso run`, `attach`, `close` and `status --all`, through the real processes."""

import errno
import json
import os
import signal
import subprocess
import sys
from functools import partial
from pathlib import Path

import pexpect
import pytest

from acp_server.cli.jobs import logout_warning
from acp_server.detached.address import Address
from core.store.sessions import Sessions
from core.store.state import State
from tests.support.jobs import (
    all_sessions,
    git,
    hosts,
    make_repository,
    no_session_left,
    start,
    status_when,
    users_side,
    write_files,
)
from tests.support.model import STALL, Status, calls, runs, says
from tests.support.observe import eventually, outcomes
from tests.support.programs import SAYSO, require_program, sayso

pytestmark = pytest.mark.usefixtures(no_session_left.__name__)
EDITS = ("--mode", "accept_edits")


def writes(path, content="new\n"):
    return calls(("write_file", {"path": path, "content": content}))


@pytest.fixture
def repository(project, configure, model):
    configure(model=model.settings, approvals={"mode": "manual"})
    return make_repository(project, {"app/main.py": "print(1)\n", ".gitignore": "*.db\n.venv\n"})


@pytest.mark.platforms("linux", reason="bubblewrap")
def test_a_job_leaves_its_work_on_a_branch_and_nothing_else(repository, model):
    require_program("bwrap")
    write_files(repository, {"app/main.py": "mine\n", "app/dev.db": "rows", ".venv/pyvenv.cfg": ""})
    before = users_side(repository)
    commit = "git -c user.name=Agent -c user.email=agent@example.com commit --allow-empty -m Confined"
    model.script(runs(f"{commit}; cat dev.db main.py > seen; echo more > new.db"), says("All done."))
    done = sayso("run", "--wait", "-", cwd=repository / "app", input="Write what\nyou see")

    (name,) = done.stdout.splitlines()
    assert done.returncode == 0
    status = status_when(name, "idle")
    assert status.branch.startswith("sayso/write-what-you-see-")
    for words in (
        status.branch,
        f"sayso attach {name}",
        f"git merge {status.branch}",
        "uncommitted",
        "No transport",
        "No host",
        "All done.",
    ):
        assert words in done.stderr
    assert git(repository, "show", f"{status.branch}:app/seen") == "rowsprint(1)"
    assert git(repository, "log", "--format=%an", status.branch).split() == ["Sayso", "Agent", "Ada"]
    assert "`app/new.db`" in status.last_words
    assert "`.venv`" in str(model.requests[0])
    assert users_side(repository) == before

    assert status.branch in sayso("close", name[:10], check=True).stdout
    assert not hosts()
    listed = json.loads(sayso("status", "--all", "--json").stdout)
    assert (listed["open"], listed["state"], listed["branch"]) == (False, "finished", status.branch)
    assert "Kept" in sayso("prune", "--older-than", "2100-01-01", "--yes", check=True).stdout
    assert sayso("close", name, "--discard").returncode == 1
    sayso("close", name, "--discard", "--yes", check=True)
    assert git(repository, "branch", "--list", "sayso/*") == ""
    assert not Path(status.cwd).exists()


def test_a_job_is_read_kept_and_cleared_away_by_the_name_of_its_branch(repository, model):
    model.script(writes("done"), runs("touch other"))
    started = sayso("run", *EDITS, "--until", "test -e done", "Finish", cwd=repository, check=True)
    assert "until this check passes: test -e done" in started.stderr
    branch = status_when(name := started.stdout.strip(), "waiting").branch
    assert "still running" in sayso("changes", branch, "--all", check=True).stderr
    sayso("stop", branch.removeprefix("sayso/"), check=True)
    sayso("close", branch, check=True)
    shown = sayso("changes", branch, "--all", check=True)
    assert ("added    done" in shown.stdout, shown.stderr) == (True, "")

    git(repository, "merge", branch)
    assert "No session has" in sayso("close", branch[:-1], "--discard", "--yes").stderr
    sayso("close", branch, "--discard", "--yes", check=True)
    status_when(name, "discarded")
    assert ((repository / "done").exists(), git(repository, "branch", "--list", "sayso/*")) == (True, "")


def test_an_editor_lists_a_running_job_and_answers_it_and_a_killed_one_goes_on(desk, repository, model):
    model.script(runs("touch first"), runs("touch second"))
    name = start(repository, "--mode", "default", "Make files", *desk.flags)
    editor = desk.open()
    listed = editor.call("session/list", {"cwd": str(repository)})["sessions"]
    assert (name, str(repository)) in [(each["sessionId"], each["cwd"]) for each in listed]
    editor.call("session/load", {"sessionId": name, "cwd": str(repository), "mcpServers": []})
    editor.pick(editor.asked(), "allow_once")
    editor.asked()
    (host,) = hosts()
    host.kill()

    status = status_when(name, "interrupted")
    assert f"sayso run --resume {name}" in sayso("status", "--all").stdout
    assert sayso("run", "--wait", "--resume", name, "Go on").returncode == 0
    assert git(repository, "diff", "--name-only", "main", status.branch) == "first"


@pytest.mark.parametrize("desk", ["built in"], indirect=True)
def test_a_jobs_notice_gives_its_changes_its_branch_and_its_check(repository, desk, model, home):
    desk.listen(home)
    model.script(writes("done"))
    name = start(repository, *EDITS, "--until", "test -e done", "Finish")
    [(kind, title, detail)] = desk.notices(1)
    assert (kind, title) == ("finished", f"Finished: Finish ({repository.name})")
    lines = ["- added done (+1 -0)", f"Branch: {status_when(name, 'idle').branch}", "The check passed."]
    assert set(lines) <= set(detail.splitlines())


@pytest.mark.parametrize("desk", ["wrapped"], indirect=True)
def test_what_a_session_warns_of_as_it_opens_is_said_before_the_person_leaves(desk, repository, configure):
    configure(agent={"max_tokens": 100_000}, aprovals={"deny": ["make ship"]})
    said = sayso("run", *EDITS, "Look", *desk.flags, cwd=repository, check=True).stderr
    assert (said.count("warning: `agent.max_tokens` cannot stop"), said.count("NOT IN FORCE")) == (1, 1), said


def test_a_job_has_the_settings_of_its_folder_and_exits_as_a_query_does(repository, model, configure):
    ours = {"command_allowlist": ["touch allowed"]}
    configure(model=model.settings, approvals={"mode": "manual"}, projects={str(repository): ours})
    model.script(runs("touch allowed"), runs("touch other"))
    done = sayso("run", "--wait", "--mode", "default", "--surface", "cron", "Touch", cwd=repository)
    assert done.returncode == 2
    branch = status_when(done.stdout.strip(), "idle").branch
    assert git(repository, "diff", "--name-only", "main", branch) == "allowed"


def test_a_discarded_job_needs_nothing_more(repository, model, configure):
    configure(model=model.settings, approvals={"mode": "manual", "timeout": 0.1})
    model.script(runs("touch late"))
    name = start(repository, "--mode", "default", "Touch")
    status_when(name, "stalled")
    sayso("close", name, check=True)
    assert f"--resume {name} /retry" in sayso("status", "--all").stdout
    sayso("close", name, "--discard", "--yes", check=True)
    listed = sayso("status", "--all").stdout
    assert ("discarded, closed" in listed, "/retry" in listed, "sayso-jobs" in listed) == (True, False, False)
    for words in (
        ["attach"],
        ["undo", "--force", "--yes"],
        ["close", "--discard"],
        ["run", "Go", "--resume"],
    ):
        assert "has been discarded" in sayso(*words, name).stderr


def test_an_id_that_also_fits_a_closed_job_discards_neither(repository):
    closed, running = (start(repository, "--wait", *EDITS, "Look") for _ in range(2))
    sayso("close", closed, check=True)
    assert "Several sessions" in sayso("close", "sess_", "--discard", "--yes").stderr
    assert len(git(repository, "branch", "--list", "sayso/*").split()) == 2
    assert f"sayso run --resume {closed}" in sayso("send", closed, "More").stderr
    assert "no other agent" in sayso("run", "--resume", closed, "--agent", "claude", "More").stderr
    sayso("send", "sess_", "More", check=True)
    eventually(lambda: status_when(running, "idle").task == "More")


def test_a_checkout_in_which_another_session_works_is_not_discarded(repository, start_editor):
    name = start(repository, "--wait", *EDITS, "Look")
    checkout = Path(status_when(name, "idle").cwd)
    start_editor(cwd=checkout).turn("Look too")
    eventually(lambda: sum(each.open for each in all_sessions()) == 2)
    assert "works in that checkout too" in sayso("close", name, "--discard", "--yes").stderr
    assert (checkout / "app/main.py").exists()


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_task_from_a_file_as_windows_saves_it(repository, model, tmp_path, encoding):
    (file := tmp_path / "task.txt").write_bytes("Mend the café\r\nand test it\r\n".encode(encoding))
    with file.open() as task:
        start(repository, "--wait", *EDITS, "-", stdin=task)
    assert "Mend the café\nand test it" in model.requests[0]["messages"][-1]["content"]


def test_ctrl_c_before_the_id_is_printed_leaves_no_job(repository, model, home):
    model.script([STALL])
    words = [SAYSO, "run", *EDITS, "Look"]
    heed_ctrl_c = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)  # tests in the background ignore it
    with subprocess.Popen(words, cwd=repository, stdout=subprocess.PIPE, preexec_fn=heed_ctrl_c) as starting:
        eventually(lambda: model.requests)
        starting.send_signal(signal.SIGINT)
        printed = starting.stdout.read()
    if printed:
        pytest.skip("the job was announced before this slow machine sent the signal")
    assert (starting.returncode, git(repository, "branch", "--list", "sayso/*")) == (130, "")
    eventually(lambda: not hosts())


def test_a_job_that_cannot_start_says_why_and_leaves_nothing(repository, model, home, tmp_path, configure):
    model.script(Status(401, {"error": "Wrong key"}))
    done = sayso("run", *EDITS, "Try", cwd=repository)
    assert (done.returncode, done.stdout) == (1, "")
    assert "Wrong key" in done.stderr

    (only_git := tmp_path / "bin").mkdir()
    (only_git / "git").symlink_to(require_program("git"))
    done = sayso("run", "Try", cwd=repository, env=os.environ | {"PATH": str(only_git)})
    assert "`auto` acts as" in done.stderr
    assert "no preset 'nope'" in sayso("run", "--agent", "nope", "Try", cwd=repository).stderr
    assert "inside `.git`" in sayso("run", "Try", cwd=repository / ".git").stderr
    configure()
    assert "Run `sayso setup`" in sayso("run", *EDITS, "Try", cwd=repository).stderr
    assert git(repository, "branch", "--list", "sayso/*") == ""
    assert not list(home.checkouts_dir.iterdir())
    eventually(lambda: not hosts())

    mark = {"SAYSO_CHILD_0": f"1:{home.state_dir.resolve()}"}
    for command in ("run", "attach", "close"):
        assert "An agent started" in sayso(command, "x", cwd=repository, env=os.environ | mark).stderr


def test_here_works_in_the_folder_and_attach_replays_it(repository, model):
    model.script(writes("made"), says("Made it."))
    name = start(repository, "--here", *EDITS, "Make it")
    assert "Made it." in sayso("attach", name, check=True).stdout
    assert (repository / "made").exists()
    assert status_when(name, "idle").branch is None


def test_leaving_the_terminal_at_a_prompt_leaves_it_waiting(repository, model, home, monkeypatch):
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setenv("PROMPT_TOOLKIT_NO_CPR", "1")
    model.script(runs("touch made"), says("Made it."))
    waiting = pexpect.spawn(SAYSO, ["run", "--wait", "--mode", "default", "Make it"], cwd=repository)
    waiting.expect(r"sess_\w+")
    name = waiting.after.decode()
    waiting.expect("left >")
    waiting.sendintr()
    waiting.expect(pexpect.EOF)
    assert (waiting.wait(), outcomes(home)) == (130, [(None, False)])

    attached = pexpect.spawn(SAYSO, ["attach", name])
    attached.expect("left >")
    attached.sendline("y")
    attached.expect("Made it.")
    sayso("close", name, check=True)
    attached.expect("has ended")
    attached.expect(pexpect.EOF)
    assert outcomes(home) == [("approved", True)]


@pytest.mark.platforms("linux", reason="bubblewrap")
def test_a_resumed_job_keeps_its_check_and_allowances_and_cannot_reach_itself(repository, model, home):
    require_program("bwrap")
    model.script(says("Soon."), runs("touch done"))
    name = start(repository, "--wait", "--until", "test -e done", "--allow", "docs.example", "Finish")
    status = status_when(name, "idle")
    assert status.check == "passed"
    sayso("close", name, check=True)

    with State(home) as state:
        options, socket = Sessions(state).find(name).options, Address(state, name).file
    reach = f"""import os, socket
try:
    os.chdir({str(socket.parent)!r})
    socket.socket(socket.AF_UNIX).connect({socket.name!r})
except OSError as error:
    print(error.errno)"""
    write_files(Path(status.cwd), {"reach.py": reach})
    model.script(
        runs(f"mv done undone; {sys.executable} reach.py > seen"), says("Moved."), runs("touch done")
    )
    start(repository, "--wait", "--resume", name, "Again")
    assert {"done", "undone"} <= set(git(repository, "diff", "--name-only", "main", status.branch).split())
    assert int(git(repository, "show", f"{status.branch}:seen")) in (errno.ENOENT, errno.EACCES)
    assert options["allow"] == "docs.example"
    assert "not a host" in sayso("run", "--allow", "no such/host", "Try", cwd=repository).stderr


@pytest.mark.platforms("linux", reason="systemd")
@pytest.mark.parametrize(
    ("group", "files", "advice"),
    [
        ("user@1000.service/app.slice/a.scope", {}, "enable-linger"),
        ("user@1000.service/app.slice/a.scope", {"var/lib/systemd/linger/ada": ""}, None),
        ("session-2.scope", {"etc/systemd/logind.conf": "#KillUserProcesses=yes"}, None),
        ("session-2.scope", {"etc/systemd/logind.conf.d/a.conf": "KillUserProcesses=yes"}, "KillUser"),
    ],
)
def test_the_warning_that_a_logout_ends_the_job(tmp_path, monkeypatch, group, files, advice):
    monkeypatch.setenv("LOGNAME", "ada")
    write_files(tmp_path, {"proc/self/cgroup": f"0::/user.slice/user-1000.slice/{group}\n", **files})
    warning = logout_warning(tmp_path)
    assert advice in warning if advice else not warning


@pytest.mark.platforms("linux", reason="bubblewrap")
@pytest.mark.parametrize(
    ("top", "is_linked", "is_read"),
    [("code", False, True), (".config", False, False), ("", False, False), ("dotfiles", True, False)],
)
def test_a_job_in_a_subfolder_reads_the_rest_of_its_checkout_unless_the_original_is_private(
    configure, model, home, top, is_linked, is_read
):
    require_program("bwrap")
    configure(model=model.settings)
    (Path.home() / ".jobs").mkdir()
    home.checkouts_dir.symlink_to(".jobs")  # they are in a hidden folder by default
    script = "cat ../.shared ../.env; echo more >> ../.shared"
    files = {".shared": "for all", ".env": "WORD=hunter2", "app/show.sh": script}
    repository = make_repository(Path.home() / top, files)
    if is_linked:
        (Path.home() / ".shared").symlink_to(repository / ".shared")
    model.script(runs("sh show.sh"), calls(("read_file", {"path": "../.shared"})))
    name = sayso("run", "--wait", "--surface", "cron", "Look", cwd=repository / "app").stdout.strip()
    assert ["for all" in each for each in model.tool_results()] == [is_read, is_read]
    assert "hunter2" not in str(model.requests)
    assert git(repository, "diff", "main", status_when(name, "idle").branch) == ""
