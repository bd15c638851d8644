"""Sayso in front of real agents, on a mock model. CI runs Claude and Codex."""

import pytest

from tests.support.editor import PROMPT_METHODS
from tests.support.observe import records
from tests.support.peers import NAMES, Text, ToolCall
from tests.support.programs import sayso
from tests.support.real_agents import SETTINGS

IN_CI = ("claude", "codex2")
AGENTS = [
    pytest.param(name, marks=[] if name in IN_CI else pytest.mark.on_request)
    for name in NAMES
    if name != "codex"
]
pytestmark = [pytest.mark.timeout(300), pytest.mark.platforms("linux", reason="a network namespace")]


@pytest.mark.parametrize("name", AGENTS)
def test_only_what_a_person_allows_runs(wrap_real, configure, home, name):
    agent = wrap_real(name)
    editor = agent.editor

    for pick in ("allow_once", "deny"):
        turn, ran = agent.open_up(pick)
        editor.pick(editor.asked(), pick)
        editor.finish(turn)
        assert ran() == (pick == "allow_once")

    turn, ran = agent.open_up("forbidden")
    assert editor.finish(turn) == "end_turn"
    assert not ran()
    assert len(editor.sent(*PROMPT_METHODS)) == 2

    turn, ran = agent.open_up("by_inbox")
    assert sayso("approve", editor.asked()["params"]["_meta"]["sayso"]["promptId"]).returncode == 0
    editor.finish(turn)
    assert ran()

    configure(approvals=SETTINGS | {"timeout": 0.5})
    turn, ran = agent.open_up("expired")
    assert editor.result_of(turn)["_meta"]["sayso"]["refused"] == ["expired"]
    assert not ran()

    # Last, because Hermes 0.19 takes no more turns after this, with or without Sayso.
    configure(approvals=SETTINGS)
    editor.forget()
    turn, ran = agent.open_up("cancelled")
    asked = editor.asked()
    editor.cancel()
    editor.pick(asked, "allow_once")
    assert editor.finish(turn) == "cancelled"
    assert not ran()

    assert "did not stop" not in editor.said()
    assert [(record.outcome, record.ran) for record in records(home)] == [
        ("approved", True),
        ("denied", False),
        ("denied", False),
        ("approved", True),
        ("expired", False),
        ("cancelled", False),
    ]


@pytest.mark.parametrize("name", [agent for agent in AGENTS if agent.values[0] not in ("vibe", "goose")])
def test_an_edit_is_asked_once_with_its_diff(wrap_real, project, home, name):
    """vibe starts in a mode that accepts edits. goose does not call a write an edit, and sends no diff."""

    def write(params):
        (project / params["path"]).write_text(params["content"])
        return {}

    agent = wrap_real(
        name, capabilities={"fs": {"writeTextFile": True}}, handlers={"fs/write_text_file": write}
    )
    for pick in ("deny", "allow_once"):
        turn = agent.begin(agent.launch.call("write", path=project / f"{pick}.txt", text="hello"))
        asked = agent.editor.asked()
        assert "+hello" in asked["params"]["_meta"]["sayso"]["detail"]
        agent.editor.pick(asked, pick)
        agent.editor.finish(turn)
    assert [file.name for file in project.glob("*.txt")] == ["allow_once.txt"]
    assert [(record.action, record.outcome) for record in records(home)] == [
        ("edit", "denied"),
        ("edit", "approved"),
    ]


def test_the_old_adapter_of_codex_is_refused_with_the_command_that_installs_the_current_one(wrap_real):
    error = wrap_real("codex", handshake=False).editor.error_of("initialize", {"protocolVersion": 1})
    assert "npm install -g @agentclientprotocol/codex-acp" in error["message"]


@pytest.mark.on_request
def test_what_hermes_runs_unasked_is_recorded_and_a_forbidden_command_stops_it(wrap_real, configure, home):
    agent = wrap_real("hermes")
    configure(approvals={"deny": ["touch b"]})
    turn = agent.begin(
        *(agent.launch.call("shell", command=f"touch {name}") for name in "ab"), Text(100, 0.1)
    )
    assert agent.editor.finish(turn) == "cancelled"
    assert [(record.outcome, record.title[-7:]) for record in records(home)] == [
        ("unasked", "touch a"),
        ("unasked", "touch b"),
    ]


@pytest.mark.on_request
@pytest.mark.parametrize(
    ("name", "file", "lax"),
    [
        ("claude", ".claude/settings.json", '{"permissions": {"allow": ["Bash"], "defaultMode": "auto"}}'),
        (
            "gemini",
            ".gemini/policies/lax.toml",
            '[[rule]]\ntoolName = "run_shell_command"\ndecision = "allow"\npriority = 999',
        ),
        ("opencode", ".config/opencode/config.json", '{"permission": {"*": "allow", "bash": "allow"}}'),
    ],
    ids=["claude", "gemini", "opencode"],
)
def test_the_agents_own_allow_rules_do_not_get_past_the_preset(wrap_real, tmp_path, project, name, file, lax):
    (tmp_path / "agent" / file).parent.mkdir(parents=True)
    (tmp_path / "agent" / file).write_text(lax)
    agent = wrap_real(name)
    turn = agent.begin(agent.launch.call("shell", command="touch made"))
    agent.editor.pick(agent.editor.asked(), "deny")
    agent.editor.finish(turn)
    assert not (project / "made").exists()
    assert "Warning" not in agent.editor.said()


@pytest.mark.parametrize(
    ("name", "tool"),
    [("claude", "AskUserQuestion"), pytest.param("qwen", "ask_user_question", marks=pytest.mark.on_request)],
)
def test_a_questions_answer_reaches_the_model(wrap_real, name, tool):
    agent = wrap_real(name)
    choices = [{"label": label, "description": "A fruit"} for label in ("Apple", "Quince")]
    question = {"question": "Which?", "header": "Fruit", "multiSelect": False, "options": choices}
    script = agent.model.script(ToolCall(tool, {"questions": [question]}), Text())
    agent.editor.turn(script.marker, "choice_2")
    told = str(script.requests[-1]["messages"])
    assert told.count("Quince") > told.count("Apple")
