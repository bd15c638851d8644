"""A search that is allowed as read-only runs confined, or meets no secret."""

import os
import subprocess
from functools import partial

import pytest

from core.gate.policy_context import tracked_files
from core.policy.actions import Command, Read
from core.policy.confinement import Confinement
from tests.support.policy import judge
from tests.support.programs import require_program

pytestmark = pytest.mark.platforms("linux", "darwin")

MEET_A_SECRET = [
    "grep -rn KEY .",
    "grep KEY -R",
    "grep --rec KEY app",
    "grep -d recurse KEY *",
    "grep -r --include='*.json' KEY",
    "grep -R KEY linked",
    "cd app && rg KEY | head",
    "echo KEY | rg -f -",
    "rg KEY <<E\nE",
    "grep -r --include='[^x]*.json' KEY",
    "grep -r KEY vault",
    "find . -name deep -exec grep -r KEY {} +",
    "ag KEY",
    "diff -rN app src",
    "zcat -rf app",
    "find . -type f -exec grep KEY {} +",
    "find . -name '*.json' | xargs cat",
    "cat $(find . -name '*.json')",
    "for f in $(find . -name '*.json'); do cat < $f; done",
    "git ls-files '*.json' | xargs cat",
    "git diff",
    "git diff HEAD -- app",
    "git diff --stat -p",
    "git diff --no-index app src",
    "git status -vv",
    "git grep KEY",
    "git grep --untracked KEY",
]
MEET_NONE = [
    "grep -rn KEY src",
    "grep -r --include='*.py' KEY .",
    "rg --files",
    "git log | rg KEY",
    "find . -name '*.py' | xargs cat",
    "diff src/a.py app/b.py",
    "git diff src",
    "git diff --stat",
    "git diff main...HEAD",
    "git status",
]


@pytest.fixture
def decide(project):
    for name in (
        ".env",
        "app/deep/credentials.json",
        "app/b.py",
        "src/a.py",
        "linked/c.py",
        "vault/.secrets/a",
    ):
        (project / name).parent.mkdir(parents=True, exist_ok=True)
        (project / name).write_text("KEY=1\n")
    (project / "linked/settings").symlink_to("../.env")
    for words in (["init", "-q"], ["add", "app", "src"]):
        subprocess.run([require_program("git"), *words], cwd=project, check=True)
    disk = {
        "resolve": os.path.realpath,
        "list_folder": os.listdir,
        "tracked_files": partial(tracked_files, ()),
    }
    return partial(judge, cwd=str(project), **disk)


@pytest.mark.parametrize("mode", ["default", "accept_edits", "plan"])
def test_a_search_runs_confined_and_without_a_sandbox_is_asked_about(decide, mode):
    for command in MEET_A_SECRET:
        decision = decide(command, mode=mode)
        assert (decision.verdict, decision.confinement) == ("allow", Confinement()), command
        for decision in (
            decide(command, mode=mode, can_confine=False),
            decide(Command(command, unconfined="it must"), mode=mode),
        ):
            found = decision.verdict, decision.rule, decision.confinement, decision.reviewable
            assert found == ("ask-approval", "secret-search", None, False), command


def test_a_search_that_meets_no_secret_needs_no_sandbox(decide):
    for command in MEET_NONE:
        assert decide(command, can_confine=False).rule == "read-only", command


def test_two_dots_may_be_a_folder_and_no_range_of_commits(decide, project):
    assert decide("git diff ..", cwd=str(project / "src"), can_confine=False).rule == "secret-search"


def test_a_folder_that_is_too_large_to_look_through_is_asked_about(decide):
    many = [str(number) for number in range(60_000)]
    assert decide("rg a src", can_confine=False, walk=lambda top: [(top, [], many)]).rule == "secret-search"


def test_git_diff_needs_no_sandbox_beside_a_secret_that_is_not_tracked(decide, project):
    subprocess.run(["git", "rm", "-rq", "--cached", "app/deep"], cwd=project, check=True)
    assert (decide("git diff").rule, decide("git diff").confinement) == ("read-only", None)


@pytest.mark.parametrize("mode", ["default", "auto"])
@pytest.mark.parametrize("front", ["gh pr list", "git add ."])
def test_a_search_beside_what_runs_unconfined_is_asked_about(decide, front, mode):
    assert decide(f"{front}; grep -r KEY .", mode=mode, allowlist=["git *"]).rule == "secret-search"
    assert decide(f"{front}; grep -r KEY src", mode=mode, allowlist=["git *"]).verdict == "allow"


@pytest.mark.parametrize("command", ["ps aux; rg a src", "rg a /tmp/sayso-no-such-folder", "ls"])
def test_what_would_read_differently_in_the_sandbox_stays_outside(decide, command):
    assert (decide(command).verdict, decide(command).confinement) == ("allow", None)


def test_the_sandbox_is_told_of_a_search_outside_the_workspace():
    assert judge("grep -r KEY ../other /srv").confinement.searched == ("/home/user/other", "/srv")


def test_a_rule_or_a_grant_may_allow_a_search_without_a_sandbox(decide):
    grants = decide("rg a", can_confine=False).grants
    assert decide("grep -r b app", can_confine=False, grants=grants).rule == "grant"
    assert decide("cat .env", can_confine=False, grants=grants).verdict == "ask-approval"
    assert decide("rg a", can_confine=False, allowlist=["rg *"]).verdict == "allow"
    assert decide("rg a", allowlist=["rg *"], grants=grants).confinement == Confinement()


def test_a_tool_that_searches_without_skipping_secrets_is_asked_about(decide):
    assert decide(Read(".", recursive=True), mode="auto").verdict == "ask-approval"
    assert decide(Read("src", recursive=True)).verdict == decide(Read(".")).verdict == "allow"


@pytest.mark.parametrize(
    "command",
    [
        "echo {1..1000000000}",
        "echo {-9000000000..0..2}",
        "ls {1..9999}{1..9999}",
        "echo {a,{1..999}{1..999}{1..999}}",
        "echo " + "{a,b}" * 40,
        "for n in {1..999999999}; do :; done",
    ],
)
def test_braces_that_would_fill_the_memory_are_blocked(command):
    assert judge(command, mode="auto").rule == judge(command).rule == "too-involved"


def test_other_huge_output_is_not_read_only():
    for command in ("echo $(seq 1000000000)", "seq 1e12 | sort", "tail /dev/zero", "printf %999999999s a"):
        assert judge(command).verdict == "ask-approval", command
    for command in ("echo {1..10000}", "echo '{1..1000000000}'", "seq 1000", "head -c 16 /dev/urandom"):
        assert judge(command).verdict == "allow", command


@pytest.mark.parametrize(
    "command", ["git config ai.apikey", "git config --get ai.apikey", "git config get ai.apikey"]
)
def test_a_credential_of_any_name_in_gits_config_is_not_shown(decide, project, command):
    assert decide(command).confinement is None
    with (project / ".git/config").open("a") as config:
        config.write("[ai]\n\tapikey = hunter2\n")
    assert (decide(command).verdict, decide(command).confinement) == ("allow", Confinement())
    assert decide(command, can_confine=False).rule == "secret-search"
    assert decide("git config user.email", can_confine=False).verdict == "allow"
