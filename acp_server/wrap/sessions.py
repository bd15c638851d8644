"""Which sessions there are, and the editor's requests that open, change and end them."""

from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

import anyio
import msgspec
from anyio.abc import TaskGroup
from msgspec.structs import replace

from acp_server.editor.client import Client
from acp_server.editor.session import EditorSession, prompt_result
from acp_server.wire.acp import Implementation, InSession, Json, NoSessionError, timestamp
from acp_server.wire.agent_methods import SessionInfo
from acp_server.wire.relayed import RelayedPrompt
from acp_server.wrap import modes
from acp_server.wrap.agent_settings.base import AgentSettings
from acp_server.wrap.direction import RelayDirection, RelayedRequest, Reply
from acp_server.wrap.driver import AcpDriver
from acp_server.wrap.hooks.base import AnyHook
from acp_server.wrap.hooks.server import Run
from acp_server.wrap.json_access import list_at, merged, text_at
from acp_server.wrap.launch import Launch
from acp_server.wrap.usage import TOKEN_LIMIT_WARNING
from core.checkouts.checkout import Checkout
from core.config.settings import SessionMode
from core.errors import SaysoError
from core.jsonrpc.frames import parse
from core.session.events import Changed
from core.session.opening import open_session, restore_session
from core.session.options import mode_named
from core.session.runtime import Runtime
from core.session.session import Session
from core.session.turn import UserInput
from core.store.database import StoreError
from core.store.sessions import Header
from core.store.sessions import Sessions as SavedSessions
from core.tasks import BackgroundTasks

_STRICTEST_FIRST: tuple[SessionMode, ...] = ("plan", "default", "accept_edits", "auto")
_UNGUARDED = (
    "Codex would read your secrets unasked, because neither Sayso's hook nor its permission profile is in "
    "force. Turn Codex's hooks on, use version 2 of `@agentclientprotocol/codex-acp`, and set `CODEX_PATH` "
    "if Codex is not in that package."
)


class Sessions:
    """The open sessions of one wrapped agent, each known by its driver."""

    def __init__(
        self,
        runtime: Runtime,
        client: Client,
        to_agent: RelayDirection,
        launch: Launch,
        hook: AnyHook | None,
        tasks: TaskGroup,
    ) -> None:
        self._runtime = runtime
        self._saved = SavedSessions(runtime.state)
        self._client = client
        self._to_agent = to_agent
        self._tasks = tasks
        self._launch = launch
        self._hook = hook
        self.agent_info = Implementation()
        # A sub-agent's id leads to the session that started it.
        self.by_id: dict[str, AcpDriver] = {}
        self._editors: dict[str, EditorSession] = {}
        # The slash commands that the agent listed for a session before it gave that session's id.
        self._early_commands: dict[str, Mapping[str, object]] = {}

    @property
    def all(self) -> list[Session]:
        return [editor.session for editor in self._editors.values()]

    @property
    def is_waiting(self) -> bool:
        """Whether a prompt waits for the person, which the agent may do through its hook."""
        return any(session.gate.is_waiting for session in self.all)

    def responsible_for(self, session_id: str) -> AcpDriver:
        """The session whose gate a request goes to.

        One from an unknown sub-agent may belong to any open session, so it meets the strictest of them.
        """
        if known := self.by_id.get(session_id):
            return known
        drivers = [self.by_id[each] for each in self._editors]
        if not drivers:
            return self.outside_sessions(session_id)
        strictest = min(drivers, key=lambda d: (_STRICTEST_FIRST.index(d.gate.mode), not d.session.turn))
        if len(drivers) == 1 and session_id:
            self.by_id[session_id] = strictest
        return strictest

    def outside_sessions(self, session_id: str = "") -> AcpDriver:
        """A stand-in for a request that belongs to no session. It can ask questions, and changes nothing."""
        header = Header.new(str(Path.cwd()), self._agent_name, session_id)
        header.options["mode"] = "plan"
        return self._new(header)[0]

    async def open(self, relayed: RelayedRequest) -> Reply:
        """`session/new`, `load`, `resume` and `fork`."""
        params, method, hook = relayed.params, relayed.request.method, self._hook
        folders = [text_at(params, "cwd"), *_additional_dirs(params)]
        settings = self._runtime.services.settings(folders[0])
        own = await anyio.to_thread.run_sync(self._launch.settings.for_session, folders[0])
        if hook:
            await anyio.to_thread.run_sync(hook.admit, folders, settings)
        with suppress(StoreError):  # whatever needs the store reports it
            await self._runtime.state.database.connect()
        known_id = text_at(params, "sessionId") if method in ("session/load", "session/resume") else ""
        was_open = known_id in self._editors
        if known_id:
            driver = self._opened(known_id, params, is_saved=True)
            await driver.session.halt()  # a running turn's steps could not be told from the replay
            driver.is_replaying = True
        meta = hook.session_meta(own) if hook else own.session_meta
        reply = await relayed.forward(merged(params, {"_meta": meta}) if meta else None)
        session_id = known_id or text_at(reply.result, "sessionId")
        if reply.result is None or not session_id:
            if not was_open:
                await self._forget(known_id)
            return reply
        driver = self._opened(session_id, params, is_saved=False)
        driver.is_replaying = method != "session/new"
        relayed.released.set()
        try:
            await self._start_hook(driver, own, params, meta)
            await self._enter_first_mode(driver, reply.result)
        except SaysoError:
            await self._forget(session_id)
            raise
        if settings.agent.max_tokens:
            driver.session.warn(TOKEN_LIMIT_WARNING)
        if warning := self._launch.missing_preset_warning(self.agent_info.name):
            driver.session.warn(warning)
        editor = self._editors[session_id]
        editor.knows_options()
        relayed.after_reply = editor.announce_commands
        return reply.with_result(driver.modes.with_modes(reply.result))

    async def prompt(self, relayed: RelayedRequest) -> Reply | Json:
        request = parse(relayed.request.params, RelayedPrompt)
        if request.session_id not in self.by_id:
            raise NoSessionError(request.session_id)
        if not (editor := self._editors.get(request.session_id)):
            return await relayed.forward()
        message = UserInput(request.opening, content=request.prompt, prepared=relayed)
        relayed.on_withdrawal = lambda: editor.withdraw(message)
        turn = await editor.prompt(message)
        reply = relayed.reply
        if reply and reply.error and reply.error is turn.error:
            return reply
        if turn.error:
            raise turn.error
        theirs = (reply and reply.result) or {}
        ours = msgspec.to_builtins(prompt_result(turn))
        # Some agents end the turn on a no and call that cancelled, which reads as the person's doing.
        is_misread = theirs.get("stopReason") == "cancelled" and turn.refusals
        if theirs and ours["stopReason"] == "end_turn" and not (turn.stop_cause or is_misread):
            del ours["stopReason"]
        result: Json = merged(theirs, ours)
        return reply.with_result(result) if reply and theirs else result

    async def list_with_jobs(self, relayed: RelayedRequest) -> Reply:
        """`session/list`. The agent knows a job by its checkout, so it is added where it was started."""
        reply, state = await relayed.forward(), self._runtime.state
        if reply.result is None or not (
            origins := Checkout.origins(state.home, text_at(relayed.params, "cwd"))
        ):
            return reply
        await state.database.connect()
        jobs = {
            job.agent_id: SessionInfo(
                job.agent_id, origins[job.cwd], (), job.title, timestamp(job.updated_at)
            )
            for job in self._saved.page(-1, folders=list(origins), agent=self._agent_name)
        }
        theirs = [
            each for each in list_at(reply.result, "sessions") if text_at(each, "sessionId") not in jobs
        ]
        ours = () if relayed.params.get("cursor") else jobs.values()
        return reply.with_result(reply.result | {"sessions": [*ours, *theirs]})

    async def set_mode(self, relayed: RelayedRequest) -> Reply | Json:
        """`session/set_mode` and `set_config_option`."""
        params = relayed.params
        if not (editor := self._editors.get(session_id := text_at(params, "sessionId"))):
            return await relayed.forward()
        picker = self.by_id[session_id].modes
        key = "modeId" if relayed.request.method == "session/set_mode" else "value"
        is_mode = key == "modeId" or picker.is_picker(text_at(params, "configId"))
        picked = text_at(params, key) if is_mode else ""
        if mode_named(picked):
            await editor.session.pick("mode", picked)
            return {} if key == "modeId" else {"configOptions": picker.options()}
        own = modes.agents_id(picked)
        reply = await relayed.forward(None if own == picked else params | {key: own})
        if reply.result is None:
            return reply
        if own:
            picker.picked_own(own)
        picker.learn(reply.result)
        editor.session.log.emit(Changed("options"))
        return reply.with_result(picker.with_picker(reply.result))

    def commands_listed(self, session_id: str, listed: list[Json]) -> None:
        """Take in the slash commands that the agent has for a session."""
        commands = {text_at(each, "name"): each for each in listed}
        if editor := self._editors.get(session_id):
            editor.session.agent_commands = commands
            editor.session.log.emit(Changed("commands"))
        else:
            self._early_commands[session_id] = commands

    async def from_hook(self, request: Json, run: Run) -> Json:
        """Answer the hook program, which the agent runs before a step and as its shell prefix."""
        assert self._hook
        if "script" in request:
            driver = self.responsible_for(text_at(request, "env", "CLAUDE_CODE_SESSION_ID"))
            return await driver.hook.run_script(request, run)
        if text_at(request, "event", "hook_event_name") == "SessionStart":
            self._hook.started.set()
            return {}
        driver = self.responsible_for(text_at(request, "event", "session_id"))
        return await driver.hook.answer(self._hook, request)

    async def close(self, relayed: RelayedRequest) -> Reply:
        """`session/close` and `delete`."""
        session_id = parse(relayed.request.params, InSession).session_id
        if editor := self._editors.get(session_id):
            await editor.session.halt()
        reply = await relayed.forward()
        if reply.result is not None:
            relayed.released.set()
            await self._forget(session_id)
            if relayed.request.method == "session/delete" and (header := self._find_saved(session_id)):
                await self._saved.delete(header.id)
        return reply

    def cancel(self, session_id: str) -> bool:
        """Act on `session/cancel`. Returns whether that has told the agent."""
        if not (driver := self.by_id.get(session_id)):
            return False
        if driver.id != session_id:
            driver.broker.withdraw(driver.calls.of(session_id))
            return False
        if not driver.session.turn:  # its sub-agents may be at work
            driver.interrupt()
        driver.session.stop(keep_remote=True)
        return True

    @property
    def _agent_name(self) -> str:
        return self._launch.name(self.agent_info.name)

    async def _start_hook(self, driver: AcpDriver, own: AgentSettings, params: Json, meta: Json) -> None:
        """Check the session's hook. If it is missing, replace the `meta` that counted on it."""
        driver.hook.follow(own)
        if self._hook:
            await driver.hook.start(self._hook, self._to_agent.target, self.agent_info)
        if not driver.hook.in_use and meta != own.session_meta:
            stricter = merged(params, {"sessionId": driver.id, "_meta": own.session_meta})
            if error := (await self._to_agent.own_request("session/resume", stricter).forward()).error:
                raise SaysoError(f"The agent does not call Sayso's hook, nor take stricter settings. {error}")

    async def _enter_first_mode(self, driver: AcpDriver, opened: Json) -> None:
        """Put the session and the agent in their mode. Raises SaysoError if no secret could then be kept."""
        hook, asking_mode = self._hook, self._launch.preset.asking_mode
        preset: Mapping[SessionMode, str] = {"default": asking_mode} if asking_mode else {}
        if hook:
            preset = hook.modes if driver.hook.in_use else hook.modes_without_hook or preset
        picked = mode_named(driver.session.journal.header.options.get("mode"))
        await driver.modes.open(opened, preset, picked or driver.gate.settings.agent.default_mode)
        needs_sandbox = hook and hook.has_own_sandbox and not driver.hook.in_use
        if needs_sandbox and driver.modes.agent_mode not in preset.values():
            raise SaysoError(_UNGUARDED)

    def _opened(self, session_id: str, params: Json, *, is_saved: bool) -> AcpDriver:
        """The session with this id, in the folders of `params`. It is opened if need be."""
        if session_id not in self._editors:
            saved = self._find_saved(session_id) if is_saved else None
            driver, editor = self._new(saved or Header.new(str(Path.cwd()), self._agent_name, session_id))
            if saved:
                restore_session(driver.session)
            self.by_id[session_id], self._editors[session_id] = driver, editor
            driver.session.agent_commands = self._early_commands.pop(session_id, {})
            open_session(driver.session)
        driver = self.by_id[session_id]
        header = driver.session.journal.header
        header.cwd = text_at(params, "cwd") or header.cwd
        header.additional_dirs = _additional_dirs(params)
        driver.gate.update(
            replace(driver.gate.context, cwd=header.cwd, additional_dirs=header.additional_dirs)
        )
        return driver

    def _new(self, header: Header) -> tuple[AcpDriver, EditorSession]:
        session = Session(self._runtime, header, BackgroundTasks(self._tasks), self._client.prompt_queue)
        session.driver = driver = AcpDriver(session, self._to_agent)
        return driver, EditorSession(session, self._client, driver.modes)

    def _find_saved(self, session_id: str) -> Header | None:
        return self._saved.find_wrapped(self._agent_name, session_id)

    async def _forget(self, session_id: str) -> None:
        self.by_id = {key: each for key, each in self.by_id.items() if session_id not in (key, each.id)}
        if editor := self._editors.pop(session_id, None):
            await editor.session.close()


def _additional_dirs(params: Json) -> tuple[str, ...]:
    return tuple(path for path in list_at(params, "additionalDirectories") if isinstance(path, str))
