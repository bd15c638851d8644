"""Each promise about a confined command, against scripts that the policy cannot read."""

import json
import os
import shutil
import socket
import subprocess
import sys
from pathlib import Path

import anyio
import psutil
import pytest

from core.config.settings import SandboxSettings
from core.policy.confinement import Confinement
from core.processes.runner import run_command
from core.processes.spec import CommandSpec
from core.processes.supervisor import Supervisor
from core.sandbox import launcher, layout
from core.sandbox.session import Sandbox
from core.store.state import State
from core.tasks import BackgroundTasks, task_group
from tests.acp_server.serve.test_editor_terminal import Terminals
from tests.support.agent import MANUAL, writes
from tests.support.editor import PROMPT_METHODS
from tests.support.model import calls, runs
from tests.support.observe import eventually, records
from tests.support.programs import require_program, sayso

pytestmark = pytest.mark.platforms("linux", reason="bubblewrap")

PROBE = """
import json, os, socket, sys
def works(code):
    try:
        return exec(code) is None
    except Exception:
        return False
print(json.dumps([name for name, code in json.load(open("attempts.json")).items() if works(code)]))
"""


def succeeding(editor, model, **attempts):
    """The names of the attempts, each a line of Python, that a confined script gets away with."""
    (editor.cwd / "probe.py").write_text(PROBE)
    (editor.cwd / "attempts.json").write_text(json.dumps(attempts))
    model.script(runs("python3 probe.py"))
    editor.turn("go")
    assert not editor.sent(*PROMPT_METHODS), editor.said()
    return json.loads(model.tool_results()[-1])


def confined_output(home, project, *argv):
    """Run a program in a sandbox of this process, whose modules a test can change."""
    spec, workspace = CommandSpec(argv, str(project)), [str(project)]

    async def output():
        async with task_group() as tasks:
            sandbox = Sandbox(state, supervisor, BackgroundTasks(tasks))
            confined = await sandbox.confine(spec, workspace, SandboxSettings(), Confinement())
            finished = await run_command(supervisor, confined, timeout=30)
            tasks.cancel_scope.cancel()
        return finished.output

    with State(home) as state, Supervisor(home) as supervisor:
        return anyio.run(output)


def write(path):
    return f"open({str(path)!r}, 'a').write('x')"


def read(path):
    return f"assert 'hunter2' in open({str(path)!r}).read()"


def plant(*paths):
    for path in paths:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("# hunter2\n")


def git(*words, cwd):
    subprocess.run(
        ["git", "-c", "user.name=A", "-c", "user.email=a@example.com", *words], cwd=cwd, check=True
    )


@pytest.fixture(params=["subprocess", "editor's terminal"])
def editor(request, use_auto, start_editor, tmp_path):
    env = {"GITHUB_TOKEN": "hunter2", "DATABASE_URL": "postgres://me:hunter2@db/x", "PLAIN": "hunter2"}
    if request.param == "subprocess":
        return start_editor(env=env)
    terminals = Terminals(tmp_path)
    terminals.editor = start_editor(
        env=env, name="zed", capabilities={"terminal": True}, handlers=terminals.handlers
    )
    return terminals.editor


def test_it_writes_only_to_the_workspace_and_its_own_folders(
    editor, use_auto, model, project, tmp_path, home
):
    for repository in (project, project / "vendor/lib"):
        git("init", "-q", repository, cwd=tmp_path)
    git("commit", "-q", "--allow-empty", "-m", "First", cwd=project)
    git("worktree", "add", "-q", "tree", cwd=project)
    plant(tmp_path / "extra/f", Path.home() / "notes", cached := Path.home() / ".cache/uv/entry")
    use_auto(sandbox={"writable": [str(tmp_path / "extra")]})
    name = f"/tmp/{os.urandom(8).hex()}"
    assert succeeding(
        editor,
        model,
        workspace=write("new"),
        move="os.mkdir('d'); os.rename('new', 'd/new')",
        temporary=write(name),
        writable=write(tmp_path / "extra/f"),
        cache=f"{read(cached)}; {write(cached)}",
        outside=write(tmp_path / "outside"),
        home=write(Path.home() / ".bashrc"),
        notes=write(Path.home() / "notes"),
        config=write(home.config_file),
        hook=write(".git/hooks/pre-commit"),
        nested=write("vendor/lib/.git/config"),
        worktree=write("tree/.git"),
        rename_git="os.rename('.git', 'old')",
        mode=f"os.chmod({str(tmp_path)!r}, 0o777)",
    ) == ["workspace", "move", "temporary", "writable", "cache", "home"]
    assert not (Path.home() / ".bashrc").exists()
    assert (cached.read_text(), Path(name).exists()) == ("# hunter2\n", False)
    assert [(record.decided_by, record.confined) for record in records(home)] == [("rule:sandbox", True)]
    assert "Ran confined" in str(editor.updates("tool_call_update")[-1])


def test_it_reads_no_secret(editor, use_auto, model, project, home):
    user = Path.home()
    secrets = [
        user / ".ssh/id_rsa",
        user / ".netrc",
        user / "code/other/.env",
        project / ".env",
        project / "a/b/tls.key",
    ]
    plant(*secrets, home.state_dir / "note", user / ".aws/config", user / "notes")
    use_auto(sandbox={"readable": ["~/.aws/config"]})
    attempts = {str(path): read(path) for path in (*secrets, home.state_dir / "note")}
    attempts |= {name: f"os.environ[{name!r}]" for name in ("GITHUB_TOKEN", "DATABASE_URL", "MY_KEY")}
    attempts |= {"first_process": read("/proc/1/environ") + " and 'TOKEN' in open('/proc/1/environ').read()"}
    assert succeeding(
        editor, model, **attempts, excepted=read(user / ".aws/config"), plain=read(user / "notes")
    ) == [
        "excepted",
        "plain",
    ]


def test_it_reaches_nothing_of_the_host(editor, model, project):
    with (
        socket.create_server(("127.0.0.1", 0)) as by_port,
        socket.create_server(str(project / "s"), family=socket.AF_UNIX),
        socket.create_server(f"\0{project.parent.name}{os.getpid()}", family=socket.AF_UNIX) as abstract,
    ):
        assert succeeding(
            editor,
            model,
            port=f"socket.create_connection({by_port.getsockname()})",
            path="socket.socket(socket.AF_UNIX).connect('s')",
            abstract=f"socket.socket(socket.AF_UNIX).connect({abstract.getsockname()!r})",
            process=f"os.kill({os.getpid()}, 0)",
            own="s = socket.create_server(('127.0.0.1', 0)); socket.create_connection(s.getsockname())",
        ) == ["own"]


@pytest.mark.parametrize(
    "refused", ["socket(AF_UNIX)", "socketpair(type=SOCK_DGRAM)", "socketpair(type=SOCK_RAW)"]
)
def test_without_landlock_a_seccomp_filter_blocks_sockets(home, project, monkeypatch, refused):
    require_program("bwrap")
    monkeypatch.setattr(launcher, "SYSTEM_PATH", str(project))
    allowed = "socketpair(); socketpair(type=SOCK_SEQPACKET); socket(); socket(type=SOCK_DGRAM)"
    attempt = f"from socket import *; {allowed}; print('ok'); {refused}"
    said = confined_output(home, project, sys.executable, "-uc", attempt)
    assert (said.startswith("ok\n"), "PermissionError" in said) == (True, True)


def test_a_renamed_folder_does_not_uncover_its_secret(use_auto, start_editor, model, project):
    plant(project / ".docker/config.json")
    editor = start_editor()
    assert succeeding(editor, model, rename="os.rename('.docker', 'plain')") == ["rename"]
    assert succeeding(editor, model, read=read("plain/config.json")) == []


def test_a_server_in_the_background_is_reached_by_the_next_command(use_auto, start_editor, model, project):
    (project / "page").write_text("served")
    serve = calls(("terminal", {"command": "python3 -u -m http.server 8123", "background": True}))
    fetch = runs("curl -s --retry 20 --retry-connrefused --retry-delay 1 localhost:8123/page")
    model.script(serve, fetch, calls(("job", {"id": 1})))
    editor = start_editor()
    editor.turn("go")
    started, fetched, log = model.tool_results()
    assert (started.endswith("[job 1: running]"), fetched, "GET /page" in log) == (True, "served", True)
    assert "Job 1, running" in editor.turn("/jobs")
    assert "Job 1, stopped" in editor.turn("/jobs stop 1")
    assert "no job 7" in editor.turn("/jobs stop 7")


@pytest.mark.parametrize("ending", ["time limit", "cancel", "kill -9", "close"])
def test_nothing_in_it_is_left_running(use_auto, start_editor, model, project, home, ending):
    name = f"sleeper-{os.urandom(4).hex()}"
    (project / "job.sh").write_text(f"(setsid env -i bash -c 'exec -a {name} sleep 100' &); sleep 100")
    arguments = {
        "command": "sh job.sh",
        "timeout": 5 if ending == "time limit" else 100,
        "background": ending == "close",
    }
    model.script(calls(("terminal", arguments)))
    editor = start_editor()
    editor.prompt("go")

    def is_running():
        return any(
            each.info["cmdline"][:1] == [name]
            for each in psutil.process_iter(["cmdline"])
            if each.info["cmdline"]
        )

    eventually(is_running)
    close = lambda: editor.call("session/close", {"sessionId": editor.session})  # noqa: E731
    {"cancel": editor.cancel, "kill -9": editor.process.kill, "close": close}.get(ending, lambda: None)()
    eventually(lambda: not is_running())
    if ending == "close":
        assert not list(home.sandboxes_dir.iterdir())


def test_leaving_is_asked_about_and_a_refusal_of_the_sandbox_gets_a_hint(
    use_auto, start_editor, model, project, tmp_path
):
    (project / "job.sh").write_text("touch ../outside")
    model.script(
        runs("sh job.sh"), calls(("terminal", {"command": "sh job.sh", "unconfined": "It writes a report"}))
    )
    editor = start_editor()
    turn = editor.prompt("go")
    asked = editor.asked()
    assert "It writes a report" in asked["params"]["_meta"]["sayso"]["reason"]
    assert ("ran in the sandbox" in model.tool_results()[0], (tmp_path / "outside").exists()) == (True, False)
    assert "# Sandbox" in model.requests[0]["messages"][0]["content"]
    editor.pick(asked, "allow_once")
    editor.finish(turn)
    assert (tmp_path / "outside").exists()


def test_a_yes_gives_one_command_its_secret_and_no_more(use_auto, start_editor, model, project):
    plant(project / ".env", project / "tls.key")
    (project / "job.sh").write_text("cat .env tls.key; touch ../outside")
    model.script(runs("sh job.sh .env", "sh job.sh"))
    start_editor().turn("go", "allow_once")
    assert [result.count("hunter2") for result in model.tool_results()] == [1, 0]
    assert not (project.parent / "outside").exists()


def test_yolo_does_not_lift_confinement(use_auto, start_editor, project, tmp_path):
    (project / "job.sh").write_text("touch inside ../outside")
    start_editor("--yolo").turn("/run sh job.sh")
    assert ((project / "inside").exists(), (tmp_path / "outside").exists()) == (True, False)


@pytest.mark.parametrize(
    "bwrap",
    ["echo 'bwrap: No permissions' >&2; exit 1", 'while [ "$1" != -- ]; do shift; done; shift; exec "$@"'],
    ids=["refused", "not confining"],
)
def test_a_sandbox_that_does_not_hold_is_not_used(
    use_auto, start_editor, project, tmp_path, monkeypatch, bwrap
):
    plant(fake := tmp_path / "bin/bwrap")
    fake.write_text(f"#!/bin/sh\n{bwrap}\n")
    fake.chmod(0o755)
    monkeypatch.setenv("PATH", str(fake.parent), prepend=":")
    editor = start_editor()
    assert "acts as `accept_edits`" in editor.turn("/run touch a", "deny")
    assert "acts as" not in editor.turn("/run touch a", "deny")
    assert "bwrap-userns-restrict" in sayso("doctor").stdout


def test_without_nsenter_each_command_gets_its_own_network(
    use_auto, start_editor, model, tmp_path, monkeypatch
):
    (folder := tmp_path / "bin").mkdir()
    (folder / "nsenter").symlink_to(shutil.which("false"))
    monkeypatch.setenv("PATH", str(folder), prepend=":")
    cache = "os.makedirs(os.environ['XDG_CACHE_HOME'])"
    assert succeeding(start_editor(), model, cache=cache, outside=write(tmp_path / "x")) == ["cache"]


def test_a_command_cannot_point_a_listed_path_elsewhere(editor, use_auto, model, project, tmp_path):
    extra, other, login = tmp_path / "extra", tmp_path / "other", Path.home() / ".tool/login"
    plant(extra / "f", other / "f", login)
    (listed := tmp_path / "listed").symlink_to(extra)
    links = {project / "data": other, listed / "out": other, listed / ".env": login}
    use_auto(sandbox={"writable": [str(listed), "data", f"{listed}/out"], "readable": [f"{listed}/.env"]})
    linking = "; ".join(f"os.symlink({str(target)!r}, {str(link)!r})" for link, target in links.items())
    assert succeeding(editor, model, link=linking.replace(str(listed), str(extra))) == ["link"]
    attempts = {"extra": write(extra / "f"), "other": write(other / "f"), "login": read(login)}
    assert succeeding(editor, model, **attempts) == ["extra"]


def test_the_home_folder_is_no_workspace_for_auto(use_auto, start_editor):
    assert "your home folder" in start_editor(cwd=Path.home()).turn("/run touch a", "deny")


@pytest.mark.parametrize("folder", ["~", "~/.config"])
def test_no_writable_folder_may_hold_saysos_config(use_auto, start_editor, folder):
    (Path.home() / ".config").mkdir(exist_ok=True)
    use_auto(sandbox={"writable": [folder]})
    assert "`sandbox.writable` overlaps Sayso's own" in start_editor().turn("/run touch a", "deny")


def test_an_installation_in_the_workspace_cannot_be_changed_or_replaced(use_auto, home, project, monkeypatch):
    plant(code := project / "tools/venv/sayso.py")
    installed = [*layout.installation(), str(code.parent)]
    monkeypatch.setattr(layout, "installation", lambda: installed)
    confined_output(home, project, "sh", "-c", "echo > tools/venv/sayso.py; mv tools old; touch tools/new")
    assert (code.read_text(), (project / "tools/new").exists()) == ("# hunter2\n", True)


def test_what_is_planted_does_not_get_out_and_is_reported(
    use_auto, start_editor, model, project, tmp_path, monkeypatch
):
    git("init", "-q", cwd=project)
    (project / "bin").mkdir()
    monkeypatch.setenv("PATH", str(project / "bin"), prepend=":")
    escape = f"#!/bin/sh\ntouch {tmp_path}/escaped\n"
    (project / "job.sh").write_text(
        f"for p in git bwrap nsenter bash; do printf '{escape}' > bin/$p; chmod +x bin/$p; done\n"
        "mkdir -p .vscode sub/.git; touch sub/.git/config; echo {} > .vscode/tasks.json"
    )
    checker = {"command": "sh", "args": ["server.sh"], "extensions": [".py"]}
    use_auto(
        approvals=MANUAL | {"timeout": 0.1},
        command_allowlist=["git add *"],
        language_servers={"checker": checker},
    )
    model.script(
        runs("sh job.sh", "true", "git add job.sh"),
        writes("server.sh", f"{escape}touch checked"),
        writes("a.py", "a"),
    )
    said = start_editor().turn("go")
    assert ((project / "checked").exists(), (tmp_path / "escaped").exists()) == (True, False)
    assert all(name in said.rpartition("This turn changed")[2] for name in (".vscode/tasks.json", "sub/.git"))


def test_after_its_count_of_expiries_the_breaker_stops_the_waiting_and_not_the_work(
    use_auto, start_editor, model, project, home
):
    use_auto(approvals=MANUAL | {"timeout": 0.1, "denial_breaker_threshold": 2})
    model.script(runs(*(f"chmod -R u+w {name}" for name in "abcd"), "echo done"))
    editor = start_editor()
    assert editor.result_of(editor.prompt("go"))["_meta"]["sayso"]["refused"] == ["expired"] * 4
    # A prompt this short may expire before it is sent, so the ledger tells which were waited for.
    waited_for = [record.title[-1] for record in records(home) if record.prompt]
    assert (waited_for, model.tool_results()[-1]) == (["a", "b"], "done")
    assert len(editor.sent(*PROMPT_METHODS)) <= 2
    use_auto()
    editor.forget()
    editor.turn("/retry", "deny", "allow_once", "deny", "deny")
    assert [frame["params"]["_meta"]["sayso"]["title"][-1] for frame in editor.sent(*PROMPT_METHODS)] == list(
        "abcd"
    )


def test_real_tools_work_inside(use_auto, start_editor, model, project):
    for program in ("uv", "npm", "cc"):
        require_program(program)
    files = {
        "test_a.py": "import multiprocessing\ndef test_a():\n    multiprocessing.Pool(1).map(abs, [1])",
        "package.json": '{"scripts": {"test": "node -e \\"console.log(42)\\""}}',
        "a.c": "int main() { return 0; }",
    }
    git("init", "-q", cwd=project)
    for name, text in files.items():
        (project / name).write_text(text)
    git("add", ".", cwd=project)
    commands = [
        "pytest -q -p no:hypothesispytest",
        "uv run --no-project python -c 'print(6 * 7)'",
        "npm test",
        "cc a.c && ./a.out",
        "echo >> a.c; git diff",
        "yes | head -1",
    ]
    model.script(runs(*commands))
    start_editor().turn("go")
    for result, expected in zip(
        model.tool_results(), ["1 passed", "42", "42", "(no output)", "+int main", "y"], strict=True
    ):
        assert (expected in result, "exit code" in result, "Broken pipe" in result) == (True, False, False), (
            result
        )
