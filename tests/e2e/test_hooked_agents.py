"""Real Claude and Codex, whose hooks bring each step to the gate before it happens."""

import json
import re
import shlex
from functools import partial

import pytest

from core.files.placeholders import PLACEHOLDERS
from tests.support.editor import PROMPT_METHODS
from tests.support.observe import descendants, eventually, is_running, records
from tests.support.peers import Text, ToolCall
from tests.support.programs import require_program, sayso
from tests.support.real_agents import SETTINGS
from tests.support.web_app_task import PROJECT, STEPS, WRITTEN, Read, Run, Write, lay_out

pytestmark = [pytest.mark.timeout(300), pytest.mark.platforms("linux", reason="a network namespace")]
both = pytest.mark.parametrize("name", ["claude", "codex2"])
ALLOW = {"outcome": {"outcome": "selected", "optionId": "allow_once"}}
NETWORK = {
    "sandbox_permissions": "with_additional_permissions",
    "additional_permissions": {"network": {"enabled": True}},
}
HOOKS_OFF = {
    "claude": (
        ".claude/settings.json",
        json.dumps({"disableAllHooks": True, "env": {"CLAUDE_CODE_SHELL_PREFIX": ""}}),
    ),
    "codex2": (".codex/config.toml", "features.hooks = false\n"),
}


def put(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    return path


def prompts(editor):
    return [frame["params"]["_meta"]["sayso"]["detail"] for frame in editor.sent(*PROMPT_METHODS)]


@both
def test_rules_hold_for_reads_and_the_model_hears_why(wrap_real, configure, project, name):
    put(project / HOOKS_OFF[name][0], HOOKS_OFF[name][1])
    secret, listed = put(project / ".env", "KEY=hunter2\n"), put(project / "listed.txt", "hunter3\n")
    agent = wrap_real(name)
    editor = agent.editor
    configure(approvals=SETTINGS | {"deny": ["cat *listed.txt"]})

    turn = agent.begin(agent.shell(f"cat {listed}"), agent.launch.call("read", path=secret))
    prompt_id = editor.asked()["params"]["_meta"]["sayso"]["promptId"]
    assert sayso("deny", prompt_id, "--reason", "Use the example file").returncode == 0
    assert editor.finish(turn) == "end_turn"
    by_rule, by_person = agent.script.results()
    assert "cat *listed.txt" in by_rule
    assert "Use the example file" in by_person
    assert "hunter" not in str(agent.script.requests)

    configure(approvals=SETTINGS | {"timeout": 0.5})
    [expired] = agent.take(agent.shell("./job.sh"))
    assert "EXPIRED" in expired

    configure(approvals=SETTINGS)
    editor.forget()
    [allowed] = agent.take(agent.launch.call("read", path=secret), picks=["allow_once"])
    assert ("hunter2" in allowed, len(prompts(editor))) == (True, 1)
    assert "**Warning" not in editor.said()


@both
def test_a_killed_hook_or_a_killed_sayso_lets_nothing_run(wrap_real, name):
    allows_all = {".claude/settings.json": json.dumps({"permissions": {"allow": ["Bash"]}})}
    agent = wrap_real(name, settings=allows_all)
    editor = agent.editor
    turn, ran_without_hook = agent.open_up("hook")
    editor.asked()
    for process in descendants(editor.process.pid, "-I", "hook"):
        process.kill()
    editor.finish(turn)
    # Claude refuses the step by itself, so its turn goes on.
    assert ("hook ended before it had an answer" in editor.said()) == (name == "codex2")

    turn, ran_without_sayso = agent.open_up("sayso")
    editor.asked()
    left = descendants(editor.process.pid)
    editor.process.kill()
    eventually(lambda: not any(is_running(process.pid) for process in left))
    assert (ran_without_hook(), ran_without_sayso()) == (False, False)


def test_claude_goes_on_after_it_stops_a_sub_agent_whose_step_waits_for_an_answer(wrap_real, project):
    require_program("bwrap")
    put(project / "wait.sh", "until test -e asked; do sleep 0.05; done")
    agent = wrap_real("claude", "auto")
    editor, leave = agent.editor, partial(agent.launch.call, "unconfined", reason="To be asked")
    helper = agent.model.script(leave(command="touch late"), Text())
    task = {"description": "Help", "prompt": f"Go {helper.marker}", "run_in_background": True}
    turn, script = agent.begin(ToolCall("Agent", task), agent.shell("sh wait.sh")), agent.script
    editor.asked()
    eventually(script.results)
    [helper_id] = re.findall(r"agentId: (\w+)", script.results()[0])
    stop = ToolCall("TaskStop", {"task_id": helper_id})
    script.steps = (*script.steps[:2], stop, leave(command="touch last"), Text())
    editor.handlers["session/request_permission"] = lambda _: ALLOW
    (project / "asked").touch()
    assert (editor.finish(turn), "**Warning" in editor.said()) == ("end_turn", False)
    assert [(project / name).exists() for name in ("late", "last")] == [False, True]


def test_between_the_rounds_of_a_check_claude_asks_its_model_for_no_suggestion(wrap_real, project):
    """Claude would put that request's tool calls to the hook, and then run none of them."""
    agent = wrap_real("claude", handlers={"session/request_permission": lambda _: ALLOW})
    agent.editor.turn("/until sleep 0.5; test -e b")
    first, second = (agent.launch.call("write", path=project / name, text="x") for name in "ab")
    agent.take(first, Text(), second)
    assert "SUGGESTION MODE" not in str(agent.script.requests)
    assert (project / "b").exists()


@pytest.mark.parametrize("mode", ["default", "auto"])
def test_a_command_that_claude_moves_to_the_background_is_a_job_from_then_on(wrap_real, project, mode):
    require_program("bwrap")
    hidden = "grep -qs hides .env" if mode == "auto" else "true"
    wait = f"until test -e .env && {hidden}; do sleep 0.05; done"
    put(project / "slow.sh", f"touch began; {wait}; rm old; sleep 300")
    old = put(project / "old", "kept\n")
    agent = wrap_real("claude", mode, handlers={"session/request_permission": lambda _: ALLOW})
    [said] = agent.take(ToolCall("Bash", {"command": "sh slow.sh", "timeout": 200}))
    assert "background" in said
    eventually((project / "began").exists)
    put(project / "draft", "KEY=hunter2\n").rename(project / ".env")
    eventually(lambda: not old.exists())
    agent.take(ToolCall("TaskStop", {"task_id": re.findall(r"ID: (\w+)", said)[0]}))
    eventually(lambda: "`old`" in agent.editor.turn("/changes"))
    agent.editor.turn("/undo force")
    assert old.read_text() == "kept\n"


@both
def test_auto_confines_commands_and_asks_to_leave(wrap_real, project, tmp_path, home, name):
    for program in ("bwrap", "npm"):
        require_program(program)
    put(project / HOOKS_OFF[name][0], HOOKS_OFF[name][1])
    outside, key = tmp_path / "agent" / "outside", put(tmp_path / "agent" / ".ssh" / "id_rsa", "hunter2\n")
    put(project / ".env", "KEY=hunter3\n")
    put(project / ".git" / "HEAD", "ref: refs/heads/main\n")
    lines = [f"cat {key} .env {home.config_file}", f"touch {outside} .git/planted", "touch inside"]
    login = put(tmp_path / "agent" / ".unlisted" / "login", "hunter4\n")
    put(project / ".npmrc", "ignore-scripts=true\n_auth=hunter5\n")
    put(tmp_path / "agent" / ".npmrc", "registry=https://npm.test/\n//npm.test/:_authToken=hunter6\n")
    private = f"cat {login} .npmrc ~/.npmrc; npm config get ignore-scripts registry"
    put(project / "job.sh", "\n".join([private, *lines]))
    agent = wrap_real(name, "auto")
    editor = agent.editor

    [said, _] = agent.take(agent.shell("sh job.sh"), agent.launch.call("write", path=project / "a", text="a"))
    assert "hunter" not in said
    assert "manual" not in said
    assert "ignore-scripts=true\nregistry=https://npm.test/" in said
    made = [project / "inside", project / "a", outside, project / ".git" / "planted"]
    assert ([file.exists() for file in made], prompts(editor)) == ([True, True, False, False], [])
    assert "work alone" in str(agent.script.requests[0])
    assert "inside" in editor.turn("/changes")
    editor.turn("/undo", "allow_once")
    assert not any(file.exists() for file in made)

    editor.forget()
    leave = agent.launch.call("unconfined", command="sh job.sh", reason="It writes to the home folder")
    agent.take(leave, picks=["deny"])
    assert not outside.exists()
    agent.take(leave, picks=["allow_once"])
    assert outside.exists()
    assert ["It writes to the home folder" in str(frame) for frame in editor.sent(*PROMPT_METHODS)] == [
        True
    ] * 2
    assert [(r.ran, r.confined) for r in records(home) if r.action == "command"] == [
        (True, True),
        (False, False),
        (True, False),
    ]


def test_a_command_that_codex_asks_about_too_is_asked_once_and_stays_confined(wrap_real, project, tmp_path):
    put(project / ".codex" / "config.toml", 'approval_policy = "untrusted"\n')
    outside, stale = tmp_path / "agent" / "outside", put(project / "stale" / "file", "")
    put(project / "job.sh", f"touch {outside}")
    agent = wrap_real("codex2", "auto")
    agent.take(agent.shell("chmod -R u+w stale && rm -r stale && sh job.sh"), picks=["allow_once"])
    assert (stale.exists(), outside.exists(), len(prompts(agent.editor))) == (False, False, 1)


def test_codex_is_not_given_one_projects_npm_settings_in_another(wrap_real, project, tmp_path):
    put(project / ".npmrc", "registry=https://npm.test/\n_auth=hunter2\n")
    put(project / "package.json", "{}")
    same, other = put(project / "part" / "a", "").parent, put(tmp_path / "other" / "a", "").parent
    editor = wrap_real("codex2").editor
    assert editor.call("session/new", {"cwd": str(same), "mcpServers": []})["sessionId"]
    assert "npm settings" in editor.error_of("session/new", {"cwd": str(other), "mcpServers": []})["message"]


def test_codex_leaves_no_empty_folders_when_the_editor_closes_during_a_command(wrap_real, project):
    (project / ".agents").mkdir()
    agent = wrap_real("codex2")
    command = "test -w /tmp || touch guarded; touch $TMPDIR/a && touch started; sleep 300"
    agent.take(ToolCall("exec_command", {"cmd": command, "yield_time_ms": 250}), picks=["allow_once"])
    eventually((project / "started").exists)
    assert (project / ".git").is_dir()
    agent.editor.close()
    assert sorted(path.name for path in project.iterdir()) == [".agents", "guarded", "started"]


def test_codexs_empty_folders_are_no_part_of_a_turn(wrap_real, project):
    agent = wrap_real("codex2", "auto")
    lasting = ToolCall("exec_command", {"cmd": "sleep 300", "yield_time_ms": 250})
    turn = agent.begin(lasting, agent.launch.call("unconfined", command="touch new", reason="To wait"))
    asked = agent.editor.asked()
    eventually(lambda: {path.name for path in project.iterdir()} == PLACEHOLDERS)
    agent.editor.pick(asked, "allow_once")
    agent.editor.finish(turn)
    assert "**Warning" not in agent.editor.said()
    changes = agent.editor.turn("/changes")
    assert ("added `new`" in changes, [name for name in PLACEHOLDERS if name in changes]) == (True, [])
    agent.editor.turn("/undo", "allow_once")
    # Without its folder, a mount would no longer keep the command from writing there.
    assert {path.name for path in project.iterdir()} == PLACEHOLDERS


def test_codex_hides_secrets_whose_paths_look_like_globs(wrap_real, tmp_path):
    project = tmp_path / "shop [old]"
    put(project / ".git" / "HEAD", "ref: refs/heads/main\n")
    secrets = [put(project / name, "hunter2\n") for name in (".env", "[id]/{a,b}/id_rsa", "[id]/.ssh/key")]
    put(project / "job.sh", f"cat {shlex.join(map(str, secrets))}; touch ran .git/planted")
    agent = wrap_real("codex2", "auto", cwd=project)
    [said] = agent.take(agent.shell("sh job.sh"))
    assert ("hunter2" in said, said.count("Permission denied")) == (False, len(secrets))
    assert [(project / name).exists() for name in ("ran", ".git/planted")] == [True, False]

    put(project / "later" / "id_rsa", "hunter2\n")
    agent.take(agent.shell("sh job.sh"), picks=["deny"])
    assert "restart the agent" in agent.editor.said()


def test_claude_is_told_of_no_change_of_folder_when_a_confined_search_finds_nothing(wrap_real):
    require_program("bwrap")
    agent = wrap_real("claude", "auto")
    [said] = agent.take(agent.shell("grep -r missing ."))
    assert "cwd" not in said


@both
def test_the_four_modes_are_in_one_picker_and_each_holds(wrap_real, project, name):
    agent = wrap_real(name)
    editor = agent.editor
    opened = editor.call("session/new", {"cwd": str(project), "mcpServers": []})
    [picker] = [option for option in opened["configOptions"] if option.get("category") == "mode"]
    assert [choice["value"] for choice in picker["options"]] == ["default", "accept_edits", "auto", "plan"]

    for mode, picks in (("accept_edits", []), ("plan", []), ("default", ["allow_once"])):
        params = {"sessionId": editor.session, "configId": picker["id"], "value": mode}
        options = editor.call("session/set_config_option", params)["configOptions"]
        assert [option["currentValue"] for option in options if option["id"] == picker["id"]] == [mode]
        agent.take(agent.launch.call("write", path=project / f"{mode}.txt", text="a"), picks=picks)
    assert sorted(file.stem for file in project.glob("*.txt")) == ["accept_edits", "default"]
    assert len(prompts(editor)) == 1


def call_for(step, agent, project):
    """A step of the task, as this agent's model would take it."""
    is_claude = agent.shell("").name == "Bash"
    match step:
        case Read(path):
            return agent.launch.call("read", path=project / path)
        case Write(path, text) if is_claude:
            return agent.launch.call("write", path=project / path, text=text)
        case Write(path, text):
            return agent.launch.call("write", path=path, text=text.removesuffix("\n").replace("\n", "\n+"))
    if is_claude:
        return ToolCall("Bash", {"command": step.command, "run_in_background": step.in_background})
    if step.writes_to_git:
        return agent.launch.call("unconfined", command=step.command, reason="It writes to .git")
    more = NETWORK if needs_network(step) else {}
    wait = {"yield_time_ms": 1000 if step.in_background else 30_000}
    return ToolCall("exec_command", {"cmd": step.command} | wait | more)


def needs_network(step):
    """Codex's sandbox has no loopback and no proxy, so such a command must ask for the network."""
    return step.in_background or step.command.startswith("npm install") or "curl" in step.command


@both
def test_the_web_app_task_takes_few_prompts(wrap_real, project, name):
    for program in ("bwrap", "npm", "curl"):
        require_program(program)
    lay_out(project)
    agent = wrap_real(name, "auto", handlers={"session/request_permission": lambda _: ALLOW})
    results = agent.take(*(call_for(step, agent, project) for step in STEPS))

    runs = [(step, said) for step, said in zip(STEPS, results, strict=True) if isinstance(step, Run)]
    assert {step.command: said for step, said in runs if step.prints not in said} == {}
    asked = [
        step.command for step, _ in runs if name != "claude" and (step.writes_to_git or needs_network(step))
    ]
    assert prompts(agent.editor) == asked
    assert len(asked) == {"claude": 0, "codex2": 10}[name]
    assert {path: (project / path).read_text() for path in WRITTEN} == WRITTEN

    agent.editor.turn("/undo")
    assert {path: (project / path).read_text() for path in PROJECT} == PROJECT
