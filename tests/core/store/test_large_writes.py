"""Large writes, which leave the event loop free."""

import anyio
import pytest

from core.store.journal import Journal
from core.store.sessions import Header, Sessions
from core.store.state import State
from tests.support.agent import MANUAL, writes
from tests.support.inbox import pending
from tests.support.observe import records
from tests.support.programs import sayso


@pytest.mark.anyio
async def test_what_is_added_during_a_large_save_is_saved_once_and_in_order(home):
    large, warnings = "x" * 2**21, []
    with State(home) as state:
        sessions = Sessions(state)
        journal = Journal(sessions, Header("s", "/project"), warnings.append)

        async def add_meanwhile():
            assert not saved.is_set()
            journal.add_text("model", "said", "more")
            journal.header.options["mode"] = "plan"
            await journal.try_to_save()

        journal.add_text("model", "said", large)
        saved = anyio.Event()
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(add_meanwhile)
            await journal.try_to_save()
            saved.set()
        assert list(sessions.entries("s", "model", object)) == [["said", large], ["said", "more"]]
        assert (sessions.get("s").options, warnings) == ({"mode": "plan"}, [])


def test_a_very_long_diff_is_asked_about_recorded_and_pruned_whole(
    configure, model, start_editor, project, home
):
    text = "".join(f"line {number}{'.' * 1000}\n" for number in range(1100))
    configure(model=model.settings | {"context_window": 10**7}, approvals=MANUAL)
    model.script(writes("long", text))
    editor = start_editor()
    turn = editor.prompt("go")
    shown = editor.asked()["params"]["_meta"]["sayso"]
    assert sayso("approve", pending(home)[0].id).returncode == 0
    editor.finish(turn)
    assert (project / "long").read_text() == text
    [record] = records(home)
    assert (record.detail, record.prompt.detail, record.ran) == (shown["detail"], shown["detail"], True)
    assert "Edit long" in sayso("approvals", "log", "--grep", "line 1099").stdout
    editor.close()
    sayso("prune", "--older-than", "2999-01-01", "--yes", check=True)
    assert home.database.stat().st_size < len(text)
