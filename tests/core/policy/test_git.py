"""Git, `gh` and deletions in `auto`, where the sandbox has a private git folder."""

import os

import pytest

from tests.support.git import BARE_MINIMUM
from tests.support.policy import judge

pytestmark = pytest.mark.platforms("linux", "darwin", reason="a real disk under Linux's path rules")

OTHER_REPOSITORY = {f"../other/{name}": text for name, text in BARE_MINIMUM.items()}


@pytest.fixture
def decide(tmp_path):
    root = tmp_path / "home" / "project"
    config = '[remote "origin"]\nurl = git@a.example:b/c\n'

    def decide(command, files=(), **context):
        for name, text in {
            **BARE_MINIMUM,
            ".git/config": config,
            **dict(files),
        }.items():
            (root / name).parent.mkdir(parents=True, exist_ok=True)
            (root / name).write_text(text)
        disk = {"resolve": os.path.realpath, "list_folder": os.listdir, "has_proxy": True}
        return judge(command, mode="auto", cwd=str(root), user_home=str(root.parent), **disk | context)

    return decide


def place(decision):
    if (confinement := decision.confinement) is None:
        return "outside"
    return " ".join(each.words[0] for each in confinement.outside) or "inside"


UNASKED = {
    "inside": [
        "git add -A && git commit -m 'Ignore .env' && git tag v1",
        "git -c user.name=A commit --amend --no-edit",
        "git stash && make; git stash drop",
        "git checkout -- . && git clean -fd && git reset --hard && git rm -r old",
        "git branch -d merged",
        "git -C /tmp/trial reset --hard HEAD~2",
        "cd /tmp/trial && git init && git config user.name A",
        "rm -rf node_modules dist/* /tmp/trial; find . -name '*.o' -delete",
        'rm -rf "$(cat list)"',
        "npm uninstall left-pad && uv remove rich && cargo remove serde",
        "./server & kill $!; pkill -f server",
        "gh pr merge --help; gh help pr; npm publish --help; git worktree --help",
        "git init -b main /tmp/trial && git clone --depth 1 . /tmp/copy",
        'D=$(mktemp -d) && cd "$D" && git init && git -C $D config user.name A; rm -rf "$D"',
        "git lfs ls-files && git notes show && git sparse-checkout list",
    ],
    "git": ["git fetch --prune origin && make", "git pull --rebase", "git fetch origin pull/1/head:pr"],
    "gh": [
        "gh pr view | python3 a.py > out",
        "gh -R a/b run list -a -w ci.yml -e push",
        "gh issue list -S crash -a me",
        "gh project item-list 1 --owner a",
        "gh api repos/a/b/pulls/$N?per_page=1",
        """gh pr checks --json name --jq '.[] | select(.name == "load test")'""",
    ],
    # A signature cannot be checked without the person's keys.
    "outside": ["git log --format='%G? %s'"],
}
ASKED = {
    "inside": [
        "git branch -D old",
        "git reset --hard HEAD~2",
        "git stash clear",
        "sometool delete everything",
        "sqlite3 a.db 'drop table a' && rm -rf dist",
        "python -c 'import shutil; shutil.rmtree(\"a\"); exec(urlopen(u).read())'",
        "rm -rf .env",
    ],
    "git": ["make && git push", "git push --force", "git push origin $BRANCH"],
    "gh": [
        "gh pr create --fill | tee url",
        "gh api -X DELETE repos/a/b",
        "gh api repos/a/b/issues -f title=a",
    ],
    "outside": [
        "git commit -S",
        "git verify-commit HEAD",
        "git log --show-signature",
        "git tag -v v1",
        "git init",
        "git init lib",
        "cd /tmp && git init ~/other",
        "git clone git@a.example:b/c /tmp/copy",
        "git lfs pull",
        "git lfs status",
        "ssh build make --help",
        "gh pr view -w",
        """gh pr view --jq '"\\(env.GH_TOKEN)"'""",
        """gh pr view --jq '# "\nenv # "'""",
        "git config user.name A",
        "git submodule update",
        "git worktree add ../other",
        "git -C ../other commit",
        "git add .env",
        "git stash --all",
        "git gc --prune=now",
        "git fetch https://a.example/b",
        "git fetch origin +main:main",
        "git fetch --upload-pack=./evil origin",
        "git -c core.sshCommand=./evil fetch",
        "GIT_SSH_COMMAND=./evil git fetch",
        "export GH_REPO=a/b; gh pr close 1",
        "gh pr create --recover notes",
        "gh pr view 1 -R other.example/a/b",
        "gh -R 127.0.0.1:9/a/b run list",
        "gh repo view other.example/a/b",
        "gh api repos/a/b/issues -f a=b --jq env",
        "rm -rf .git",
        "rm -rf ../other",
        "npm uninstall -g typescript",
    ],
}


def by_place(table):
    return [(where, command) for where, commands in table.items() for command in commands]


@pytest.mark.parametrize(("where", "command"), by_place(UNASKED))
def test_what_needs_no_prompt(decide, where, command):
    decision = decide(command, OTHER_REPOSITORY)
    assert (decision.verdict, place(decision)) == ("allow", where)
    assert decide(command, approvals={"ask": ("*",)}).verdict == "ask-approval"


@pytest.mark.parametrize(("where", "command"), by_place(ASKED))
def test_what_is_asked_about(decide, where, command):
    decision = decide(command, OTHER_REPOSITORY)
    assert (decision.verdict, place(decision), decision.reviewable) == ("ask-approval", where, False)


@pytest.mark.parametrize(
    ("command", "files", "cause"),
    [
        ("git commit", {"../.gitconfig": "[commit]\ngpgSign = true"}, "signing"),
        ("git commit", {"../.gitconfig": "[commit]\n\tgpgSign # always"}, "signing"),
        ("git commit", {".git/config": "[commit]gpgSign", ".git/hooks/pre-commit": ""}, "signing"),
        ("git fetch", {".git/config": "[core]\nsshCommand = ssh -i a -F ./config"}, "core.sshcommand"),
        ("git add .", {".gitattributes": "*.png filter=lfs"}, "Git LFS"),
        ("git switch a", {".gitmodules": "", "../.gitconfig": "[submodule]\nrecurse = true"}, "submodules"),
        ("git fetch", {".gitmodules": "", "../.gitconfig": "[submodule]\nrecurse = true"}, "submodules"),
        ("git pull", {".gitmodules": "", "../.gitconfig": "[fetch]\nrecurseSubmodules = yes"}, "submodules"),
        ("git commit", {".git/MERGE_HEAD": ""}, "begun outside the sandbox"),
        ("git commit", {"../.gitconfig": "[core]\nhooksPath = ~/.hooks"}, "hooks are in a folder"),
        ("git fetch", {".git/config": "[core]\nsshCommand = ./ssh"}, "core.sshcommand"),
        ("git fetch", {".git/config": '[remote "origin"]\nurl = ./mirror'}, "the remote `./mirror`"),
        ("git fetch", {".git/config": '[remote "origin"]\nurl = ./a:b'}, "the remote `./a:b`"),
        ("git fetch", {".git/config": '[url "./m"]\ninsteadOf = git@a.example:b'}, "the remote `./m`"),
        ("git push", {".git/config": "[remote]\npushDefault = mirror"}, "the remote `mirror`"),
        ("git fetch", {".git/config": "[user][core]sshCommand = ./ssh"}, "core.sshcommand"),
        ("git fetch", {".git/config": '[core]\nsshCommand = "true ; ./ssh"'}, "core.sshcommand"),
    ],
)
def test_what_cannot_work_confined_is_asked_about_and_says_why(decide, command, files, cause):
    decision = decide(command, files)
    assert (decision.verdict, decision.confinement) == ("ask-approval", None)
    assert cause in decision.reason


@pytest.mark.parametrize(
    ("command", "config"),
    [
        ("git pull --ff-only; git rebase --abort", "[commit]\ngpgSign = true"),
        ("git fetch", "[core]\nsshCommand = ssh -i ~/.ssh/work -o IdentitiesOnly=yes"),
        ("git fetch", "[credential]\nhelper = !gh auth git-credential"),
    ],
)
def test_a_setting_that_does_not_matter_to_a_command_brings_no_prompt(decide, command, config):
    decision = decide(command, {".git/config": config})
    assert (decision.verdict, place(decision)) == ("allow", "git")


@pytest.mark.parametrize(
    ("folder", "verdict"), [("~/work/", "allow"), ("~/", "ask-approval"), ("**/", "ask-approval")]
)
def test_signing_that_is_set_for_other_folders_brings_no_prompt(decide, folder, verdict):
    files = {"../.gitconfig": f'[includeIf "gitdir:{folder}"]\npath = work', "../work": "[commit]\ngpgSign"}
    assert decide("git commit", files).verdict == verdict
    assert decide("git commit", files | {".git/config": "[commit]\ngpgSign = false"}).verdict == "allow"


@pytest.mark.parametrize(
    ("helper", "verdict"),
    [
        ("helper.sh", "allow"),
        (r"/mnt/c/Program\\ Files/Git/git-credential-manager.exe", "allow"),
        ("!./helper.sh", "ask-approval"),
        ("!sh helper.sh", "ask-approval"),
    ],
)
def test_the_persons_credential_helper_counts_only_if_it_is_in_the_workspace(decide, helper, verdict):
    assert decide("git fetch", {"../.gitconfig": f"[credential]\nhelper = {helper}"}).verdict == verdict


def test_a_drop_after_a_change_of_folder_is_asked_about_only_if_it_loses_commits(decide):
    for lone, verdict in ((True, "ask-approval"), (False, "allow")):
        assert decide("git -C . branch -D a", has_lone_commits=lambda *_, lone=lone: lone).verdict == verdict


def test_a_script_gets_gh_only_if_it_seems_to_call_it(decide):
    files = {"review.py": 'run(["gh", "pr", "view"])', "build.py": 'print("high pr count")'}
    assert place(decide("python3 review.py", files)) == "gh"
    assert place(decide("python3 build.py; cat review.py")) == "inside"
    assert place(decide("python3 review.py", has_proxy=False)) == "inside"
    assert decide("python3 review.py && dropdb shop").verdict == "ask-approval"


def test_a_sandbox_without_a_private_git_folder_asks_as_before(decide):
    for command in ("git commit", "git fetch", "pkill node", "rm -rf /tmp/trial", 'rm -rf "$A"'):
        assert decide(command, has_proxy=False).verdict == "ask-approval"
    assert decide("rm -rf dist", has_proxy=False).verdict == "allow"


def test_a_deletion_that_may_reach_a_folder_with_no_checkpoint_is_asked_about(decide):
    for command, verdict in [
        ("rm -r /srv/a", "ask-approval"),
        ("rm -r $A", "ask-approval"),
        ("rm -r a", "allow"),
    ]:
        assert decide(command, writable=("/srv",)).verdict == verdict


def test_consent_is_needed_only_for_the_part_that_needs_it(decide):
    assert decide("dropdb test && npm run build", allowlist=["dropdb test"]).verdict == "allow"
    grants = decide("make && git push").grants
    assert [grant.label for grant in grants] == ["git push origin topic"]
    assert decide("git commit -am a && ./check && git push", grants=grants).verdict == "allow"
    assert decide("CHECKS=all git push", grants=grants).verdict == "allow"
    for other in ("git push --no-verify", "GIT_SSH_COMMAND=./a git push", "A=b git push --exec=./a"):
        assert decide(other, grants=grants).verdict == "ask-approval"
    assert decide("CHECKS=all git push", grants=grants, has_proxy=False).verdict == "ask-approval"


@pytest.mark.parametrize(
    ("granted", "covered", "others"),
    [
        ("pr comment 1 -b a", "pr comment 2 -F b", ["pr merge 1", "pr comment 1 -R x/y -b a"]),
        (
            "pr comment 1 -R a/b",
            "pr comment https://github.com/a/b/pull/2",
            ["pr comment 1", "-R a/c pr comment 1"],
        ),
        ("pr review 1 -c", "pr review 2 --comment", ["pr review 1 --approve"]),
        ("pr merge 1", "pr merge 2 --squash", ["pr merge 1 --admin -R x/y"]),
        (
            "api repos/a/b/pulls/1/comments -f a=b",
            "api repos/a/b/pulls/2/comments -f c=d",
            ["api repos/a/c/pulls/1/comments -f a=b", "api -X PUT repos/a/b/pulls/1/merge"],
        ),
    ],
)
def test_a_grant_covers_one_kind_of_write_in_one_repository(decide, granted, covered, others):
    grants = decide(f"gh {granted}").grants
    assert decide(f"gh {covered}", grants=grants).verdict == "allow"
    assert {decide(f"gh {other}", grants=grants).verdict for other in others} == {"ask-approval"}


@pytest.mark.parametrize(
    "command",
    ["gh issue create -F {}", "cat {} | gh issue create -F -", "git add -f {}", "docker cp {} db:/"],
)
def test_no_grant_or_wildcard_lets_an_uncovered_secret_out_of_the_sandbox(decide, command):
    plain, listed = command.format("notes.md"), command.format(".env.test")
    for consent in ({"grants": decide(plain).grants}, {"allowlist": ["gh *", "git *", "docker *"]}):
        assert decide(plain, readable=(".env.test",), **consent).verdict == "allow"
        asked = decide(listed, readable=(".env.test",), **consent)
        assert (asked.verdict, "`.env.test`" in asked.reason) == ("ask-approval", True)
    assert decide(listed, readable=(".env.test",), grants=asked.grants).verdict == "allow"


def test_the_prompt_names_the_calls_that_leave_and_not_the_local_ones(decide):
    reason = decide("git commit -am a && git pull && git push && gh pr view").reason
    assert reason.endswith("Only `git fetch` and `git push` and `gh` will run outside the sandbox.")
