"""A session's MCP servers. They start in the background, and one that fails leaves the others working."""

import hashlib
import os
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import anyio
from msgspec import Struct, field

from core.agent.mcp.calls import FillIn, SessionExpiredError, call_tool, explain
from core.agent.tool import Tool
from core.config.settings import McpServerSettings
from core.models.messages import ToolSpec
from core.processes.programs import find_program, is_in_workspace
from core.processes.supervisor import environment_without
from core.session.session import Session
from core.tasks import preload
from core.text.display import code_span

if TYPE_CHECKING:
    from core.agent.mcp.connection import Connection

# How long a turn waits for servers that are starting. A slower one joins in when it is ready.
_WAIT_SECONDS = 20
_RESTARTS = 3
# These look in the current folder for what they run.
_PROJECT_RUNNERS = (
    "npx",
    "npm",
    "pnpm",
    "yarn",
    "bun",
    "bunx",
    "deno",
    "uv",
    "poetry",
    "go",
    "cargo",
    "make",
)
# The longest tool name that every model server takes.
_NAME_CHARACTERS = 64


class _Server(Struct):
    settings: McpServerSettings
    restarts: int = 0
    connection: "Connection | None" = None
    # Set once it is connected, has failed, or has been waited for long enough.
    settled: anyio.Event = field(default_factory=anyio.Event)
    running: anyio.CancelScope = field(default_factory=anyio.CancelScope)
    # It worked and then stopped, so starting it again may help.
    was_lost: bool = False


class McpServers:
    """Starts and stops a session's servers, and offers their tools to the agent."""

    def __init__(self, session: Session, from_editor: Mapping[str, McpServerSettings]) -> None:
        self._gate = session.gate
        self._from_editor = from_editor
        self._supervisor = session.runtime.supervisor
        self._background = session.background
        self._warn = session.warn
        self._servers: dict[str, _Server] = {}
        # One call at a time for each server, since its questions do not say which call they belong to.
        self._calling: defaultdict[str, anyio.Lock] = defaultdict(anyio.Lock)

    def follow_settings(self) -> None:
        """Start and stop servers to match. Where both name a server, the editor's counts."""
        wanted = {**self._gate.settings.mcp_servers, **self._from_editor}
        for name, server in list(self._servers.items()):
            if wanted.get(name) != server.settings:
                self._servers.pop(name).running.cancel()
            elif server.was_lost and server.restarts < _RESTARTS:
                self._restart(name, server)
        for name, settings in wanted.items():
            if name not in self._servers:
                self._start(name, _Server(settings))

    async def tools(self) -> list[Tool[Any]]:
        self.follow_settings()
        if not self._servers:
            return []
        await preload("core.agent.mcp.connection")
        give_up_at = anyio.current_time() + _WAIT_SECONDS
        tools = []
        for name, server in list(self._servers.items()):  # a sub-agent may change them meanwhile
            with anyio.CancelScope(deadline=give_up_at):
                await server.settled.wait()
            if not server.settled.is_set():
                server.settled.set()
                self._warn(
                    f"The MCP server {code_span(name)} is still starting. Going on without it for now."
                )
            if connection := server.connection:
                tools += [
                    self._tool(name, spec, server.settings.timeout) for spec in await connection.tools()
                ]
        return tools

    def _restart(self, name: str, server: _Server) -> None:
        """In `auto` the agent may have changed a server's code, which would run unconfined."""
        if self._gate.context.mode == "auto" and _runs_workspace_code(
            server.settings, self._gate.context.folders
        ):
            server.was_lost = False
            self._warn(
                f"The MCP server {code_span(name)} was not restarted, because its code is in the workspace. "
                "Check that code, and load the session again."
            )
        else:
            self._start(name, _Server(server.settings, server.restarts + 1))

    def _start(self, name: str, server: _Server) -> None:
        self._servers[name] = server
        server.running = self._background.start(partial(self._run, name, server))

    async def _run(self, name: str, server: _Server) -> None:
        try:
            await preload("core.agent.mcp.connection")
            from core.agent.mcp.connection import connect

            env = environment_without(self._gate.settings.secret_variables)
            async with connect(server.settings, self._supervisor, self._gate.cwd, env) as server.connection:
                server.settled.set()
                await anyio.sleep_forever()
        except Exception as error:  # the SDK raises whatever its transports do
            server.was_lost = server.connection is not None
            ending = "has stopped" if server.was_lost else "could not be started"
            self._warn(f"The MCP server {code_span(name)} {ending}: {explain(error, server.settings)}.")
        finally:
            server.connection = None
            server.settled.set()

    def _tool(self, server: str, spec: ToolSpec, timeout: float) -> Tool[Any]:
        send = partial(self._send, server, spec.name)
        return Tool(
            _tool_name(server, spec.name),
            spec.description,
            kind="other",
            arguments=dict[str, Any],
            title=lambda _: f"Call {spec.name} on {server}",
            run=partial(call_tool, server, spec.name, send, self._calling[server], timeout),
            schema=spec.parameters,
        )

    async def _send(
        self, name: str, tool: str, arguments: dict[str, Any], fill_in: FillIn
    ) -> tuple[str, bool]:
        """Make a call, in a new MCP session if the server has forgotten the old one."""
        for _ in range(2):
            if not (server := self._servers.get(name)):
                break
            await server.settled.wait()
            if not server.connection:
                break
            try:
                return await server.connection.call(tool, arguments, fill_in)
            except SessionExpiredError:
                server.running.cancel()
                self._start(name, _Server(server.settings, server.restarts))
        return "The server has stopped, so the call was not made.", True


def _runs_workspace_code(settings: McpServerSettings, workspace: Sequence[str]) -> bool:
    if settings.url:
        return False
    files = [
        find_program(settings.command) or "",
        *(str(Path(workspace[0], word)) for word in (settings.command, *settings.args)),
    ]
    is_there = any(os.path.isfile(file) and is_in_workspace(file, workspace) for file in files)  # noqa: PTH113
    return is_there or Path(settings.command).stem in _PROJECT_RUNNERS or "-m" in settings.args


def _tool_name(server: str, tool: str) -> str:
    name = f"mcp__{server}__{tool}"
    if len(name) <= _NAME_CHARACTERS and re.fullmatch(r"[\w-]+", name, re.ASCII):
        return name
    unique = hashlib.sha256(ascii((server, tool)).encode()).hexdigest()[:6]
    return re.sub(r"[^\w-]", "_", name, flags=re.ASCII)[: _NAME_CHARACTERS - 7] + f"_{unique}"
