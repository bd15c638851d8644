"""What a withdrawn prompt keeps in memory while it waits for a late click."""

import weakref

from msgspec import Raw

from acp_server.editor.transport import LateClick
from acp_server.editor.updates import SessionUpdates
from core.prompts import Outcome, Prompt


def test_a_withdrawn_prompt_does_not_keep_its_closed_session():
    prompt = Prompt(id="p", kind="approval", title="make", detail="make", timeout_seconds=1, expires_at=1)
    updates = SessionUpdates(None, "s")
    session, click = weakref.ref(updates), LateClick(updates, prompt)
    click.settled(Outcome(id="p", kind="approval", status="expired", decided_by="timeout"))
    del updates
    click.replied(Raw(b'{"outcome": {"outcome": "selected", "optionId": "allow_once"}}'))
    assert session() is None
