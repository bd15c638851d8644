"""Sorts the frames between an editor and a running agent: most pass, and a few go to the gate."""

from contextlib import suppress
from typing import NoReturn

import msgspec
from anyio.abc import TaskGroup

from acp_server.editor.client import Client
from acp_server.wire.acp import PROTOCOL_VERSION, Implementation, InSession, Json, Message
from acp_server.wire.relayed import ReportedUpdate, read_leniently
from acp_server.wrap import editor_tools
from acp_server.wrap.direction import Handler, RelayDirection, RelayedRequest, Reply, as_frame
from acp_server.wrap.driver import AcpDriver
from acp_server.wrap.hooks.base import AnyHook
from acp_server.wrap.json_access import list_at, merged, text_at
from acp_server.wrap.launch import Launch, login_arguments
from acp_server.wrap.meaning import meaning_of, meaning_of_chunk
from acp_server.wrap.process import AgentProcess
from acp_server.wrap.requests import ElicitationRequest, PermissionRequest
from acp_server.wrap.sessions import Sessions
from core.jsonrpc import frames
from core.jsonrpc.frames import Frame, Line, Malformed, Notification, Request, Response, RpcError, parse
from core.jsonrpc.peer import guarded
from core.session.events import Changed, Event, Relayed, Said, Thought
from core.session.runtime import Runtime
from core.text.lines import Oversized

OPENS_SESSION = ("session/new", "session/load", "session/resume", "session/fork")
CHANGES_MODE = ("session/set_mode", "session/set_config_option")
ENDS_SESSION = ("session/close", "session/delete")
_CHUNKS = ("agent_message_chunk", "agent_thought_chunk")
# Forms are always offered to the agent, since Sayso can show them as cards.
_INITIALIZE = {"protocolVersion": PROTOCOL_VERSION, "clientCapabilities": {"elicitation": {"form": {}}}}


class _Kind(Message, frozen=True):
    session_update: str


class _Update(InSession, frozen=True):
    update: _Kind


class _Chunk(Message, frozen=True):
    update: ReportedUpdate


_decode_update = msgspec.json.Decoder(_Update).decode
_decode_chunk = msgspec.json.Decoder(_Chunk).decode


class Relay:
    """Passes frames between the editor and the agent, and intercepts the requests in its two tables."""

    def __init__(
        self,
        runtime: Runtime,
        client: Client,
        agent: AgentProcess,
        launch: Launch,
        hook: AnyHook | None,
        tasks: TaskGroup,
    ) -> None:
        self.to_agent = RelayDirection(client.peer, agent.peer)
        self.to_editor = RelayDirection(agent.peer, client.peer)
        # Set by each frame from the agent, and cleared by whoever watches for silence.
        self.heard_agent = False
        self._agent = agent
        self._preset = launch.preset
        self.sessions = sessions = Sessions(runtime, client, self.to_agent, launch, hook, tasks)
        self._editors_requests: dict[str, Handler] = {
            "initialize": self._initialize,
            "session/prompt": sessions.prompt,
            "session/list": sessions.list_with_jobs,
            **dict.fromkeys(OPENS_SESSION, sessions.open),
            **dict.fromkeys(CHANGES_MODE, sessions.set_mode),
            **dict.fromkeys(ENDS_SESSION, sessions.close),
        }
        self._agents_requests: dict[str, Handler] = {
            "session/request_permission": lambda p: PermissionRequest(self._driver_of(p), p).answer(),
            "elicitation/create": self._elicit,
            "terminal/create": lambda p: editor_tools.create_terminal(self._driver_of(p), p),
            "fs/read_text_file": lambda p: editor_tools.read_file(self._driver_of(p), p),
            "fs/write_text_file": lambda p: editor_tools.write_file(self._driver_of(p), p),
        }

    async def from_editor(self, frame: Frame, line: Line, tasks: TaskGroup) -> bool:
        """Handle a frame. This never waits for the agent, so a stuck one cannot hold up a cancel."""
        if isinstance(frame, Malformed):
            return self.to_editor.fail_unreadable_reply(line, frame.error)
        assert not isinstance(line, Oversized)
        if isinstance(frame, Response):
            return await self.to_editor.handle_response(frame, line)
        if isinstance(frame, Request):
            handler = self._editors_requests.get(frame.method, RelayedRequest.forward)
            await self.to_agent.handle_request(frame, line, handler, tasks)
            return True
        with suppress(RpcError):
            is_cancel = frame.method == "session/cancel"
            if not (is_cancel and self.sessions.cancel(parse(frame.params, InSession).session_id)):
                self.to_agent.notify(frame, line)
        return True

    async def from_agent(self, frame: Frame, line: Line, tasks: TaskGroup) -> bool:
        """Handle a frame. This waits while the editor reads slowly, which in turn makes the agent wait."""
        if isinstance(frame, Malformed):
            return await self._from_agent_unreadable(frame, line, tasks)
        assert not isinstance(line, Oversized)
        self.heard_agent = True
        if isinstance(frame, Notification):
            await self._notified(frame, line, tasks)
        elif isinstance(frame, Request):
            handler = self._agents_requests.get(frame.method, RelayedRequest.forward)
            await self.to_editor.handle_request(frame, line, handler, tasks)
        elif not await self.to_agent.handle_response(frame, line):
            return False
        if self.to_editor.target.outbox.is_backed_up:
            await self.to_editor.target.outbox.drain()
        return True

    async def _from_agent_unreadable(self, frame: Malformed, line: Line, tasks: TaskGroup) -> bool:
        """Keep a line that is not ACP from the editor. It gets no reply, since some agents exit on one."""
        if not isinstance(line, Oversized) and (start := line.find(b'{"jsonrpc"')) > 0:  # it had no newline
            self._agent.printed(bytes(line[:start]) + b"\n")
            return await self.from_agent(frames.decode(line[start:]), line[start:], tasks)
        self._agent.printed(bytes(line.head if isinstance(line, Oversized) else line[:1000]) + b"\n")
        return self.to_agent.fail_unreadable_reply(line, frame.error) or frame.id is None

    async def _notified(self, notification: Notification, line: bytes | bytearray, tasks: TaskGroup) -> None:
        if notification.method == "session/update":
            await self._updated(notification, line, tasks)
        elif notification.method not in self._agents_requests:  # a lax editor would act on it, id or no id
            self.to_editor.notify(notification, line)

    async def _updated(self, notification: Notification, line: bytes | bytearray, tasks: TaskGroup) -> None:
        try:
            head = _decode_update(notification.params)
            session_id, kind = head.session_id, head.update.session_update
            if kind in _CHUNKS:
                self._show(session_id, line, meaning_of_chunk(_decode_chunk(notification.params).update))
                return
            update = parse(notification.params, Json)["update"]
        except (ValueError, RecursionError, RpcError):
            self.to_editor.pass_on(line)
            return
        driver = self.sessions.by_id.get(session_id)
        if kind == "available_commands_update" and (driver is None or driver.id == session_id):
            self.sessions.commands_listed(session_id, list_at(update, "availableCommands"))
        elif driver and driver.id == session_id and kind in ("current_mode_update", "config_option_update"):
            driver.modes.learn(update)
            driver.session.log.emit(Changed("options"))
        else:
            self._show(session_id, line, meaning_of(kind, update))
        if kind in ("tool_call", "tool_call_update"):
            if driver or not self._is_opening_session():  # a fork replays before its id is known
                driver = self.sessions.responsible_for(session_id)
                await guarded(driver.call_updated(session_id, update, tasks), notification.method)
        elif driver and driver.id == session_id and kind == "usage_update" and not driver.is_replaying:
            driver.usage.updated(update)
        elif driver and kind == "subagent_update":
            self.sessions.by_id.setdefault(text_at(update, "sessionId") or session_id, driver)

    def _show(self, session_id: str, line: bytes | bytearray, meaning: Event | None) -> None:
        """Put an update in its session's log. History that the agent replays is only for the editor."""
        driver = self.sessions.by_id.get(session_id)
        if driver is None or driver.is_replaying:
            self.to_editor.pass_on(line)
        elif not (driver.broker.is_abandoned and isinstance(meaning, Said | Thought)):  # its turn has a reply
            driver.session.log.emit(Relayed(as_frame(line), meaning if driver.id == session_id else None))

    async def _initialize(self, relayed: RelayedRequest) -> Reply:
        reply = await relayed.forward(merged(relayed.params, _INITIALIZE))
        if (result := reply.result) is None:
            return reply
        if (version := result.get("protocolVersion")) != PROTOCOL_VERSION:
            advice = f"Sayso can guard only version {PROTOCOL_VERSION}, so use a release that speaks it."
            self._refuse_agent(f"speaks ACP version {version}", advice)
        self.sessions.agent_info = read_leniently(result.get("agentInfo"), Implementation)
        if refusal := self._preset.refusal(self.sessions.agent_info):
            self._refuse_agent(refusal, f"Install the current one with `{self._preset.install}`.")
        for method in list_at(result, "authMethods"):
            if text_at(method, "type") == "terminal":  # the editor starts it through Sayso's command
                method["args"] = login_arguments(list_at(method, "args"))
        return reply.with_result(result)

    def _refuse_agent(self, why: str, advice: str) -> NoReturn:
        self.to_agent.fail(error := self._agent.error(why, advice))
        raise error

    async def _elicit(self, relayed: RelayedRequest) -> Json:
        params = relayed.params
        if isinstance(about := params.get("requestId"), int) and about in self.to_agent.awaited:
            params = params | {"requestId": self.to_agent.awaited[about].request.id}
        driver = self._driver_of(relayed) if params.get("sessionId") else self.sessions.outside_sessions()
        return await ElicitationRequest(driver, relayed, params).answer()

    def _is_opening_session(self) -> bool:
        return any(relayed.request.method in OPENS_SESSION for relayed in self.to_agent.awaited.values())

    def _driver_of(self, relayed: RelayedRequest) -> AcpDriver:
        return self.sessions.responsible_for(text_at(relayed.params, "sessionId"))
