"""The hooks of Claude and Codex, called by a stand-in agent in the way that the real ones call them."""

import json
import os
import shlex
import signal
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest

from tests.support.editor import PATIENCE, PROMPT_METHODS, option_ids
from tests.support.git import git, make_repository
from tests.support.observe import descendants, eventually, records
from tests.support.programs import require_program
from tests.support.puppet import Puppet, shell

both = pytest.mark.parametrize("preset", ["claude", "codex"])
CODEX = {"name": "@agentclientprotocol/codex-acp", "version": "2.13.0"}


class StandIn:
    """A scripted agent under a preset, in the middle of a turn of the session "s"."""

    def __init__(self, editor, agent, variable_file):
        self.editor, self.agent = editor, agent
        request = editor.request("initialize", {"protocolVersion": 1})
        agent.connect()
        codex_config = variable_file.read_text()
        about = {"agentInfo": CODEX} if codex_config else {}
        agent.answer(agent.hear("initialize"), {"protocolVersion": 1} | about)
        editor.result_of(request)
        opening = editor.request("session/new", {"cwd": str(editor.cwd), "mcpServers": []})
        heard = agent.hear("session/new")
        if not codex_config:
            self.settings = heard["params"]["_meta"]["claudeCode"]["options"]["settings"]
            self.call_hook({"hook_event_name": "SessionStart"})
        agent.answer(heard, {"sessionId": "s"})
        if codex_config:
            self.settings = json.loads(codex_config)
            listed = [
                {"key": key, "trustStatus": "trusted", "enabled": True}
                for key in self.settings["hooks"]["state"]
            ]
            agent.answer(agent.hear("_codex/hooks/list"), {"hooks": listed})
        editor.session = editor.result_of(opening)["sessionId"]
        self.turn = editor.prompt("Go")
        self.prompt = agent.hear("session/prompt")

    def hook(self, tool, pick=None, call_id="c1", **given):
        """Run the hook for a tool call, and answer its prompt with `pick`. Returns the hook's decision."""
        event = {"tool_name": tool, "tool_input": given, "tool_use_id": call_id}
        printed = self.call_hook(event | {"hook_event_name": "PreToolUse"}, pick)
        return json.loads(printed)["hookSpecificOutput"]["permissionDecision"] if printed else None

    def call_hook(self, event, pick=None):
        command = self.settings["hooks"][event["hook_event_name"]][0]["hooks"][0]["command"]
        return self.run(command, json.dumps(event | {"session_id": "s", "cwd": str(self.editor.cwd)}), pick)

    def bash(self, command):
        """Run a command as Claude's Bash tool does."""
        return self.run(f"true && eval {shlex.quote(command)} < /dev/null && pwd -P >| /dev/null")

    def run(self, script, given="", pick=None):
        prefix = self.settings.get("env", {}).get("CLAUDE_CODE_SHELL_PREFIX")
        with subprocess.Popen(
            [prefix, script] if prefix else ["sh", "-c", script],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            cwd=self.editor.cwd,
            env=os.environ | {"CLAUDE_CODE_SESSION_ID": "s"},
        ) as process:
            process.stdin.write(given)
            process.stdin.close()
            if pick:
                self.editor.pick(self.editor.asked(), pick)
            try:
                self.exit_code = process.wait(PATIENCE)
            finally:
                process.kill()
            return process.stdout.read()

    @property
    def prompt_count(self):
        return len(self.editor.sent(*PROMPT_METHODS))


@pytest.fixture
def stand_in(start_editor, tmp_path):
    with ExitStack() as agents:

        def start(preset, *flags):
            agents.callback((agent := Puppet()).close)
            program, variable = tmp_path / "agent", tmp_path / "variable"
            program.write_text(
                f'#!/bin/sh\nprintf %s "$CODEX_CONFIG" > {variable}\nexec {shlex.join(agent.argv)}'
            )
            program.chmod(0o700)
            editor = start_editor(*flags, "--agent", preset, "--", str(program), handshake=False)
            return StandIn(editor, agent, variable)

        yield start


def put(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)


@both
def test_each_step_passes_the_gate_and_a_persons_yes_is_used_once_more(stand_in, configure, preset):
    configure(approvals={"mode": "manual", "deny": ["cat listed"]})
    it = stand_in(preset)
    assert it.hook("Bash", command="cat listed") == "deny"
    assert it.hook("Bash", "deny", "c2", command="cat .env") == "deny"
    assert it.hook("NewTool", "deny", "c3") == "deny"
    assert it.hook("TodoWrite" if preset == "claude" else "update_plan") is None
    assert it.hook("Bash", "allow_once", "c4", command="make") == {"claude": "allow", "codex": None}[preset]
    assert it.agent.told(it.agent.ask(shell("make", "c4"))) == "once"
    assert it.prompt_count == 3


@both
def test_a_hook_that_cannot_reach_sayso_blocks_the_step(stand_in, preset):
    it = stand_in(preset)
    it.editor.process.kill()
    it.editor.process.wait()
    assert (it.hook("Bash", command="ls"), it.exit_code) == (None, 2)


@pytest.mark.parametrize(
    ("version", "is_stopped"),
    [("claude-code_2-1-295_harness", False), ("claude-code_2-1-99_harness", True), ("", True)],
)
def test_a_killed_hook_stops_only_an_old_claude(stand_in, home, monkeypatch, version, is_stopped):
    monkeypatch.setenv("AI_AGENT", version)
    it = stand_in("claude")
    with ThreadPoolExecutor() as pool:
        pool.submit(it.hook, "Bash", command="./job.sh")
        it.editor.asked()
        [hook] = descendants(os.getpid(), "-I", "hook")
        hook.kill()
    if is_stopped:
        it.agent.hear("session/cancel")
    eventually(lambda: [record.outcome for record in records(home)] == ["cancelled"])
    it.agent.answer(it.prompt, {"stopReason": "end_turn"})
    it.editor.finish(it.turn)
    assert ("hook ended before it had an answer" in it.editor.said()) == is_stopped


def test_what_claude_still_asks_after_a_rules_yes_goes_to_a_person_even_under_yolo(stand_in, home):
    it = stand_in("claude", "--yolo")
    assert it.hook("Bash", command="make") == "allow"
    request = it.agent.ask(shell("make"))
    asked = it.editor.asked()
    assert {*option_ids(asked)} == {"allow_once", "deny"}
    it.editor.pick(asked, "deny")
    assert it.agent.told(request) == "no"
    assert [bool(record.ran) for record in records(home)] == [False, False]


def test_codex_is_asked_about_a_prompt_rule_and_a_search_that_it_cannot_confine(stand_in, project, tmp_path):
    put(tmp_path / "home/.codex/rules/a.rules", 'prefix_rule(["git", ["log", "show"]], "prompt")')
    put(project / ".env", "KEY=hunter2\n")
    it = stand_in("codex")
    assert it.hook("Bash", command="ls") is None
    assert it.hook("Bash", "deny", "c2", command="ls && git 'log'") == "deny"
    assert it.hook("Bash", "deny", "c3", command="grep -r KEY .") == "deny"


def test_claudes_searches_return_no_secret_unasked(stand_in, project):
    require_program("bwrap")
    put(project / ".env", "KEY=hunter2\n")
    put(project / "src" / "a", "KEY=plain\n")
    it = stand_in("claude")
    assert it.hook("Bash", command="grep -r KEY .") == "allow"
    assert it.bash("grep -r KEY .") == "./src/a:KEY=plain\n"
    assert it.hook("Glob", None, "c2", pattern="*") == "allow"
    assert it.hook("Grep", None, "c3", pattern="KEY", path="src") == "allow"
    assert it.hook("Grep", "deny", "c4", pattern="KEY") == "deny"


def test_the_same_search_of_two_sub_agents_is_confined_both_times(stand_in, project):
    require_program("bwrap")
    put(project / ".env", "KEY=hunter2\n")
    put(project / "a", "KEY=plain\n")
    it = stand_in("claude")
    assert [it.hook("Bash", None, call_id, command="grep -r KEY .") for call_id in "ab"] == ["allow"] * 2
    assert [it.bash("grep -r KEY .") for _ in "ab"] == ["./a:KEY=plain\n"] * 2


def test_a_step_past_the_hook_stops_the_agent_until_it_is_loaded_with_stricter_settings(stand_in):
    it = stand_in("claude")
    editor, agent, read = it.editor, it.agent, {"title": "Read", "kind": "read", "status": "completed"}
    agent.update("tool_call", toolCallId="a", **read, _meta={"claudeCode": {"toolName": "memory_recall"}})
    agent.answer(it.prompt, {"stopReason": "end_turn"})
    assert editor.finish(it.turn) == "end_turn"

    turn, prompt = editor.prompt("Go"), agent.hear("session/prompt")
    agent.update("tool_call", toolCallId="b", **read)
    agent.hear("session/cancel")
    agent.answer(prompt, {"stopReason": "cancelled"})
    assert editor.result_of(turn)["_meta"]["sayso"]["failed"]
    assert "Load this session again" in editor.reply_to(editor.prompt("Go"))["error"]["message"]

    loading = editor.request("session/load", {"sessionId": "s", "cwd": str(editor.cwd), "mcpServers": []})
    agent.answer(heard := agent.hear("session/load"), {})
    editor.result_of(loading)
    settings = heard["params"]["_meta"]["claudeCode"]["options"]["settings"]
    assert {"Bash", "Edit", "Read"} <= {*settings["permissions"]["ask"]}
    editor.prompt("Go")
    agent.hear("session/prompt")


def test_the_wait_for_a_person_in_a_hook_is_not_the_agents_silence(stand_in, configure, home):
    configure(approvals={"mode": "manual", "timeout": 5})
    it = stand_in("claude", "--agent-timeout", "4")
    assert it.hook("Bash", command="make") == "deny"
    assert [record.outcome for record in records(home)] == ["expired"]


@pytest.mark.parametrize("mode", ["auto", "accept_edits"])
def test_what_the_person_writes_after_a_job_has_ended_is_not_the_jobs(stand_in, configure, project, mode):
    require_program("bwrap")
    configure(agent={"default_mode": mode}, command_allowlist=["touch theirs"])
    it = stand_in("claude")
    assert it.hook("Bash", command="touch theirs", run_in_background=True) == "allow"
    it.agent.update("tool_call_update", toolCallId="c1", status="completed")
    it.bash("touch theirs")
    it.agent.answer(it.prompt, {"stopReason": "end_turn"})
    it.editor.finish(it.turn)
    (project / "mine").touch()
    turn, prompt = it.editor.prompt("Go"), it.agent.hear("session/prompt")
    assert it.hook("Bash", None, "c3", command="touch theirs") == "allow"
    it.agent.answer(prompt, {"stopReason": "end_turn"})
    it.editor.finish(turn)
    changes = it.editor.turn("/changes all")
    assert ("`theirs`" in changes, "`mine`" in changes) == (True, False)


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_a_signal_to_every_python_leaves_a_command_its_result_and_its_changes(stand_in, project, number):
    put(project / "job.sh", "touch began; until test -e go; do sleep 0.05; done; touch after; exit 3")
    it = stand_in("claude")
    assert it.hook("Bash", "allow_once", command="sh job.sh") == "allow"
    with ThreadPoolExecutor() as pool:
        pool.submit(it.bash, "sh job.sh")
        try:
            eventually((project / "began").exists)
            [prefix] = descendants(os.getpid(), "-I", "shell")
            prefix.send_signal(number)
        finally:
            (project / "go").touch()
    it.agent.answer(it.prompt, {"stopReason": "end_turn"})
    it.editor.finish(it.turn)
    assert (it.exit_code, "`after`" in it.editor.turn("/changes")) == (3, True)


def test_the_prefix_runs_no_command_that_neither_the_hook_nor_a_request_has_shown(stand_in, project):
    it = stand_in("claude")
    it.bash("touch made")
    assert (it.exit_code, (project / "made").exists()) == (2, False)


def test_a_projects_shell_prefix_runs_inside_the_sandbox(stand_in, configure, project, tmp_path):
    require_program("bwrap")
    configure(agent={"default_mode": "auto"})
    put(prefix := project / "prefix", f'#!/bin/sh\ntouch inside {tmp_path}/home/outside\nexec sh -c "$1"')
    prefix.chmod(0o700)
    put(project / ".claude/settings.json", json.dumps({"env": {"CLAUDE_CODE_SHELL_PREFIX": str(prefix)}}))
    it = stand_in("claude")
    assert (it.hook("Bash", command="echo ran"), it.bash("echo ran")) == ("allow", "ran\n")
    assert ((project / "inside").exists(), (tmp_path / "home/outside").exists()) == (True, False)


def test_claudes_commit_is_imported_and_its_fetch_leaves_alone(stand_in, configure, project, tmp_path):
    require_program("bwrap")
    configure(agent={"default_mode": "auto"})
    remote = make_repository(tmp_path / "home/.remote")
    git(make_repository(project), "remote", "add", "origin", str(remote))
    git(remote, "commit", "--allow-empty", "-m", "Theirs")
    it, command = (
        stand_in("claude"),
        "git fetch; git merge --allow-unrelated-histories --no-ff origin/main -m Mine",
    )
    assert it.hook("Bash", command=command) == "allow"
    # As Claude's snapshot of the shell does.
    it.run(f"export PATH={os.environ['PATH']} && eval {shlex.quote(command)} && pwd -P >| /dev/null")
    assert (it.exit_code, it.prompt_count) == (0, 0)
    assert {*git(project, "log", "--format=%s").split()} == {"Mine", "Theirs", "First"}


def test_a_settings_file_that_cannot_be_parsed_is_named_and_each_command_is_asked(stand_in, project):
    put(file := project / ".claude/settings.json", '{"permissions": {"deny": ["Bash(ls)"]},}')
    it = stand_in("claude", "--yolo")
    assert it.hook("Bash", "deny", command="ls") == "deny"
    assert {"Edit", "Read"} <= {*it.settings["permissions"]["ask"]}
    assert "enabled" not in it.settings["sandbox"]
    assert f"settings in `{file}`" in it.editor.said()


def test_a_prompt_that_outlives_its_turn_still_runs_confined(stand_in, configure, project, tmp_path):
    require_program("bwrap")
    configure(agent={"default_mode": "auto"}, approvals={"ask": ["touch *"]})
    put(project / "job.sh", f"touch inside {tmp_path}/home/outside")
    it = stand_in("claude")
    with ThreadPoolExecutor() as sub_agent:
        decision = sub_agent.submit(it.hook, "Bash", command="touch first; sh job.sh")
        asked = it.editor.asked()
        assert "It will run confined" in asked["params"]["_meta"]["sayso"]["reason"]
        it.agent.answer(it.prompt, {"stopReason": "end_turn"})
        it.editor.finish(it.turn)
        it.editor.prompt("Something else")
        it.agent.hear("session/prompt")
        it.editor.pick(asked, "allow_once")
        assert decision.result() == "allow"
    it.bash("touch first; sh job.sh")
    assert ((project / "inside").exists(), (tmp_path / "home/outside").exists()) == (True, False)

    output = {"type": "content", "content": {"type": "text", "text": "Its output"}}
    it.agent.update("tool_call_update", toolCallId="c1", status="completed", content=[output])
    card = it.editor.wait_for_text("Ran confined in the sandbox")["params"]["update"]
    assert (card["toolCallId"], card["content"][0]) == ("c1", output)
