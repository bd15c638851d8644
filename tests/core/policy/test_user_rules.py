"""`approvals.ask`, and rules that are pasted from another agent's settings."""

import pytest

from core.config import loader
from core.policy.actions import Command, Edit, McpCall, Unknown
from core.policy.confinement import Confinement
from tests.support.policy import judge

ASK = {"ask": ("git log *", "make ship", "DELETE *")}


@pytest.mark.parametrize("mode", ["default", "accept_edits", "auto"])
@pytest.mark.parametrize(
    "action",
    [
        "git log",
        "ls && sh -c '/usr/bin/make ship'",
        McpCall("db", "query", {"sql": "delete from a where b"}),
        Unknown("A step", suspects=(Command("make ship"),)),
        Command("ls", ask_reason="The agent's own rule asks."),
        Edit(("a.py",), ask_reason="The agent's own rule asks."),
    ],
)
def test_only_a_person_allows_what_must_be_asked_about(action, mode):
    standing = {"mode": mode, "allowlist": ["*"], "grants": judge(action).grants}
    for approvals in ({"smart_policy": "Anything goes."}, {"mode": "off"}):
        decision = judge(action, approvals=ASK | approvals, yolo=True, **standing)
        assert (decision.verdict, decision.grants, decision.reviewable) == ("ask-approval", (), False)
    for setting in ("approve", "smart"):
        decision = judge(action, approvals=ASK | {"cron_mode": setting}, surface="cron", **standing)
        assert (decision.verdict, decision.reviewable) == ("unattended-deny", False)
        assert decision.rule.startswith(("approvals.ask: ", "agent-rule"))


def test_asking_lifts_no_block_and_no_confinement():
    assert judge("make ship", approvals=ASK, deny=["make *"]).verdict == "user-deny"
    assert judge("make ship", approvals=ASK, mode="plan").verdict == "plan-deny"
    assert judge("make ship", approvals=ASK, mode="auto").confinement == Confinement()
    assert judge("git status", approvals=ASK).verdict == "allow"


@pytest.mark.parametrize(
    "rule",
    [
        "Bash(./release.sh:*)",
        "./release.sh:*",
        "$ ./release.sh *",
        "\u201c./release.sh *\u201d",
        "\u2018Bash(./release.sh:*)\u2019",
        "Bash(./release.sh *)",
        "Shell(./release.sh)",
        "run_shell_command(./release.sh)",
    ],
)
def test_a_rule_of_another_agent_holds(rule):
    for command in ("./release.sh", "make && ./release.sh --prod 1.0"):
        assert judge(command, deny=[rule]).rule == f"approvals.deny: {rule}"
        assert judge(command, approvals={"ask": (rule,)}).rule == f"approvals.ask: {rule}"
    assert judge("./release.sh.test", deny=[rule]).verdict == "ask-approval"


def test_an_ending_that_may_be_a_glob_still_is_one():
    assert judge("npm run deploy:prod", deny=["npm run deploy:*"]).verdict == "user-deny"


@pytest.mark.parametrize("key", ["deny", "ask"])
@pytest.mark.parametrize("rule", ["Read(./.env)", "WebFetch(domain:a.example)", "WebSearch", "mcp__db__drop"])
def test_a_rule_for_another_tool_is_refused(key, rule):
    [problem] = loader.read(f"approvals:\n  {key}: ['Bash(a:*)', '{rule}']", {}).problems
    assert problem.fatal
    assert rule in problem.message
