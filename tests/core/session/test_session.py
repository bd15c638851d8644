"""A session in this process, with the built-in agent, and with no client or several."""

import threading
from unittest.mock import AsyncMock, patch

import anyio
import pytest

from core.policy.actions import Command
from core.policy.searches import SecretFinder
from core.session.clients import Attachment
from core.session.events import Note, Said, StepOpened, TurnBegan, TurnEnded
from core.session.steps import Card
from core.session.transcript import Transcript
from core.session.turn import Turn, UserInput
from tests.support.gate import HandTransport
from tests.support.model import runs, says

pytestmark = pytest.mark.anyio


class Watcher(HandTransport):
    """A client that keeps the events, and is answered by hand."""

    def __init__(self, session):
        super().__init__()
        self.events = []
        session.clients.attach(Attachment(self.events.append, self, anyio.lowlevel.checkpoint))

    async def asked(self):
        with anyio.fail_after(30):
            while not self.is_asking:
                await anyio.sleep(0.01)
        return self.shown[-1]


async def test_a_turn_needs_no_client_and_can_be_read_afterwards(new_session, model):
    model.script(runs("echo seen"), says("It ", "is ", "done."))
    async with new_session() as session:
        turn = session.submit(UserInput("Look"))
        await turn.wait()
        events = list(session.transcript.replay())
    assert (turn.state, turn.ending, session.summary.last_words) == ("ended", "finished", "It is done.")
    began, step, said, ended = (e for e in events if isinstance(e, TurnBegan | StepOpened | Said | TurnEnded))
    assert (began.text, step.status, said.text, ended.ending) == (
        "Look",
        "completed",
        "It is done.",
        "finished",
    )


async def test_a_note_from_after_a_kill_is_replayed_after_the_interruption(new_session):
    async with new_session() as session:
        Transcript(session.journal)(TurnBegan(text="Killed"))
        session.log.note("This message was not used")
        at_load = list(session.transcript.replay())
        await session.submit(UserInput("Go on")).wait()
        for events in (at_load, list(session.transcript.replay())):
            assert [type(event) for event in events[:4]] == [TurnBegan, Said, TurnEnded, Note]


async def test_a_step_between_turns_is_replayed_as_it_ended_though_a_note_came_first(new_session):
    async with new_session() as session:
        await session.submit(UserInput("Start the server")).wait()
        session.steps.open("connect", Card("Connect to docs.test"))
        session.log.note("Approved on the phone")
        session.steps.close("connect", "completed")
        steps = [event for event in session.transcript.replay() if isinstance(event, StepOpened)]
    assert [step.status for step in steps] == ["completed"]


async def test_the_search_for_secrets_never_holds_up_the_event_loop(new_session, project):
    (project / ".env").touch()
    search, first_in, threads = Command("grep -r KEY .", unconfined="yes"), SecretFinder.first_in, set()

    def watched(finder, read):
        if found := first_in(finder, read):
            threads.add(threading.current_thread())
        return found

    async with new_session() as session:
        with patch.object(SecretFinder, "first_in", watched):
            assert not session.gate.is_blocked(search)
            assert (await session.gate.approve(search, "")).decision.rule == "secret-search"
    assert threading.main_thread() not in threads


async def test_a_late_client_gets_the_same_prompt_and_the_first_answer_wins(new_session, model, project):
    model.script(runs("touch made"))
    async with new_session() as session:
        first, broken = Watcher(session), Watcher(session)
        turn = session.submit(UserInput("Make it"))
        prompt = await first.asked()
        await broken.asked()
        broken.give(RuntimeError("it crashed"))
        late, seen_before = Watcher(session), len(first.events)
        assert await late.asked() == prompt
        late.give(prompt.answer("once"))
        first.give(prompt.answer("deny"))
        await turn.wait()
    assert (project / "made").exists()
    assert [outcome.status for client in (first, late) for outcome in client.heard] == ["approved"] * 2
    assert first.events[seen_before:] == late.events


async def test_a_closed_session_gives_every_message_back(new_session, model):
    async with new_session() as session:
        await session.close()
        turn = session.submit(UserInput("Too late", route="cli"))
    assert (turn.state, [each.text for each in session.summary.returned]) == ("returned", ["Too late"])
    assert not model.requests


@pytest.mark.parametrize(
    ("first", "ending"), [("person", "stopped"), ("out_of_time", "out_of_time"), ("closed", "failed")]
)
async def test_the_breaker_does_not_make_a_turn_that_was_stopped_a_finished_one(first, ending):
    turn = Turn(UserInput("Go"))
    turn.advance("begin")
    turn.stop(first, "The cause.")
    turn.stop("needs_person")
    turn.finish()
    assert (turn.ending, turn.failure) == (ending, "The cause.")


async def test_a_slash_command_leaves_a_returned_message_in_the_status(new_session, model):
    model.script(runs("touch made"))
    async with new_session() as session:
        client = Watcher(session)
        session.submit(UserInput("Make it"))
        await client.asked()
        session.submit(UserInput("And the notes", route="cli"))
        await session.submit(UserInput("/stop")).wait()
        assert [each.text for each in session.summary.returned] == ["And the notes"]
        await session.submit(UserInput("Something else")).wait()
        assert session.summary.returned == []


async def test_a_running_command_gets_no_prompt_once_the_breaker_has_tripped(new_session):
    async with new_session() as session:
        client, session.gate.breaker.tripped = Watcher(session), True
        with anyio.fail_after(30):
            outcome = await session.gate.confirm("Use these remotes", "", "", "", needs_person=True)
    assert (outcome.status, outcome.decided_by, client.shown) == ("cancelled", "breaker", [])


async def test_a_detached_session_keeps_the_unused_message_of_a_client_that_has_gone(new_session):
    async with new_session() as session:
        session.clients.outlive()
        session.submit(UserInput("Typed before the editor closed"))
        session.stop()
    assert [each.text for each in session.summary.returned] == ["Typed before the editor closed"]


async def test_a_prompt_in_default_does_not_wait_for_the_sandbox_to_load(new_session, model):
    model.script(runs("touch made"))
    async with new_session() as session:
        session.submit(UserInput("Make it"))
        await Watcher(session).asked()
        assert "sandbox" not in vars(session.safeguards)


@pytest.mark.parametrize("is_refused", [True, False])
async def test_the_workspace_is_saved_ahead_only_for_a_step_that_may_still_run(new_session, is_refused):
    async with new_session() as session:
        checkpointing, started = session.checkpointing, []
        with patch.object(session.background, "start", started.append):
            checkpointing.save_soon(for_prompt=True)
        if is_refused:  # nobody is there to ask
            assert not (await session.gate.approve(Command("touch made"), "")).approved
        await started[0]()
        assert checkpointing.checkpoints.has_scanned != is_refused


async def test_a_bug_in_closing_a_turn_still_ends_it_for_everyone(new_session):
    async with new_session() as session:
        client, later = Watcher(session), AsyncMock()
        session.after_turn += [AsyncMock(side_effect=KeyError("lost")), later]
        await session.submit(UserInput("Hello")).wait()
    [ended] = [event for event in client.events if isinstance(event, TurnEnded)]
    assert (ended.ending, "KeyError('lost')" in ended.failure, later.await_count) == ("failed", True, 1)
