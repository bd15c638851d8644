"""A whole task in the real process, with a real MCP server and a real language server."""

import sys

import pytest

from tests.support.agent import MANUAL, edits, reads, searches
from tests.support.editor import FORMS
from tests.support.model import asks, calls, runs, says
from tests.support.observe import records
from tests.support.programs import ROOT


@pytest.mark.parametrize("provider", ["openai", "anthropic"])
def test_search_read_ask_edit_and_test(start_editor, configure, model, project, home, provider):
    (project / "price.py").write_text("def total(net):\n    return net\n")
    (project / "check.py").write_text("from price import total\nassert total(100) == 120\nprint('passed')\n")
    pylsp = {"command": sys.executable, "args": ["-m", "pylsp"], "extensions": [".py"], "timeout": 30}
    configure(
        model=model.settings | {"provider": provider},
        approvals=MANUAL,
        language_servers={"pylsp": pylsp},
        mcp_servers={
            "shop": {"command": sys.executable, "args": [str(ROOT / "tests/support/mcp_server.py")]}
        },
    )
    model.script(
        searches(pattern="def total"),
        reads("price.py"),
        asks({"question": "Which tax?", "choices": ["10", "20"]}),
        calls(("mcp__shop__add", {"a": 100, "b": 20})),
        edits("price.py", "return net", "return net + tax"),
        edits("price.py", "tax", "net // 5"),
        runs("python check.py"),
        says("The total ", "has tax now."),
    )
    editor = start_editor(capabilities=FORMS, name="zed")
    turn = editor.prompt("Add tax to the total.")
    editor.answer(editor.asked(), {"action": "accept", "content": {"q1": "20"}})
    for _ in range(4):
        editor.pick(editor.asked(), "allow_once")
    assert editor.finish(turn) == "end_turn"
    assert editor.said().endswith("The total has tax now.")
    assert model.tool_results() == [
        "price.py:1: def total(net):",
        "def total(net):\n    return net\n",
        "Which tax?\nAnswer: 20",
        "sum=120",
        "Edited price.py.\n\nNew problems, according to pylsp:\nprice.py:2: error: undefined name 'tax'",
        "Edited price.py.",
        "passed",
    ]
    assert [r.action for r in records(home)] == ["read", "read", "question", "mcp", "edit", "edit", "command"]
