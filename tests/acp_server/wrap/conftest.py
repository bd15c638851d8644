from contextlib import ExitStack

import pytest

from tests.support.puppet import Puppet


class Pair:
    """An editor and a scripted agent, with Sayso between them and the session "s" open."""

    def __init__(self, editor, agent, welcome, opened):
        self.editor, self.agent = editor, agent
        request = editor.request("initialize", editor._hello)
        agent.connect()
        self.hello = agent.hear("initialize")
        agent.answer(self.hello, {"protocolVersion": 1} | welcome)
        self.welcome = editor.result_of(request)
        self.opening, _ = self.exchange(
            "session/new", {"sessionId": "s"} | opened, cwd=str(editor.cwd), mcpServers=[]
        )
        editor.session = "s"
        editor.wait_for_text("available_commands_update")

    def exchange(self, method, result, **params):
        """A request of the editor's as the agent got it, and the result as the editor got it."""
        request = self.editor.request(method, params)
        self.agent.answer(heard := self.agent.hear(method), result)
        return heard, self.editor.result_of(request)

    def begin(self, text="go"):
        self.turn = self.editor.prompt(text)
        return self.await_prompt()

    def await_prompt(self):
        self.prompt = self.agent.hear("session/prompt")
        return self.editor, self.agent

    def end(self, stop_reason="end_turn", **more):
        self.agent.answer(self.prompt, {"stopReason": stop_reason, **more})
        return self.editor.result_of(self.turn)


@pytest.fixture
def wrap(start_editor):
    with ExitStack() as agents:

        def start(*flags, welcome=None, opened=None, **options):
            agents.callback((agent := Puppet()).close)
            editor = start_editor(*flags, "--", *agent.argv, handshake=False, **options)
            return Pair(editor, agent, welcome or {}, opened or {})

        yield start
