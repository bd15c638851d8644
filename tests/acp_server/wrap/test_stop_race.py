"""A wrapped agent's driver in this process, where a test decides which task runs first."""

from unittest.mock import Mock

import anyio
import pytest
from msgspec.structs import replace

from acp_server.wrap.driver import AcpDriver
from core.policy.actions import Command
from core.session.turn import Turn, UserInput
from tests.core.session.conftest import new_session as new_session
from tests.core.session.test_session import Watcher
from tests.support.puppet import shell

pytestmark = pytest.mark.anyio


@pytest.mark.parametrize("is_stopped", [True, False])
async def test_a_call_that_fails_during_its_prompt_is_kept_unless_a_stop_failed_it(new_session, is_stopped):
    async def ask():
        with driver.broker.waiting(call, from_sub_agent=False):
            await driver.broker.ask(Command("touch x"), call)

    async with new_session() as session:
        session.driver = driver = AcpDriver(session, Mock())
        session.turn, client = Turn(UserInput("Go")), Watcher(session)
        session.turn.advance("begin")
        call = driver.call_asked_about(session.id, shell("touch x"))
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(ask)
            await client.asked()
            if is_stopped:
                session.stop()
            # Nothing has yielded since the stop, so the prompt has yet to be withdrawn.
            failed = {"sessionUpdate": "tool_call_update", "toolCallId": call.id, "status": "failed"}
            await driver.call_updated(session.id, failed, tasks)
        session.turn = None
        assert [step.title for step in session.gate.expired.all()] == ([] if is_stopped else ["touch x"])


async def test_a_stop_during_the_checkpoint_before_a_prompt_sends_no_prompt(new_session):
    async def save_while_stopped():
        session.stop()

    async with new_session() as session:
        session.driver = driver = AcpDriver(session, to_agent := Mock())
        session.gate.update(replace(session.gate.context, agent_stops_asking=True))
        session.checkpointing.save_lightly = save_while_stopped
        await (turn := session.submit(UserInput("Go"))).wait()
        assert turn.ending == "stopped"
        to_agent.target.notify.assert_called_once_with("session/cancel", {"sessionId": driver.id})
        to_agent.own_request.assert_not_called()
