"""Which sessions there are, and the editor's requests that open, change and end them."""

from pathlib import Path

from acp_server.editor.client import Client
from acp_server.runtime import Runtime
from acp_server.wire.acp import InSession, Json
from acp_server.wire.frames import NOT_FOUND, RpcError, parse
from acp_server.wire.peer import Peer
from acp_server.wrap import slash
from acp_server.wrap.lane import Passage, Reply
from acp_server.wrap.loose import list_at, overlaid, text_at
from acp_server.wrap.session import Session


class Sessions:
    def __init__(self, runtime: Runtime, client: Client, agent: Peer, meta: Json) -> None:
        self._runtime = runtime
        self._client = client
        self._agent = agent
        self._meta = meta
        # A sub-agent's id leads to the session that started it.
        self.by_id: dict[str, Session] = {}
        # Those for which the agent has listed its slash commands.
        self.have_commands: set[str] = set()

    def responsible_for(self, session_id: str) -> Session:
        """Every request gets a gate, even from a sub-agent that was never announced, or from no session."""
        if session_id not in self.by_id:
            running = {session for session in self.by_id.values() if session.turns.is_running}
            is_its_child = session_id and len(running) == 1
            self.by_id[session_id] = running.pop() if is_its_child else self._new(session_id)
        return self.by_id[session_id]

    async def open(self, passage: Passage) -> Reply:
        """`session/new`, `load`, `resume` and `fork`."""
        self._runtime.config.current()
        params, method = passage.params, passage.request.method
        known_id = text_at(params, "sessionId") if method in ("session/load", "session/resume") else ""
        was_open = known_id in self.by_id
        if known_id:
            self._own(known_id, params).is_replaying = True
        reply = await passage.forward(overlaid(params, {"_meta": self._meta}) if self._meta else None)
        session_id = known_id or text_at(reply.result, "sessionId")
        if reply.result is None or not session_id:
            if not was_open:
                self.by_id.pop(known_id, None)
            return reply
        session = self._own(session_id, params)
        session.modes.learn(reply.result)
        passage.afterwards = lambda: self._list_commands(session)
        return reply

    async def prompt(self, passage: Passage) -> Reply | Json:
        request = parse(passage.request.params, slash.PromptRequest)
        session = self.by_id.get(request.session_id)
        if session is None:
            raise RpcError(NOT_FOUND, f"There is no session {request.session_id!r}. Start a new one.")
        return await (
            session.prompt(passage, request) if session.id == request.session_id else passage.forward()
        )

    async def set_mode(self, passage: Passage) -> Reply:
        reply = await passage.forward()
        if reply.result is not None and (session := self.by_id.get(text_at(passage.params, "sessionId"))):
            session.modes.picked(passage.params, reply.result)
        return reply

    async def close(self, passage: Passage) -> Reply:
        """`session/close` and `delete`."""
        session_id = parse(passage.request.params, InSession).session_id
        self.cancel(session_id)
        reply = await passage.forward()
        if reply.result is not None:
            self.by_id = {key: s for key, s in self.by_id.items() if session_id not in (key, s.id)}
            self.have_commands.discard(session_id)
        return reply

    def cancel(self, session_id: str) -> None:
        if session := self.by_id.get(session_id):
            if session.id == session_id:
                session.turns.stop("cancelled", agent_knows=True)
            else:
                session.turns.withdraw(session.calls.of(session_id))

    def _own(self, session_id: str, params: Json) -> Session:
        session = self.by_id.get(session_id)
        if session is None or session.id != session_id:
            session = self.by_id[session_id] = self._new(session_id)
        gate = session.desk.gate
        gate.cwd = text_at(params, "cwd") or gate.cwd
        gate.additional_dirs = [
            path for path in list_at(params, "additionalDirectories") if isinstance(path, str)
        ]
        return session

    def _new(self, session_id: str) -> Session:
        return Session(self._runtime, self._client, self._agent, session_id, str(Path.cwd()))

    def _list_commands(self, session: Session) -> None:
        if session.id not in self.have_commands:
            session.desk.feed.update("available_commands_update", availableCommands=slash.with_ours([]))
