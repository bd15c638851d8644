"""The life of a wrapped agent: it starts at `initialize`, and is watched until it or the editor ends."""

import anyio
from anyio.abc import TaskGroup, TaskStatus

from acp_server.editor.client import Client
from acp_server.runtime import ending_with
from acp_server.wire.acp import Initialize
from acp_server.wrap.hooks.start import prepare_launch
from acp_server.wrap.launch import Launch
from acp_server.wrap.process import AgentProcess, start_agent
from acp_server.wrap.relay import CHANGES_MODE, ENDS_SESSION, OPENS_SESSION, Relay
from core.errors import SaysoError
from core.jsonrpc import frames
from core.jsonrpc.dispatch import Dispatcher
from core.jsonrpc.frames import Frame, Line, Request, RpcError
from core.jsonrpc.peer import Peer, Tap
from core.session.runtime import Runtime
from core.session.session import Session
from core.tasks import task_group
from core.text.time_format import format_duration

_TICK_SECONDS = 0.5
# How long the agent may be silent while it owes a reply. A turn may hold a long build, and a login a person.
_SILENCE_SECONDS = {
    "initialize": 30,
    **dict.fromkeys((*OPENS_SESSION, *CHANGES_MODE, *ENDS_SESSION, "session/list"), 120),
}
_LONGEST_SILENCE_SECONDS = 3600


async def serve_wrapped(
    launch: Launch, silence: float | None, runtime: Runtime, editor: Peer, router: Tap | None = None
) -> None:
    """Serve the editor until it leaves. The `router` sees each frame first.

    `silence` replaces the limits on how long the agent may be mute.
    """

    async def from_editor(frame: Frame, line: Line, tasks: TaskGroup) -> bool:
        is_routed = router is not None and await router(frame, line, tasks)
        return is_routed or await server.from_editor(frame, line, tasks)

    async with ending_with(editor, lambda: server.sessions) as background:  # the agent runs in it too
        server = _Server(runtime, editor, launch, silence, background)
        await editor.serve(Dispatcher(), from_editor)


class _Server:
    """Starts the agent and its relay. It outlives a failed agent, so as to tell the editor why."""

    def __init__(
        self, runtime: Runtime, editor: Peer, launch: Launch, silence: float | None, background: TaskGroup
    ) -> None:
        self._editor = editor
        self._background = background
        self._runtime = runtime
        self._launch = launch
        self._silence = silence
        self._relay: Relay | None = None
        self._not_started = RpcError(frames.INVALID_REQUEST, "Send `initialize` first.")

    @property
    def sessions(self) -> list[Session]:
        return self._relay.sessions.all if self._relay else []

    async def from_editor(self, frame: Frame, line: Line, tasks: TaskGroup) -> bool:
        if self._relay is None and isinstance(frame, Request):
            if frame.method == "initialize":
                await self._start(frame)
            if self._relay is None:
                self._editor.outbox.add(frames.encode_response(frame.id, self._not_started))
                return True
        return self._relay is not None and await self._relay.from_editor(frame, line, tasks)

    async def _start(self, request: Request) -> None:
        try:
            client = Client(self._editor, frames.parse(request.params, Initialize))
            self._relay = await self._background.start(self._run_agent, client)
        except RpcError as error:
            self._not_started = error
        except SaysoError as error:
            self._not_started = RpcError(frames.INTERNAL_ERROR, str(error))

    async def _run_agent(self, client: Client, task_status: TaskStatus[Relay]) -> None:
        runtime = self._runtime
        async with (
            prepare_launch(self._launch, runtime) as (launch, hook),
            start_agent(
                launch, runtime.config, runtime.supervisor, launch.settings.env | (hook.env if hook else {})
            ) as agent,
        ):
            relay = Relay(runtime, client, agent, launch, hook, self._background)
            task_status.started(relay)
            async with task_group() as watching:
                watching.start_soon(self._watch, relay, agent)
                if hook:
                    watching.start_soon(hook.server.serve, relay.sessions.from_hook)
                await agent.peer.serve(Dispatcher(), relay.from_agent)
                watching.cancel_scope.cancel()
            relay.to_agent.fail(agent.error(await agent.cause_of_end(), self._after_exit()))

    def _after_exit(self) -> str:
        """What to do about an agent that has ended."""
        if not self.sessions:
            return "Check that this command speaks ACP, and start it again."
        if self.sessions[0].clients.is_detached:
            return "To go on, open the session again, or use `sayso run --resume`."
        return "To go on, restart it from your editor, or start the chat again."

    async def _watch(self, relay: Relay, agent: AgentProcess) -> None:
        """Fail requests that the agent leaves unanswered. Time is in ticks, so a laptop's sleep is free."""
        while True:
            relay.heard_agent, had_exited = False, agent.has_exited
            await anyio.sleep(_TICK_SECONDS)
            is_silent = not (relay.heard_agent or self._editor.outbox.is_backed_up)
            if is_silent and had_exited:  # a child of its holds the pipe open
                agent.peer.close()
            owes_reply = is_silent and not (relay.to_editor.open or relay.sessions.is_waiting)
            for relayed in relay.to_agent.awaited.values():
                method = relayed.request.method
                limit = self._silence or _SILENCE_SECONDS.get(method, _LONGEST_SILENCE_SECONDS)
                relayed.silent_seconds = relayed.silent_seconds + _TICK_SECONDS if owes_reply else 0
                if relayed.silent_seconds >= limit:
                    advice = "Check that this command speaks ACP, or give it longer with `--agent-timeout`."
                    relayed.settle(
                        agent.error(f"did not answer `{method}` within {format_duration(limit)}", advice)
                    )
