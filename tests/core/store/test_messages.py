"""The receipt for a message says what became of it, even while the store is locked."""

import asyncio
import sqlite3
import time
from contextlib import closing, contextmanager

import anyio
import pytest

from core.away.sessions import LiveSessions
from core.store.live import LiveSession
from core.store.state import State

pytestmark = pytest.mark.anyio


@pytest.fixture
async def state(home, monkeypatch):
    monkeypatch.setattr("core.store.database.BUSY_TIMEOUT", 0)
    with State(home) as state, state.presence.holding("owner"):
        await state.live.publish("owner", LiveSession(session_id="s", cwd="/project", agent="sayso"))
        yield state


@contextmanager
def locked(home):
    with closing(sqlite3.connect(home.database)) as connection:
        connection.execute("BEGIN IMMEDIATE")
        yield


async def start_sending(state):
    """The task that sends a message, and the message's id once it is in the store."""
    sending = asyncio.create_task(LiveSessions(state).send("s", "go on", "web"))
    await anyio.wait_all_tasks_blocked()
    [(message_id, _)] = state.live.waiting_messages("owner", 0)
    return sending, message_id


async def test_a_message_that_was_taken_is_reported_as_taken(state, home):
    sending, message_id = await start_sending(state)
    assert await state.live.settle_message(message_id, "")
    with locked(home):
        assert (await sending).status == "accepted"


async def test_a_message_that_was_reported_as_late_cannot_be_taken(state, home, monkeypatch):
    sending, message_id = await start_sending(state)
    later = time.time() + 60
    monkeypatch.setattr(time, "time", lambda: later)
    with locked(home):
        assert (await sending).status == "late"
    assert not await state.live.settle_message(message_id, "")
