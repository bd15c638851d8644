"""Large writes, which leave the event loop free."""

import anyio
import pytest

from core.store.journal import Journal
from core.store.sessions import Header, Sessions
from core.store.state import State

pytestmark = pytest.mark.anyio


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
