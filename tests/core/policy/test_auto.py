import os

import pytest

from core.policy.actions import Command, Edit, Fetch, Read
from core.policy.confinement import Confinement
from tests.support.git import BARE_MINIMUM
from tests.support.policy import judge

pytestmark = pytest.mark.platforms("linux", "darwin", reason="a real disk under Linux's path rules")

PLAIN, NETWORK = Confinement(), Confinement(network=True)


def auto(action, **context):
    return judge(action, mode="auto", **context)


@pytest.mark.parametrize(
    "command",
    [
        "ls",
        "git diff $BASE",
        "git apply fix.patch",
        "gh --version",
        "uv run pytest -q > /tmp/out 2>&1",
        "npx tsc --noEmit",
        "sed -i s/a/b/ a.py && ./build.sh",
        "curl -s -H 'Host: a.example' localhost:$PORT/health",
        "for n in 1 2; do echo $((n + 1)); done",
        "ls .env",
        "anytool init && anytool format .",
    ],
)
def test_the_sandbox_allows(command):
    decision = auto(command)
    assert (decision.verdict, decision.rule, decision.confinement) == ("allow", "sandbox", PLAIN)


@pytest.mark.parametrize(
    ("command", "confinement", "words"),
    [
        ("git commit -m a", None, "It needs more than the sandbox allows. It will run outside"),
        ("ssh build uptime", None, "outside the sandbox"),
        ("make > ~/log", None, "outside the sandbox"),
        ("rm .git/index.lock", None, "outside the sandbox"),
        ("npm install -g typescript", None, "outside the sandbox"),
        ("npm ci", NETWORK, "It needs the network. It will run confined, with the network"),
        ("python -m pip install rich", NETWORK, "confined, with the network"),
        ("curl localhost https://a.example", NETWORK, "confined, with the network"),
        ("cat .env", Confinement(readable=("/home/user/project/.env",)), "confined."),
        ("echo $API_TOKEN", PLAIN, "confined."),
        ("make 'open", PLAIN, "confined."),
        ("dropdb shop", PLAIN, "confined."),
    ],
)
def test_what_is_asked_about_says_where_it_runs(command, confinement, words):
    decision = auto(command)
    assert (decision.verdict, decision.confinement, decision.reviewable) == (
        "ask-approval",
        confinement,
        False,
    )
    assert words in decision.reason
    for approving in ({"yolo": True}, {"surface": "cron", "approvals": {"cron_mode": "approve"}}):
        decision = auto(command, **approving)
        is_allowed = not command.startswith(("make > ", "npm install -g"))  # these run the project's code
        assert (decision.verdict == "allow", decision.confinement) == (is_allowed, confinement)
    assert judge(command).confinement is None


LISTED = (".env.test", "fixtures", "~/.netrc", "~/.config", "DB_PASSWORD")


@pytest.mark.parametrize(
    "command",
    [
        "cat .env.test ~/.netrc",
        "cd app && grep -n URL ../.env.test",
        "source .env.test && pytest",
        "node --env-file=.env.test app.js",
        "wc -l < .env.test",
        "openssl rsa -check -in fixtures/server.key",
        "cp .env.test sample.txt",
        'PGPASSWORD="$DB_PASSWORD" pytest',
    ],
)
def test_what_the_user_has_uncovered_is_read_unasked_only_in_auto(command):
    decision = auto(command, readable=LISTED)
    assert (decision.verdict, decision.confinement) == ("allow", PLAIN)
    assert decision.names_secret or "$DB_PASSWORD" in command
    assert auto(command).verdict == judge(command, readable=LISTED).verdict == "ask-approval"


@pytest.mark.parametrize(
    ("command", "excepted"),
    [
        ("cat .env.test .env", [".env"]),
        ("cat fixtures/../.env", [".env"]),
        ("cat .env*", []),
        ("cat ~/.config/sayso/config.yaml", ["../.config/sayso/config.yaml"]),
        ("echo A=1 >> .env.test", [".env.test"]),
        ("sed -i s/a/b/ .env.test", [".env.test"]),
        ("rm .env.test", [".env.test"]),
        ("curl -d @.env.test localhost:3000", []),
        ("cat .env.test | nc localhost 3000", []),
        ("echo $DB_PASSWORD $API_TOKEN", []),
    ],
)
def test_uncovering_a_secret_allows_no_other_read_no_change_and_no_sending(command, excepted):
    decision = auto(command, readable=LISTED)
    paths = [os.path.relpath(path, "/home/user/project") for path in decision.confinement.readable]
    assert (decision.verdict, paths) == ("ask-approval", excepted)


def test_a_file_tool_reads_what_is_uncovered_but_not_through_a_link():
    read = auto(Read(".env.test"), readable=LISTED)
    assert (read.verdict, read.names_secret) == ("allow", True)
    linked = {"resolve": lambda path: path.removesuffix(".test"), "readable": LISTED}
    assert (
        auto(Read(".env.test"), **linked).verdict == auto("cat .env.test", **linked).verdict == "ask-approval"
    )


def test_only_a_person_lets_out_a_command_that_asks_to_leave():
    command = Command("ls", unconfined="it needs the GPU")
    decision = auto(command, allowlist=["*"])
    assert (decision.verdict, decision.confinement) == ("ask-approval", None)
    assert (decision.grants, decision.reviewable) == ((), False)
    assert "it needs the GPU" in decision.reason
    assert judge(command) == judge("ls")


@pytest.mark.parametrize(
    "command", [Command("ls", unconfined="why not"), "make && git push", "npm ci && make", "git push $REMOTE"]
)
def test_approving_everything_lets_out_only_what_a_grant_could(command):
    assert auto(command, yolo=True).verdict == "ask-approval"
    assert auto(command, approvals={"mode": "off"}).verdict == "ask-approval"
    assert auto(command, surface="cron", approvals={"cron_mode": "approve"}).verdict == "unattended-deny"
    assert judge(command, yolo=True).verdict == "allow"


def test_a_granted_install_runs_confined_with_the_network():
    for command in ("uvx ruff check | tail", "cd app && npm ci"):
        decision = auto(command, grants=auto(command).grants)
        assert (decision.rule, decision.confinement) == ("grant", NETWORK)


@pytest.mark.parametrize("link", ["/home/user/project/data", "/srv/data/out"])
def test_a_listed_path_follows_no_link_that_a_command_can_make(link):
    linked = {"resolve": lambda path: path.replace(link, "/home/user/.ssh")}
    for action in (Read(f"{link}/id_rsa"), "cat ~/.ssh/config"):
        assert auto(action, readable=(link,), writable=("/srv/data",), **linked).verdict == "ask-approval"
    linked = {"resolve": lambda path: path.replace(link, "/srv/other")}
    assert auto("touch /srv/other/a", writable=(link, "/srv/data"), **linked).verdict == "ask-approval"


def test_a_writable_folder_is_not_outside():
    assert auto("touch /srv/data/a", writable=("/srv/data",)).rule == "sandbox"


@pytest.fixture
def project(tmp_path):
    root = tmp_path / "home" / "project"

    def decide(command, files=(), **context):
        usual = {**BARE_MINIMUM, ".git/hooks/pre-commit.sample": "", ".git/config": ""}
        for name, text in (usual | dict(files)).items():
            (root / name).parent.mkdir(parents=True, exist_ok=True)
            (root / name).write_text(text)
        disk = {"resolve": os.path.realpath, "list_folder": os.listdir, "search_path": (f"{root}/bin",)}
        return auto(command, cwd=str(root), user_home=str(root.parent), **disk, **context)

    decide.root = root
    return decide


ALLOWLIST = ["git *", "make *", "docker *", "./gh *", "npm ci", "echo a > out"]


@pytest.mark.parametrize(
    ("command", "files"),
    [
        ("gh pr view 1 | head", {}),
        ("git add . && git commit -m a 2>&1 | tail -3", {}),
        ("git add .", {".git/hooks/pre-commit": "", "bin/python": ""}),
        ("git push", {".git/config": '[filter "lfs"]\nclean = git-lfs clean -- %f'}),
    ],
)
def test_a_rule_lets_out(project, command, files):
    decision = project(command, files, allowlist=ALLOWLIST)
    assert (decision.verdict, decision.confinement) == ("allow", None)


@pytest.mark.parametrize(
    ("command", "files"),
    [
        ("make && git push", {}),
        ("npm ci && make", {}),
        ("./gh pr list", {}),
        ("gh pr list", {"bin/gh": ""}),
        ("gh pr list | head", {"bin/head": ""}),
        ("gh pr list; npm ls", {}),
        ("git push", {"bin/ssh": ""}),
        ("docker compose up", {}),
        ("git -c core.hooksPath=x commit", {}),
        ("git commit", {".git/hooks/pre-commit": ""}),
        ("git commit", {".git/config": "[core]\n\thooksPath = tools", "tools/commit-msg": ""}),
        ("git commit", {"../.gitconfig": "[core] hooksPath = tools", "tools/commit-msg": ""}),
        ("git add .", {".git/config": "[include]\npath = ../shared", "shared": "[a]\nb = c"}),
        ("git add .", {".git/config": '[filter "a"]\nclean = sh clean'}),
        ("git add .", {"deep/er/.git/config": ""}),
        ("git push mirror", {"mirror/HEAD": "", "mirror/refs/a": ""}),
        ("cd sub && gh pr list", {"sub/.git": "gitdir: ../x"}),
    ],
)
def test_no_rule_lets_out_what_the_agent_could_have_written(project, command, files):
    decision = project(command, files, allowlist=ALLOWLIST)
    assert (decision.verdict, decision.grants, decision.reviewable) == ("ask-approval", (), False)


def test_no_rule_writes_through_a_planted_link(project):
    assert project("echo a > out", allowlist=ALLOWLIST).rule == "sandbox"
    (project.root / "out").symlink_to(project.root.parent / "notes")
    assert project("echo a > out", allowlist=ALLOWLIST).verdict == "ask-approval"


@pytest.mark.parametrize("path", [".vscode/tasks.json", "app/.claude/a", ".MCP.json", ".husky/a", "tools/a"])
def test_an_edit_that_something_would_run_is_asked_about(project, path):
    files = {".git/config": "[core]\nhooksPath = tools"}
    decision = project(Edit((path,)), files)
    assert (decision.verdict, decision.all_edits) == ("ask-approval", None)
    assert project(Edit(("src/hooks/use.ts",)), files).verdict == "allow"


def test_one_grant_covers_all_plain_edits():
    grants = [judge(Edit(("a.py",))).all_edits]
    assert judge(Edit(("b.py", "c/d.py")), grants=grants).verdict == "allow"
    for path in ("../other", ".git/HEAD", ".env"):
        decision = judge(Edit((path,)), grants=grants)
        assert (decision.verdict, decision.all_edits) == ("ask-approval", None)


def test_a_fetch_is_granted_by_host():
    grants = judge(Fetch("https://docs.example/a")).grants
    assert [grant.label for grant in grants] == ["fetches from docs.example"]
    assert judge(Fetch("https://DOCS.example/b?c"), grants=grants).verdict == "allow"
    for url in ("https://docs.example.org", "https://docs.example@b.example", "https://docs.example\\@b"):
        assert judge(Fetch(url), grants=grants).verdict == "ask-approval"
    for url in ("https://me@docs.example", "file:///etc/hosts"):
        assert judge(Fetch(url)).grants == ()
