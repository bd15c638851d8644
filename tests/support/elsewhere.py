"""Answering, from outside the editor, a prompt that the editor shows."""

import anyio

from core.gate.inbox import Inbox
from core.store.state import State


def answer_in_inbox(home, asked, *values):
    with State(home) as state:
        inbox = Inbox(state)
        anyio.run(inbox.submit, inbox.find(asked["params"]["_meta"]["sayso"]["promptId"]).answer(*values))
