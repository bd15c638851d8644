"""A session is never stuck on a history that its server rejects."""

import json
import sys

import pytest

from core.agent.mcp.schemas import portable_schema
from tests.support.agent import load, reads, set_mode, turn_error
from tests.support.chat_format import problem_with_schemas
from tests.support.model import Status, chunk, runs, says, usage
from tests.support.programs import ROOT
from tests.support.responses_format import ENCRYPTED

THINKS = [chunk(reasoning_content="Hm.")]
OLD_SERVER = {"command": sys.executable, "args": [str(ROOT / "tests/support/old_mcp_server.py")]}


def refusal(message):
    return Status(400, {"error": {"message": message}})


def thinking_in(request):
    return json.dumps(request["messages"]).count('"type": "thinking"')


def test_thinking_is_kept_through_a_new_mode_new_instructions_and_a_load(
    use_model, start_editor, model, project
):
    use_model(model=model.anthropic_settings)
    model.script(*[THINKS + says("Ok.")] * 3)
    editor = start_editor()
    editor.turn("one")
    set_mode(editor, "plan")
    (project / "AGENTS.md").write_text("Use tabs.")
    editor.turn("two")
    later = start_editor()
    load(later, editor.session)
    set_mode(later, "default")
    later.turn("three")
    assert not model.refusals
    assert [thinking_in(request) for request in model.requests] == [0, 1, 2]
    assert all(words in str(model.requests[1]["messages"][-1]) for words in ("Plan mode", "Use tabs."))
    assert '"Plan mode" no longer applies' in model.requests[2]["messages"][-1]["content"][-1]["text"]


def test_thinking_is_dropped_when_the_tools_change_or_the_history_is_compacted(
    use_model, start_editor, model
):
    settings = model.anthropic_settings | {"context_window": 8000}
    use_model(model=settings)
    model.script(THINKS + says("old " * 2000), THINKS + says("Ok."))
    editor = start_editor()
    editor.turn("one")
    use_model(model=settings, mcp_servers={"old": OLD_SERVER})
    editor.turn("two")
    model.script([*THINKS, *says("Ok.")[:-1], usage(7000, 9), "[DONE]"], says("The notes."))
    editor.turn("three")
    assert "Compacted" in editor.turn("four")
    assert not model.refusals
    assert [thinking_in(request) for request in model.requests] == [0, 0, 1, 0, 0]


def test_reasoning_on_responses_is_carried_across_calls_and_loads(use_model, start_editor, model):
    use_model(model=model.responses_settings)
    model.script(THINKS + reads("a"))
    editor = start_editor()
    editor.turn("one")
    later = start_editor()
    load(later, editor.session)
    later.turn("two")
    assert [str(request).count(ENCRYPTED) for request in model.requests] == [0, 1, 1]


@pytest.mark.parametrize(
    ("message", "remedy"),
    [
        ("messages.1.content.0: Invalid `signature` in `thinking` block", "earlier reasoning"),
        ("messages.3: unexpected role", "as plain text"),
    ],
)
def test_a_rejected_history_is_mended_once_and_for_good(use_model, start_editor, model, message, remedy):
    use_model(model=model.anthropic_settings)
    model.script(THINKS + says("Ok."), refusal(message))
    editor = start_editor()
    editor.turn("remember me")
    assert remedy in editor.turn("two")
    assert editor.turn("three") == "Done."
    assert not thinking_in(model.requests[-1])
    assert "remember me" in str(model.requests[-1])


def test_a_remedy_that_does_not_help_changes_nothing(use_model, start_editor, model):
    use_model(model=model.anthropic_settings)
    model.script(THINKS + says("Ok."), refusal("No thinking today"), refusal("Still no"))
    editor = start_editor()
    editor.turn("one")
    assert "No thinking today" in turn_error(editor, "two")
    editor.turn("three")
    assert thinking_in(model.requests[-1]) == 1


def test_a_turn_that_was_cancelled_after_a_call_leaves_a_history_that_mistral_takes(agent, model):
    model.script(runs("make"))
    turn = agent.prompt("one")
    agent.asked()
    agent.cancel()
    agent.finish(turn)
    assert agent.turn("two") == "Done."
    assert not model.refusals


def test_an_mcp_tool_that_the_server_refuses_is_left_out(use_model, start_editor, model):
    use_model(mcp_servers={"old": OLD_SERVER})
    model.script(refusal("Invalid schema for function 'mcp__old__cut': no such format"))
    editor = start_editor()
    assert "without `mcp__old__cut`" in editor.turn("one")
    assert editor.turn("two") == "Done."
    assert ["mcp__old__cut" in str(request["tools"]) for request in model.requests] == [True, False, False]


def test_schemas_that_real_mcp_servers_ship_are_made_portable():
    by_id = {"properties": {"id": {"type": "integer"}, "tags": {"type": "array"}}, "required": ["id", "tags"]}
    schema = {
        "anyOf": [{"$ref": "#/$defs/a"}, {"properties": {"tags": {"type": "array"}}, "required": ["tags"]}]
    }
    portable = portable_schema(schema | {"$defs": {"a": by_id}})
    assert problem_with_schemas([("f", portable)]) is None
    assert (list(portable["properties"]), portable["required"]) == (["id", "tags"], ["tags"])
    for odd in ({}, {"$ref": "#"}, {"type": "string", "properties": 3, "oneOf": [True], "required": "x"}):
        assert problem_with_schemas([("f", portable_schema(odd))]) is None


def test_a_summary_that_is_cut_short_replaces_nothing(agent, model):
    agent.turn("remember me")
    model.script([chunk(content="The user"), chunk("length"), "[DONE]"])
    assert "left as it is" in turn_error(agent, "/compact")
    agent.turn("go on")
    assert "remember me" in str(model.requests[-1])


def test_a_server_that_drops_part_of_the_conversation_is_found_out(agent, model):
    model.script([*says("Ok.")[:-1], usage(4000, 5), "[DONE]"])
    assert "OLLAMA_CONTEXT_LENGTH" in agent.turn("word " * 10_000)


def test_a_folders_own_instructions_come_with_its_first_file(agent, model, project):
    (project / "packages/api").mkdir(parents=True)
    (project / "CLAUDE.md").write_text("Root rule.")
    (project / "packages/api/AGENTS.md").write_text("Inner rule.")
    (project / "packages/api/CLAUDE.md").write_text("Unused rule.")
    (project / "packages/api/app.py").touch()
    model.script(reads("packages/api/app.py"), reads("packages/api/app.py"))
    agent.turn("go")
    assert "Root rule." in model.requests[0]["messages"][0]["content"]
    assert [str(request).count("Inner rule.") for request in model.requests] == [0, 1, 1]
    assert "Unused rule." not in str(model.requests)
