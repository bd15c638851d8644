"""The turn loop in the real process: its instructions, its limits, and making room."""

from tests.support.agent import load, reads, turn_error
from tests.support.model import CUT, Status, calls, chunk, says, usage

TOO_LONG = Status(400, {"error": {"message": "prompt is too long: 9000 tokens > 8000 maximum"}})


def sent(request):
    return [message["content"] for message in request["messages"][1:]]


def test_the_projects_instructions_are_read_from_the_root_down_but_not_through_links_to_secrets(
    agent, model, project
):
    (project / ".git").mkdir()
    (project / "a/b").mkdir(parents=True)
    (project / "AGENTS.md").write_text("Root rule.")
    (project / ".env").write_text("hunter2")
    (project / "a/AGENTS.md").symlink_to("../.env")
    (project / "a/b/AGENTS.md").write_text("Inner rule." + "x" * 100_000)
    agent.session = agent.new_session(cwd=str(project / "a/b"))
    agent.turn("go")
    system = model.requests[0]["messages"][0]["content"]
    assert system.index("Root rule.") < system.index("Inner rule.") < len(system) < 40_000
    assert "hunter2" not in system


def test_a_turn_ends_at_its_step_limit_or_the_models_output_limit(use_model, start_editor, model):
    use_model(agent={"max_steps": 2})
    model.script(reads("a"), reads("b"), [*reads("c")[:-2], chunk("length"), "[DONE]"])
    editor = start_editor()
    assert editor.finish(editor.prompt("go")) == "max_turn_requests"
    assert editor.finish(editor.prompt("go on")) == "max_tokens"
    assert len(editor.updates("tool_call")) == 2


def test_thoughts_plans_and_usage_are_shown(agent, model):
    plan = calls(("plan", {"entries": [{"content": "Look", "status": "completed"}, "Fix"]}))
    model.script([chunk(reasoning_content="Hm."), *plan], [*says("Ok")[:-1], usage(700, 5), "[DONE]"])
    agent.turn("go")
    assert agent.updates("agent_thought_chunk")[0]["content"]["text"] == "Hm."
    entries = agent.updates("plan")[0]["entries"]
    assert [(entry["content"], entry["status"]) for entry in entries] == [
        ("Look", "completed"),
        ("Fix", "pending"),
    ]
    assert agent.updates("usage_update")[-1] == {
        "sessionUpdate": "usage_update",
        "used": 705,
        "size": 128_000,
    }


def test_a_broken_reply_is_an_error_whose_start_is_remembered_and_whose_call_never_runs(agent, model):
    model.script(Status(503, "busy", {"Retry-After": 0}), [chunk(content="So far"), *reads("a")[:-2], CUT])
    assert "broke off" in turn_error(agent, "go")
    assert agent.said() == "So far"
    assert not agent.updates("tool_call")
    agent.turn("again")
    assert sent(model.requests[-1]) == ["go", "So far", "again"]


def test_a_full_context_is_compacted_first_and_stays_so_after_a_load(use_model, start_editor, model):
    use_model(model=model.settings | {"context_window": 8000})
    model.script([*says("old answer " * 500)[:-1], usage(5500, 1400), "[DONE]"], says("The notes."))
    editor = start_editor()
    editor.turn("first request")
    said = editor.turn("second request")
    assert said.startswith("Compacted")
    assert "The notes" not in said
    assert "USER: first request" in sent(model.requests[1])[0]
    summary, request = sent(model.requests[2])
    assert (summary.endswith("The notes."), request) == (True, "second request")
    later = start_editor()
    assert "old answer" in str(load(later, editor.session))
    later.turn("third")
    assert sent(model.requests[3]) == [summary, request, "Done.", "third"]


def test_an_overflow_is_met_by_compacting_with_calls_and_results_kept_together(
    use_model, start_editor, model, project
):
    use_model(model=model.anthropic_settings)
    (project / "f").write_text("text")
    model.script(reads("f"), reads("f"), TOO_LONG, TOO_LONG, says("The notes."))
    assert start_editor().turn("go").endswith("Done.")
    assert "The notes." in str(model.requests[-1]["messages"][0])
    assert model.tool_results()[-1] == "text"


def test_compact_on_request_and_a_failure_that_loses_nothing(agent, model):
    assert "nothing to compact" in agent.turn("/compact")
    agent.turn("remember me")
    model.script(says(""), says("The notes."))
    assert "left as it is" in turn_error(agent, "/compact")
    assert "Compacted" in agent.turn("/compact the tests")
    assert "the tests" in model.requests[-1]["messages"][0]["content"]
    assert "remember me" in sent(model.requests[-1])[0]


def test_a_message_that_never_fits_does_not_end_the_session(agent, model):
    model.script(TOO_LONG, says("The notes."))
    assert "model.context_window" in turn_error(agent, "x" * 1_000_000)
    assert agent.turn("shorter").endswith("Done.")
    assert all(len(str(request)) < 300_000 for request in model.requests[1:])


def test_images_and_context_reach_the_model_and_a_refused_image_is_dropped(agent, model):
    blocks = [
        {"type": "text", "text": "See "},
        {"type": "resource_link", "uri": "file:///a.py", "name": "a.py"},
        {"type": "resource", "resource": {"uri": "file:///b.py", "text": "b = 1"}},
        {"type": "resource", "resource": {"uri": "file:///c.zip", "blob": "AAAA"}},
        {"type": "image", "data": "iVBO", "mimeType": "image/png"},
    ]
    model.script(Status(400, {"error": "this model takes no images"}))
    assert "without the images" in agent.turn(blocks)
    [[text, image]] = sent(model.requests[0])
    assert all(part in text["text"] for part in ("See [a.py](file:///a.py)", "b = 1", "c.zip is binary"))
    assert image["image_url"]["url"] == "data:image/png;base64,iVBO"
    assert sent(model.requests[1]) == [text["text"] + "\n[An image was left out.]"]
    replayed = load(agent, agent.session)
    assert [u["content"] for u in replayed if u["sessionUpdate"] == "user_message_chunk"] == blocks
