"""One session of the built-in agent, which takes one turn at a time."""

import anyio

from acp_server.editor.client import Client
from acp_server.editor.desk import Desk
from acp_server.runtime import Runtime
from acp_server.serve.slash import run_slash_command
from acp_server.serve.view import EditorView
from acp_server.wire.acp import Json, StopReason
from core.agent.agent import Agent, Ending

_STOP_REASONS: dict[Ending, StopReason] = {
    "finished": "end_turn",
    "failed": "end_turn",
    "out_of_tokens": "max_tokens",
    "out_of_steps": "max_turn_requests",
}


class Session:
    def __init__(self, runtime: Runtime, client: Client, session_id: str, cwd: str) -> None:
        self.runtime = runtime
        self.desk = Desk(runtime, client, session_id, cwd)
        self.agent = Agent(self.desk.gate, EditorView(self.desk.cards), runtime.models, runtime.supervisor)
        self._one_at_a_time = anyio.Lock(fast_acquire=True)
        self._turns: set[anyio.CancelScope] = set()

    async def prompt(self, text: str) -> Json:
        """A prompt that comes during a turn waits for it."""
        with anyio.CancelScope() as turn:
            self._turns.add(turn)
            try:
                async with self._one_at_a_time:
                    with self.desk.turn():
                        ending = await run_slash_command(self, text) or await self.agent.respond(text)
                    await anyio.lowlevel.checkpoint_if_cancelled()
                    return self.desk.reply(_STOP_REASONS[ending], failed=ending != "finished")
            finally:
                self._turns.remove(turn)
        return self.desk.reply("cancelled")

    def cancel(self) -> None:
        for turn in self._turns:
            turn.cancel()
