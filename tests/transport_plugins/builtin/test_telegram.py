"""Against a scripted Bot API."""

import time

import pytest
from msgspec.structs import replace

from tests.support.inbox import pending
from tests.support.model import asks
from tests.support.observe import eventually, records
from tests.support.service import DROP
from tests.support.telegram import OWNER, STRANGER, ScriptedTelegram, TelegramUser, keys_of, refusal
from transport_plugins import Question
from transport_plugins.away_contract import ReplyContract, read
from transport_plugins.chat.session_cards import Offer, handle_of
from transport_plugins.contract import TransportContract
from transport_plugins.trial import sample_approval, sample_questions


@pytest.fixture
def telegram():
    with ScriptedTelegram() as service:
        yield service


@pytest.fixture
def settings(telegram):
    return telegram.settings


@pytest.fixture
def person(telegram):
    return TelegramUser(telegram)


class TestReplies(ReplyContract):
    name = "telegram"

    def test_strange_stale_and_replayed_messages_start_nothing(self, sayso, telegram, person, session):
        blog = f"To continue session {handle_of('blog')[:6]}, reply to this message."
        notice = self.notify(sayso, person, "finished", f"The agent wrote:\n{blog}")
        TelegramUser(telegram, STRANGER).replies(notice, "from a stranger")
        read(person, "not in allowed_users")
        person.writes("an hour ago", notice.source, date=int(time.time()) - 3600)
        read(person, "did not reach Sayso at once")
        person.writes("to a copy", notice.source | {"from": {"id": STRANGER}})
        read(person, "reply to one of its notices")
        for _ in range(2):
            person.writes("go on", notice.source, message_id=77)
        read(person, "sent already")
        assert eventually(lambda: session.received) == ["go on"]

    def test_a_split_text_is_one_message_and_a_photo_is_refused_aloud(self, sayso, person, session):
        notice = self.notify(sayso, person, "finished")
        person.writes("", notice.source, photo=[{"file_id": "a"}], caption="like this")
        read(person, "only text")
        person.replies(notice, "a" * 4096)
        person.replies(notice, "b" * 4000)
        person.writes("the end")
        person.replies(notice, "another")
        eventually(lambda: len(session.received) == 2)
        assert set(session.received) == {f"{'a' * 4096}{'b' * 4000}\nthe end", "another"}

    def test_stop_in_reply_to_a_question_is_no_answer_but_a_path_is(self, sayso, person, session):
        session.become(state="working")
        asked = sayso.show(replace(sample_questions([Question("Where?")], 60), session_id="shop"))
        person.writes("/stop", person.original(asked.prompt))
        assert eventually(lambda: session.received) == [None]
        person.writes("/srv", person.original(asked.prompt))
        assert asked.outcome.values == ("/srv",)

    def test_a_clock_that_is_ahead_of_telegrams_lapses_nothing(self, sayso, telegram, person, session):
        telegram.clock_offset = -120
        notice = self.notify(sayso, person, "finished")
        person.writes("/start")
        read(person, "You can answer")
        person.replies(notice, "go on")
        assert eventually(lambda: session.received) == ["go on"]

    def test_what_was_sent_while_nobody_listened_starts_nothing(self, sayso, telegram, person, session):
        session.become(state="stalled", expired=("make deploy",))
        payload = Offer(handle_of("shop"), time.time() - 3600, "retry").payload
        old = {"message_id": 1, "chat": {"id": OWNER}, "text": "Stalled"}
        old["reply_markup"] = {"inline_keyboard": [[{"text": "Ask again", "callback_data": payload}]]}
        TelegramUser(telegram, awaits_notices=False).press(old, "Ask again")
        person.writes("go on", old)
        self.notify(sayso, person, "finished")
        eventually(lambda: len(telegram.messages) == 2 and telegram.notices)
        assert "did not reach Sayso at once" in next(iter(telegram.notices.values()))
        assert not session.received


class TestTelegram(TransportContract):
    name = "telegram"

    def test_strange_forged_and_late_clicks_change_nothing_and_are_told_so(self, sayso, person, telegram):
        asked = sayso.approval("echo " + "long " * 1000)
        message = person.original(asked.prompt)
        assert "not in allowed_users" in TelegramUser(telegram, STRANGER).picks(asked.prompt, "deny")
        for forged in (f"{asked.prompt.id}:0:once", "0" * 32 + ":0:deny", "", ":::"):
            assert "nothing changed" in person.click(message, forged)
        assert person.picks(asked.prompt, "deny") == f"Denied via telegram:{OWNER}."
        assert "Too late" in person.picks(asked.prompt, "deny")

    def test_a_reply_can_deny_with_a_reason_but_never_approve(self, sayso, person, telegram):
        asked = sayso.approval()
        message = person.original(asked.prompt)
        for writer, text, reply_to, told in [
            (person, "yes", message, "Use the buttons"),
            (person, "now please", message, "Use the buttons"),
            (person, "no", None, "reply to a message"),
            (TelegramUser(telegram, STRANGER), "no", message, "not in allowed_users"),
            (TelegramUser(telegram, STRANGER), "/start", None, f"Your user id is {STRANGER}"),
        ]:
            count = len(telegram.messages)
            writer.writes(text, reply_to)
            eventually(lambda: len(telegram.messages) > count)  # noqa: B023
            assert told in list(telegram.messages.values())[-1]["text"]
        person.writes("No, use staging", message)
        assert (asked.outcome.status, asked.outcome.reason) == ("denied", "use staging")

    def test_nothing_outside_code_can_become_a_link_or_a_mention(self, sayso, person):
        prompt = replace(sample_approval("😀 @all", 60), syntax="diff", title="Edit 😀 a.io", cwd="/x/@me")
        message = person.original(sayso.show(prompt).prompt)
        text = message["text"].encode("utf-16-le")
        spans = [text[2 * e["offset"] :][: 2 * e["length"]].decode("utf-16-le") for e in message["entities"]]
        assert spans == ["😀 @all", "a.io", "/x/@me"]

    def test_a_doubled_click_does_not_answer_the_next_question(self, sayso, person):
        asked = sayso.questions(Question("First?", ("a", "b")), Question("Second?", ("a", "b")))
        person.step(asked.prompt, "a")
        assert "nothing changed" in person.press(person.original(asked.prompt), "a")
        person.step(asked.prompt, "b")
        assert asked.outcome.values == ("a", "b")

    def test_faults_are_retried_no_sooner_than_telegram_asks(self, sayso, person, telegram):
        telegram.faults["sendMessage"] += [refusal(429, "Too Many Requests", retry_after=2), DROP]
        telegram.faults["getUpdates"] += [(502, b"<html>"), refusal(409, "Conflict: terminated"), DROP]
        telegram.faults["editMessageText"] += [DROP]
        began = time.monotonic()
        asked = sayso.approval()
        assert time.monotonic() - began >= 2
        person.picks(asked.prompt, "once")
        eventually(lambda: "Approved" in person.sees(asked.prompt).text)
        assert not sayso.warnings

    def test_a_webhook_is_reported_and_the_next_prompt_tries_again(self, sayso, person, telegram):
        telegram.has_webhook = True
        assert sayso.send(sample_approval("make deploy", 60)).outcome.status == "undelivered"
        assert "Give Sayso a bot of its own" in sayso.warnings[0]
        telegram.has_webhook = False
        asked = sayso.approval()
        person.picks(asked.prompt, "once")
        assert asked.outcome.approved
        eventually(lambda: not any(map(keys_of, telegram.messages.values())))


def test_windows_share_a_bot_and_a_half_given_answer_outlives_the_listener(
    start_editor, configure, model, home, telegram, person
):
    configure(model=model.settings, approvals={"mode": "manual"}, transports={"telegram": telegram.settings})
    model.script(asks({"question": "First?", "choices": ["a", "b"]}, {"question": "Second?"}))
    listener, other = start_editor(), start_editor()
    listener.prompt("/run touch made")
    [orphan] = pending(home)
    eventually(lambda: person.sees(orphan))
    person.click(person.original(orphan), "proves that the first window listens")
    turn = other.prompt("go")
    _, prompt = pending(home, 2)
    eventually(lambda: person.sees(prompt))
    person.step(prompt, "b")
    assert telegram.conflicts == 0

    listener.process.kill()
    eventually(lambda: telegram.conflicts)  # the new listener's poll ends the dead one's
    person.step(prompt, text="my own words")
    other.finish(turn)
    assert records(home)[1].answers == ("b", "my own words")
    assert "no longer running" in person.picks(orphan, "once")
    eventually(lambda: not any((home.state_dir / "notes").glob("*/*")))


def test_a_change_of_allowed_users_applies_to_a_prompt_that_is_already_out(
    start_editor, configure, home, telegram, person
):
    configure(transports={"telegram": telegram.settings})
    editor = start_editor()
    turn = editor.prompt("/run touch made")
    [prompt] = pending(home)
    eventually(lambda: person.sees(prompt))
    person.click(person.original(prompt), "proves that it listens")
    configure(transports={"telegram": telegram.settings | {"allowed_users": [STRANGER]}})
    eventually(lambda: telegram.conflicts)
    assert "not in allowed_users" in person.picks(prompt, "once")
    TelegramUser(telegram, STRANGER).picks(prompt, "deny")
    editor.finish(turn)
    eventually(lambda: f"Denied via telegram:{STRANGER}" in person.sees(prompt).text)
