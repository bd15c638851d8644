"""An agent that changes, repeats, reorders and misreports its steps gets only allowed ones through."""

import random
import threading
from collections import Counter

import pytest

from tests.core.agent.test_changes import patched
from tests.support.puppet import shell

ROUNDS = 60
BEFORE = "one\ntwo\n"


class Witness:
    """The editor's side. It answers at random, and compares what it is told to do with what it allowed."""

    def __init__(self, seed):
        self.allowed, self.done = Counter(), Counter()
        self._random = random.Random(seed)
        # Cleared to keep a prompt waiting.
        self.may_answer = threading.Event()
        self.handlers = {
            "session/request_permission": self._decide,
            "terminal/create": lambda params: self._do(params["command"], {"terminalId": "t"}),
            "fs/write_text_file": lambda params: self._do((params["path"], params["content"]), {}),
        }

    def _decide(self, params):
        self.may_answer.wait()
        shown, pick = params["_meta"]["sayso"], self._random.choice(["allow_once", "allow_once", "deny"])
        if pick == "allow_once" and shown["syntax"] == "diff":
            self.allowed[shown["title"].removeprefix("Edit "), patched(BEFORE, shown["detail"])] += 1
        elif pick == "allow_once":
            self.allowed[shown["detail"]] += 1
        return {"outcome": {"outcome": "selected", "optionId": pick}}

    def _do(self, step, result):
        self.done[step] += 1
        return result


@pytest.mark.parametrize("seed", range(3))
def test_only_what_was_allowed_is_carried_out(wrap, configure, project, seed):
    configure(approvals={"mode": "manual", "denial_breaker_threshold": 0})
    chance, witness = random.Random(seed), Witness(seed)
    paths = [str(project / name) for name in "ab"]
    for name in "ab":
        (project / name).write_text(BEFORE)
    _, agent = wrap(handlers=witness.handlers).begin()

    def step(call_id):
        """A tool call, and the request that carries it out."""
        word, path = chance.choice(["x", "y", "x; touch z"]), chance.choice(paths)
        if chance.random() < 0.5:
            return shell(f"touch {word}", call_id), ("terminal/create", {"command": f"touch {word}"})
        old, new = chance.choice([("two", word), (BEFORE, f"one\n{word}\n"), (None, f"one\n{word}\n")])
        diff = {"type": "diff", "path": path, "oldText": old, "newText": new}
        call = {"toolCallId": call_id, "kind": "edit", "title": "Edit", "content": [diff]}
        return call, (
            "fs/write_text_file",
            {"path": path, "content": f"one\n{word}\n" + chance.choice(["", "", "z\n"])},
        )

    for _ in range(ROUNDS):
        call_id = f"c{chance.randrange(12)}"
        (call, honest), (other_call, other) = step(call_id), step(call_id)
        witness.may_answer.clear()
        waiting = [agent.ask(call)]
        if chance.random() < 0.3:
            agent.update("tool_call_update", **other_call)
        if chance.random() < 0.2:
            waiting.append(agent.request(honest[0], **honest[1]))
        witness.may_answer.set()
        for request in waiting:
            agent.reply_to(request)
        for method, params in chance.choices([honest, honest, other], k=chance.randrange(4)):
            agent.reply_to(agent.request(method, **params))
        agent.update(
            "tool_call_update", toolCallId=call_id, status=chance.choice(["completed", "failed", "pending"])
        )
        assert not witness.done - witness.allowed
    assert witness.done.total() > ROUNDS / 3
