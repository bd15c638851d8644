"""An unreliable person at an unreliable editor, who remembers what they did with each prompt."""

import random
import resource
import time
from collections import namedtuple
from contextlib import suppress

import anyio
import psutil

from core.errors import SaysoError
from core.gate.inbox import Inbox
from core.store.state import State
from tests.support.editor import Editor

WINDOW = 0.5
_TURNS_A_SESSION = 25

# Each way to behave: how often, and the outcomes that it may have. A prompt can always expire first.
Habit = namedtuple("Habit", "weight outcomes")
HABITS = {
    "allow": Habit(30, {"approved", "undelivered"}),
    "deny": Habit(20, {"denied"}),
    "allow_from_inbox": Habit(8, {"approved", "undelivered"}),
    "allow_at_the_deadline": Habit(4, {"approved", "undelivered"}),
    "allow_too_late": Habit(4, set()),
    "cancel_then_allow": Habit(15, {"cancelled"}),
    "dismiss": Habit(8, {"cancelled"}),
    "pick_what_is_not_there": Habit(5, {"undelivered"}),
    "allow_on_a_full_disk": Habit(1, {"undelivered"}),
    "close_the_editor": Habit(0.5, {"cancelled"}),
    "kill_the_server": Habit(0.5, {"cancelled"}),
    "allow_and_kill": Habit(0.5, {"approved", "cancelled"}),
}
_FATAL = ("close_the_editor", "kill_the_server", "allow_and_kill")


class Person:
    def __init__(self, number, seed, home, project, *, keeps_one_process):
        self.number, self.home, self.project = number, home, project
        self.random = random.Random(f"{seed}/{number}")
        self.habits = [name for name in HABITS if not (keeps_one_process and name in _FATAL)]
        # By prompt id: the command's token and what was done about it.
        self.seen = {}
        self.memory = []

    def work(self, prompts):
        tokens = (f"{self.number}-{n}" for n in range(10 * prompts))
        while len(self.seen) < prompts:
            with Editor(cwd=self.project, handshake=False) as self.editor:
                self.editor.initialize()
                while len(self.seen) < prompts and self.editor.process.poll() is None:
                    self._use_a_session(tokens, min(_TURNS_A_SESSION, prompts - len(self.seen)))

    def _use_a_session(self, tokens, turns):
        editor = self.editor
        created = editor.reply_to(editor.request("session/new", {"cwd": str(self.project), "mcpServers": []}))
        if "error" in created:
            assert "state.db" in created["error"]["message"]
            return
        editor.session = created["result"]["sessionId"]
        for _ in range(turns):
            self._take_a_turn(next(tokens))
            if editor.process.poll() is not None:
                return
        editor.reply_to(editor.request("session/close", {"sessionId": editor.session}))
        self.memory.append(psutil.Process(editor.process.pid).memory_info().rss / 2**20)

    def _take_a_turn(self, token):
        editor = self.editor
        [habit] = self.random.choices(self.habits, [HABITS[name].weight for name in self.habits])
        editor.forget()
        self.turn = editor.prompt(f"/run mktemp {token}.XXXXXX")
        self.asked = editor.wait_for(
            lambda f: f.get("method") == "session/request_permission" or f.get("id") == self.turn
        )
        if "method" not in self.asked:  # the store was locked, so nobody was asked
            return
        self.about = self.asked["params"]["_meta"]["sayso"]
        self.seen[self.about["promptId"]] = token, habit
        getattr(self, habit)()
        if habit in _FATAL:
            editor.process.wait(30)
        elif self.turn:
            self._await_the_end()

    def _await_the_end(self):
        reply, self.turn = self.editor.reply_to(self.turn), None
        assert "result" in reply or "state.db" in reply["error"]["message"], reply

    def allow(self):
        self.editor.pick(self.asked, "allow_once")

    def deny(self):
        self.editor.pick(self.asked, "deny")

    def allow_from_inbox(self):
        with State(self.home) as state, suppress(SaysoError):
            inbox = Inbox(state)
            anyio.run(inbox.submit, inbox.find(self.about["promptId"]).answer("once"))

    def allow_at_the_deadline(self):
        time.sleep(max(0, self.about["expiresAt"] - time.time() + self.random.uniform(-0.02, 0.005)))
        self.allow()

    def allow_too_late(self):
        time.sleep(max(0, self.about["expiresAt"] - time.time()))
        self.allow()

    def cancel_then_allow(self):
        self.editor.cancel()
        self.allow()

    def dismiss(self):
        self.editor.answer(self.asked, {"outcome": {"outcome": "cancelled"}})

    def pick_what_is_not_there(self):
        self.editor.pick(self.asked, "allow_everything")

    def allow_on_a_full_disk(self):
        """A file size limit of nothing makes every write fail, as a full disk does."""
        limits = resource.prlimit(self.editor.process.pid, resource.RLIMIT_FSIZE)
        resource.prlimit(self.editor.process.pid, resource.RLIMIT_FSIZE, (0, limits[1]))
        self.allow()
        self._await_the_end()
        resource.prlimit(self.editor.process.pid, resource.RLIMIT_FSIZE, limits)

    def close_the_editor(self):
        self.editor.close()

    def kill_the_server(self):
        self.editor.process.kill()

    def allow_and_kill(self):
        self.allow()
        time.sleep(self.random.uniform(0, 0.01))
        self.editor.process.kill()
