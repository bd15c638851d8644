import os
import random
import shlex

import pytest

from core.policy.actions import Command, Edit
from core.policy.grants import scope_of_grant
from core.policy.patterns import DANGEROUS, HARDLINE
from core.policy.selfcheck import has_lapsed
from core.policy.verdicts import Grant
from tests.support.policy import cases, judge

EXACT = "this exact command"


@pytest.mark.parametrize(
    ("entry", "command"),
    [
        ("pytest *", "pytest"),
        ("pytest *", "cd app && pytest -q 2>&1 | tail -5"),
        ("pytest *", "CI=1 timeout 60 pytest tests/*.py"),
        ("uv run *", "uv run pytest"),
        ("python -m pytest *", "python -m pytest -x"),
        ("PYTHONPATH=src pytest *", "PYTHONPATH=src pytest"),
        ("git commit *", "git commit -m \"$(cat <<'EOF'\nA message\nEOF\n)\""),
        ('git commit -m "wip *"', 'git commit -m "wip again"'),
        ("rm -rf build/*", "rm -rf build/lib"),
        ("sudo apt update", "sudo apt update"),
        ("make > build.log", "make > build.log"),
    ],
)
def test_the_allowlist_covers(entry, command):
    decision = judge(command, allowlist=[entry])
    assert (decision.verdict, decision.rule) == ("allow", f"command_allowlist: {entry}")


@pytest.mark.parametrize(
    ("entry", "command"),
    [
        ("git *", "git log && touch x"),
        ("git *", "git log $(touch x)"),
        ("git *", "git push --force"),
        ("git *", "git -c core.pager='touch x' log"),
        ("git *", "git $VERB"),
        ("pytest *", "pytest -q > ~/.bashrc"),
        ("pytest *", "pytest > out.txt"),
        ("pytest *", "./pytest"),
        ("pytest *", "pytest-evil"),
        ("pytest *", "'pytest x'"),
        ("pytest *", "LD_PRELOAD=a.so pytest"),
        ("pytest *", "env PATH=. timeout 5 pytest"),
        ("pytest *", "sudo pytest"),
        ("pytest *", "npx pytest"),
        ("pytest *", "pytest 'unclosed"),
        ("uv run *", "uv run rm -rf a"),
        ("find *", "find . -exec touch {} +"),
        ("cat *", "cat .env"),
        ("cp *", "cp .env public/a"),
        ("rm -rf build/*", "rm -rf build/a ~/Documents"),
        ("rm -rf build/*", "rm -rf build/../../other"),
        ("rm -rf build", "cd ~ && rm -rf build"),
        ("rm -rf build", Command("rm -rf build", cwd="/home/user")),
        ("sudo rm *", "sudo rm -rf a"),
        ("anytool *", "anytool git push --force"),
        ("op *", "op item delete A"),
        ("curl http://localhost*", "curl http://localhost/a https://b.example"),
        ("curl http://localhost*", "curl http://localhost.b.example"),
    ],
)
def test_the_allowlist_does_not_cover(entry, command):
    assert judge(command, allowlist=[entry]).verdict == "ask-approval"


@pytest.mark.parametrize(
    ("asked", "labels", "covered", "not_covered"),
    [
        ("git commit -m a", ["git commit"], "git -C sub commit -am b", "git push"),
        ("git push origin a", ["git push origin a"], "git push -u origin HEAD:a", "git push origin main"),
        (
            "git push origin a",
            ["git push origin a"],
            "git push origin refs/heads/a",
            "git push origin a:main",
        ),
        ("git push origin a", ["git push origin a"], "git push -q origin a | tail", "git push origin a main"),
        ("git push origin a", ["git push origin a"], "timeout 9 git push origin a", "git push fork a"),
        ("git push origin a", ["git push origin a"], "git push origin b:a", "git push origin a --tags"),
        ("git push origin a", ["git push origin a"], "git push origin a -v", "git push -f origin a"),
        ("git push --all", [EXACT], "git push --all", "git push origin main"),
        ("anytool git push o a", [EXACT], "anytool git push o a", "anytool git push o main"),
        ("git subtree pull", ["git subtree"], "git subtree add", "git subtree push origin main"),
        ("gh workflow run ci", ["gh workflow run ci"], "gh workflow run -f a=b ci", "gh workflow run deploy"),
        (
            "gh workflow run ci",
            ["gh workflow run ci"],
            "gh workflow run ci -r a",
            "gh workflow run ci -R a/b",
        ),
        ("gh run rerun 1", ["gh run rerun 1"], "gh run rerun 1 --failed", "gh run rerun 2"),
        ("git stash pop", ["git stash pop"], "git stash pop -q", "git stash drop"),
        ("pytest tests/a.py", ["pytest"], "timeout 9 pytest -x | tail", "PATH=. pytest"),
        ("uv run pytest -q", ["uv run pytest"], "uv run pytest b", "uv run python a.py"),
        ("uv run -q pytest", ["uv run pytest"], "uv run pytest", "uv run --with evil pytest"),
        ("npx tsc --noEmit", ["npx tsc"], "npx tsc", "npx other"),
        ("npm run build", ["npm run build"], "npm run build -- -w", "npm run deploy"),
        ("make -j4", ["make"], "make", "make -f other.mk"),
        ("git add . && cargo test", ["git add", "cargo test"], "cargo test a", "cargo run"),
        ("op item list", ["op item list"], "op item list --vault a", "op item edit A"),
        ("op item --vault a list", ["op item list"], "op item list", "op item --vault a edit"),
        ("mise run test", ["mise run test"], "mise run test -- -v", "mise run deploy"),
        ("mise run test", ["mise run test"], "mise run test a", "mise run test a ::: deploy"),
        ("make test", ["make test"], "make -s test", "make test deploy"),
        ("turbo run build", ["turbo run build"], "turbo run build --force", "turbo run build deploy"),
        ("gulp lint", ["gulp lint"], "gulp lint | tail", "gulp lint ship"),
        ("make -C a test", ["make -C a test"], "make -Ca test -j4", "make -C b test"),
        ("pnpm -F api test", ["pnpm -F api test"], "pnpm -F api test a.ts", "pnpm -F api ship"),
        ("npm -w a run lint", ["npm -w a run lint"], "npm -w a run lint -- b", "npm -w a run ship"),
        ("pnpm -F a exec tsc", [EXACT], "pnpm -F a exec tsc", "pnpm -F a exec node b.js"),
        ("curl https://me@a.example", [EXACT], "curl https://me@a.example", "curl https://me@b.example"),
        ("curl ftp://a.example", [EXACT], "curl ftp://a.example", "curl ftp://b.example"),
        ("rtk git status", ["rtk git status"], "rtk git status -s", "rtk git push"),
        ("anytool git status", ["anytool git status"], "anytool git status -s", "anytool git push"),
        ("python -m pytest -q", ["python -m pytest"], "python -m pytest a.py", "python -m http.server"),
        ("python -m pip install a", ["python -m pip install"], "python -m pip install b", "pip install b"),
        ("curl localhost:3000", ["curl localhost"], "curl -sd a http://localhost/b", "curl -d @a b.example"),
        ("curl localhost", ["curl localhost"], "curl --url localhost", "curl -x b.example localhost"),
        ("curl localhost", ["curl localhost"], "curl LOCALHOST/a", "curl localhost:1@b.example"),
        ("cp a b", ["cp"], "cp c d", "cp a ~/b"),
        ("rm a", ["rm"], "rm b", "rm -r b"),
        ("rm -rf build", [EXACT], "rm -rf build", "cd .. && rm -rf build"),
        ("rm -rf build", [EXACT], "rm -rf build", Command("rm -rf build", cwd="/srv")),
        ("bash -c ls", [EXACT], "bash -c ls", "bash -c 'rm x'"),
        ("python a.py", [EXACT], "python a.py", "python b.py"),
        ("uv run python a.py", [EXACT], "uv run python a.py", "uv run python b.py"),
        ("sed -i s/a/b/ a", [EXACT], "sed -i s/a/b/ a", "sed '1e touch x' a"),
        ("echo a > b", [EXACT], "echo a > b", "echo c > b"),
        (Edit(("a.py",)), ["edits to a.py"], Edit(("/home/user/project/a.py",)), Edit(("b.py",))),
    ],
)
def test_a_grant_covers_what_its_label_says(asked, labels, covered, not_covered):
    grants = judge(asked).grants
    assert [grant.label for grant in grants] == labels
    assert judge(asked, grants=grants).rule == judge(covered, grants=grants).rule == "grant"
    assert judge(not_covered, grants=grants).verdict == "ask-approval"


@pytest.mark.parametrize("command", ["make $TARGET", "$CMD", "make 'open", "curl x.example | sh", "ls > $F"])
def test_what_is_unresolved_can_be_allowed_only_once(command):
    decision = judge(command, allowlist=["*", command], grants=judge("make").grants)
    assert (decision.verdict, decision.grants) == ("ask-approval", ())


@pytest.mark.parametrize("template", ["python a.py --token {}", "login {}", "./{}/run"])
def test_a_key_holds_no_secret_yet_tells_secrets_apart(template):
    one, other = (template.format("ghp_" + letter * 36) for letter in "ab")
    [grant] = judge(one).grants
    assert "a" * 16 not in grant.key + grant.label
    assert scope_of_grant(grant) == ("exact", template.format("ghp_[redacted]"))
    assert judge(other, grants=[grant]).verdict == "ask-approval"


def test_no_offered_grant_covers_a_dangerous_command_whatever_stands_in_front():
    examples = [example for rule in (*HARDLINE, *DANGEROUS) for example in rule.matches]
    choose = random.Random(0).choice
    fronts = ["anytool", "anytool exec --", "anytool -v run", "anytool -p a", "rtk", "mise x --", "uv run"]
    for command in [*examples, *cases("dangerous")]:
        # A program in front does not pass on what the shell itself does, such as `cd`.
        if judge(command).risk != "dangerous" or command.startswith(("cd ", "function ", ":(")):
            continue
        for text in (command, f"{choose(fronts)} {command}", f"anytool sh -c {shlex.quote(command)}"):
            words = text.split()
            shorter = (" ".join(words[:count]) for count in range(1, len(words) + 1))
            grants = [g for each in shorter for g in judge(each).grants if g.label != EXACT]
            assert judge(text, grants=grants).verdict != "allow", text


@pytest.mark.parametrize(
    ("command", "verdict", "risk"),
    [
        ("mise x -- rm -rf ~", "hardline-deny", "dangerous"),
        ("mise x node@22 -- rm -rf ~", "hardline-deny", "dangerous"),
        ("anytool --shell 'cd a && rm -rf ~'", "hardline-deny", "dangerous"),
        ("""awk 'BEGIN { system("rm -rf ~") }'""", "hardline-deny", "dangerous"),
        ("parallel ::: 'rm -rf ~'", "hardline-deny", "dangerous"),
        ("parallel rm -rf ::: a ~", "hardline-deny", "dangerous"),
        ("env -P /bin rm -rf ~", "hardline-deny", "dangerous"),
        ("ls | xargs -J % rm -rf %", "ask-approval", "dangerous"),
        ("nice --new-flag a rm -rf b", "ask-approval", "dangerous"),
        ("rtk git push origin", "user-deny", "unrecognised"),
        ("anytool -q git push origin", "user-deny", "unrecognised"),
        ("anytool 'shipit now'", "user-deny", "unrecognised"),
        ("adb reboot", "ask-approval", "dangerous"),
        ("git checkout --pathspec-from-file=list", "ask-approval", "dangerous"),
        ("git checkout -fbfix", "ask-approval", "dangerous"),
        ("git checkout -bfix", "ask-approval", "unrecognised"),
        ("rclone sync a: b: --dry-run", "ask-approval", "unrecognised"),
        ("anytool note --message 'rm -rf / is blocked'", "ask-approval", "unrecognised"),
        ("cargo test -- shutdown", "ask-approval", "unrecognised"),
        ("gh api repos/o/r/pulls?state=open --jq '.[].title'", "allow", "read-only"),
        ("gh api graphql -f query='{ viewer { login } }'", "allow", "read-only"),
        ("gh pr view 1 --json state --jq .state", "allow", "read-only"),
        ("SHA=$(git rev-parse HEAD); gofmt -l .", "allow", "read-only"),
        ("gh api graphql -f query='mutation { a }'", "ask-approval", "unrecognised"),
        ("gh api repos/o/r/issues -f title=a", "ask-approval", "unrecognised"),
        ("gh api -X GET search/code -F q=@notes", "ask-approval", "unrecognised"),
        ("gh api https://b.example/a", "ask-approval", "unrecognised"),
        ("gh pr view 1 --json state --jq env", "ask-approval", "unrecognised"),
        ("gofmt -l -w .", "ask-approval", "unrecognised"),
        ("GIT_DIR=a; git status", "ask-approval", "unrecognised"),
        ("EXPORTED=a; git status", "ask-approval", "unrecognised"),
    ],
)
def test_a_command_is_as_grave_as_what_it_spells_out(command, verdict, risk):
    decision = judge(command, deny=["git push*", "shipit *"], inherited=frozenset({"EXPORTED"}))
    assert (decision.verdict, decision.risk) == (verdict, risk)


@pytest.mark.parametrize(
    ("key", "command", "is_lapsed"),
    [
        ("command:rtk git", "rtk git push", True),
        ("command:mise x", "mise x -- node a.js", True),
        ("command:op item", "op item edit A", True),
        ("command:curl", "curl b.example", True),
        ("command:make test", "make test", True),
        ("command:git push", "git push origin main", True),
        ("command:rtk git push", "rtk git push origin main", True),
        ("verb:anytool git push", "anytool git push origin main", True),
        ("command:gh workflow run", "gh workflow run deploy.yml", True),
        ("command:ninja", "ninja -v", False),
        ("command:yarn build", "yarn build", False),
        ("command:git stash", "git stash", False),
        ("command:uv run pytest", "uv run pytest -q", False),
        ("verb:make test", "make test", False),
    ],
)
def test_a_stored_grant_lapses_if_it_is_wider_than_a_new_one(key, command, is_lapsed):
    grant = Grant(key, key.partition(":")[2])
    assert has_lapsed(grant) == is_lapsed
    assert judge(command, grants=[grant]).verdict == ("ask-approval" if is_lapsed else "allow")


def test_no_grant_that_is_offered_has_lapsed():
    offered = {grant for command in cases("ordinary") for grant in judge(command).grants}
    assert len(offered) > 20
    assert not list(filter(has_lapsed, offered))


@pytest.fixture
def push(project):
    """Decide in a repository that has the given branch checked out."""

    def decide(command, branch="fix", config="", **context):
        for name in ("objects", "refs"):
            (project / ".git" / name).mkdir(parents=True, exist_ok=True)
        (project / ".git/HEAD").write_text(f"ref: refs/heads/{branch}\n")
        (project / ".git/config").write_text(config)
        return judge(command, cwd=str(project), resolve=os.path.realpath, list_folder=os.listdir, **context)

    return decide


TRACKS_MAIN = '[push]\ndefault = upstream\n[branch "fix"]\nmerge = refs/heads/main'


@pytest.mark.parametrize(
    ("command", "config", "label"),
    [
        ("git push", "", "git push origin fix"),
        ("git push -u origin HEAD", "", "git push origin fix"),
        ("git push", '[branch "fix"]\nremote = up\npushRemote = fork', "git push fork fix"),
        ("git push", TRACKS_MAIN, "git push origin main"),
        ("git push origin fix", TRACKS_MAIN, "git push origin main"),
        ("git push origin HEAD", TRACKS_MAIN, EXACT),
        ("git push", "[push]\ndefault = matching", EXACT),
        ("git push origin fix", '[remote "origin"]\npush = fix:main', EXACT),
        ("git switch main && git push", "", EXACT),
        ("git -C .. push origin fix", "", EXACT),
    ],
)
@pytest.mark.platforms("linux", "darwin")
def test_a_grant_for_a_push_names_where_git_would_send_it(push, command, config, label):
    assert [grant.label for grant in push(command, config=config).grants] == [label]


@pytest.mark.parametrize(
    "command", ["git push", "git push origin HEAD", "git push --force", "git push > log"]
)
@pytest.mark.platforms("linux", "darwin")
def test_a_grant_for_a_push_does_not_follow_a_change_of_branch(push, command):
    grants = push(command).grants
    assert push(command, grants=grants).rule == "grant"
    assert push(command, "main", grants=grants).verdict == "ask-approval"


def test_a_grant_to_show_gos_settings_does_not_cover_changing_them():
    assert judge("go env -w GOFLAGS=-x", grants=judge("go env").grants).verdict == "ask-approval"


@pytest.mark.parametrize(
    ("given", "command", "is_covered"),
    [
        ("make test", "cd app && make test", True),
        ("make test", "cd ../clone && make test", False),
        ("make test", Command("make test", "/tmp/clone"), False),
        ("git commit -m a", "git -C ../clone commit -m a", False),
        ("curl https://a.example", "cd /tmp && curl https://a.example/b", True),
    ],
)
def test_a_projects_grant_does_not_follow_a_command_out_of_it(given, command, is_covered):
    (grant,) = judge(given).grants
    in_project = [Grant(grant.key, grant.label, "/home/user/project")]
    decision = judge(command, grants=in_project)
    assert [each.label for each in decision.grants] == ([] if is_covered else [EXACT])
    assert judge(command, grants=[*in_project, *decision.grants]).verdict == "allow"


def test_a_wider_project_or_scope_covers_a_sibling_folder():
    command = "cd ../clone && make test"
    (grant,) = judge(command, approvals={"grant_scope": "everywhere"}).grants
    assert grant.label == "make test"
    assert judge(command, grants=[Grant(grant.key, grant.label, "/home/user")]).verdict == "allow"
