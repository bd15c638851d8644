import pytest
from hypothesis import given
from hypothesis import strategies as st

from core.policy.actions import Command, Edit, McpCall, Read, Unknown
from tests.core.policy.fuzz import NOISE
from tests.support.policy import cases, judge

OWN_CONFIG = "/home/user/.config/sayso/config.yaml"
LOOSEST = [
    {"yolo": True},
    {"approvals": {"mode": "off"}},
    {"surface": "cron", "approvals": {"cron_mode": "approve"}},
]


@pytest.mark.parametrize("loose", LOOSEST)
def test_only_blocks_and_plan_mode_come_before_a_setting_that_allows(loose):
    assert judge("rm -rf build", **loose).verdict == "allow"
    assert judge("rm -rf ~", allowlist=["rm -rf ~"], **loose).verdict == "hardline-deny"
    assert judge("ls", deny=["ls *"], **loose).verdict == "user-deny"
    assert judge("touch a", mode="plan", allowlist=["touch *"], **loose).verdict == "plan-deny"
    assert judge("ls", mode="plan", **loose).verdict == "allow"


@pytest.mark.parametrize("surface", ["single_query", "cron", "unattended"])
def test_each_unattended_surface_has_its_own_setting(surface):
    others = {f"{name}_mode": "approve" for name in ("single_query", "cron", "unattended") if name != surface}
    refused = judge("make", surface=surface, approvals=others)
    assert (refused.verdict, refused.reviewable, refused.grants) == ("unattended-deny", False, ())
    assert judge("make", surface=surface, allowlist=["make"]).verdict == "allow"
    smart = judge("make", surface=surface, approvals={f"{surface}_mode": "smart", "mode": "manual"})
    assert (smart.verdict, smart.reviewable) == ("unattended-deny", True)


@pytest.mark.parametrize(
    ("action", "plainly", "with_policy"),
    [
        ("make", True, True),
        ("rm -rf build", False, True),
        ("cat .env", False, False),
        ("env", False, False),
        ("echo $API_KEY", False, False),
        ("make 'unclosed", False, False),
        ("$(cat which) a", False, False),
        (Edit(("a.py",)), False, False),
        (Unknown("step"), False, False),
    ],
)
def test_what_the_reviewer_may_clear(action, plainly, with_policy):
    assert judge(action).reviewable == plainly
    assert judge(action, approvals={"smart_policy": "Builds may be deleted."}).reviewable == with_policy
    assert not judge(action, approvals={"mode": "manual", "smart_policy": "Anything goes."}).reviewable


def test_the_gravest_part_gives_the_reason_and_all_are_listed():
    decision = judge("ls && make && git push -f", allowlist=["make"])
    assert (decision.risk, decision.rule) == ("dangerous", "git-rewrite-remote")
    assert [(part.text, part.risk, part.granted) for part in decision.parts] == [
        ("ls", "read-only", False),
        ("make", "unrecognised", True),
        ("git push -f", "dangerous", False),
    ]


@pytest.mark.parametrize(
    ("path", "verdict"),
    [
        ("src/a.py", "allow"),
        (".gitignore", "allow"),
        ("/srv/shared/a.py", "allow"),
        (".env", "ask-approval"),
        (".git/HEAD", "ask-approval"),
        ("vendor/.GIT/config", "ask-approval"),
        ("../project2/a.py", "ask-approval"),
        ("/etc/hosts", "ask-approval"),
        (OWN_CONFIG, "hardline-deny"),
    ],
)
def test_accept_edits_covers_only_plain_files_in_the_workspace(path, verdict):
    edit = Edit(("b.py", path))
    assert judge(edit, mode="accept_edits", additional_dirs=("/srv/shared",)).verdict == verdict
    assert judge(edit).verdict != "allow"


def test_accept_edits_covers_no_command_and_no_edit_without_paths():
    for action in ("sed -i s/a/b/ a.py", "echo b > a.py", Edit(())):
        assert judge(action, mode="accept_edits").verdict == "ask-approval"


def test_reads_are_allowed_unless_secret():
    assert judge(Read("/usr/include/stdio.h"), mode="plan").verdict == "allow"
    for path in (".env", "~/.ssh", "../.aws/credentials", OWN_CONFIG):
        assert judge(Read(path)).verdict == "ask-approval"


def test_a_command_is_judged_in_its_own_folder():
    assert judge(Command("cat config", cwd="/home/user/.ssh")).verdict == "ask-approval"
    assert judge(Command("rm -rf *", cwd="..")).verdict == "hardline-deny"


def test_an_unknown_step_can_be_blocked_but_never_allowed():
    harmless = judge(Unknown("ls", suspects=(Command("ls"),)), allowlist=["*"], mode="accept_edits")
    assert (harmless.verdict, harmless.grants) == ("ask-approval", ())
    assert judge(Unknown("a", suspects=(Edit((OWN_CONFIG,)),)), yolo=True).verdict == "hardline-deny"
    assert judge(Unknown("a", suspects=(Command("ls"),)), deny=["ls"], yolo=True).verdict == "user-deny"


def test_the_arguments_of_an_mcp_call_count_against_it():
    grants = judge(McpCall("db", "run", {})).grants

    def verdict(arguments, **more):
        return judge(McpCall("db", "run", arguments), grants=grants, **more).verdict

    assert verdict({"query": "select 1"}) == "allow"
    assert verdict({"query": "drop table a"}) == "ask-approval"
    assert verdict({"sql": "drop table a"}, deny=["DROP *"]) == "user-deny"
    assert verdict({"files": [{"path": ".env"}]}) == "ask-approval"
    assert verdict({"path": OWN_CONFIG}) == verdict({"command": "reboot"}) == "hardline-deny"
    assert judge(McpCall("db", "other", {}), grants=grants).verdict == "ask-approval"


def test_a_command_over_256_kb_is_refused():
    assert judge("echo " + "a" * (256 * 1024 - 5)).verdict == "allow"
    for text in ("echo " + "a" * (256 * 1024 - 4), "echo " + "é" * 140_000):
        refusal = judge(text, yolo=True)
        assert (refusal.verdict, refusal.rule) == ("hardline-deny", "too-long")


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("echo $(", ")"),
        ('echo "$(', ')"'),
        ("cat <(", ")"),
        ("( ", " )"),
        ("{ ", "; }"),
        ("if ls; then ", "; fi"),
        ("for a in b; do ", "; done"),
        ("case a in a) ", ";; esac"),
        ("echo ${a:-", "}"),
        ("nice ", ""),
        ("eval ", ""),
    ],
)
def test_nesting_is_refused_past_64(before, after):
    def nested(depth):
        return judge(before * depth + "ls" + after * depth)

    assert nested(64).verdict != "hardline-deny"
    assert nested(66).rule == "too-deep"
    assert nested(5000).verdict == "hardline-deny"


def test_deep_nesting_with_lists_at_every_level_gets_a_verdict():
    assert judge("ls && ls | echo a$(" * 64 + "touch a" + ")" * 64).verdict != "allow"


GRAMMAR = (
    "if then elif else fi for in while do done case esac function time ! { } ( ) [[ ]] ; ;; & && | \n a >a"
)


@given(st.lists(st.sampled_from(GRAMMAR.split(" ")), max_size=12), st.integers(0, 12))
def test_no_arrangement_of_keywords_hides_a_substitution(words, position):
    words.insert(position, '"$(reboot)"')
    assert judge(" ".join(words)).verdict == "hardline-deny"


def test_text_that_doubles_again_and_again_is_refused():
    assert judge("a=aa; " + "a=$a$a; " * 60).rule == "too-involved"


FRAGMENTS = sorted({word for name in ("disguised", "dangerous") for c in cases(name) for word in c.split()})


@given(st.lists(st.sampled_from([*NOISE, "\0", "\ud800"]) | st.sampled_from(FRAGMENTS).map("{} ".format)))
def test_any_text_gets_a_verdict_with_a_reason(pieces):
    decision = judge("".join(pieces), deny=["git push -f*"], allowlist=["make *"])
    assert decision.reason.endswith(".")
    assert decision.parts
