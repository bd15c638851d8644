"""One MCP server, through the official SDK."""

import logging
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager, suppress
from typing import Any

import anyio
import mcp_types as types
import msgspec
from mcp import Client
from mcp.shared.exceptions import ConnectionClosedError, SessionNotFoundError

from core import __version__
from core.agent.mcp.calls import FillIn, SessionExpiredError, explain, without_secrets
from core.agent.mcp.schemas import portable_schema
from core.agent.mcp.transports import over_http, over_stdio
from core.config.settings import McpServerSettings
from core.errors import SaysoError
from core.models.messages import ToolSpec
from core.processes.supervisor import Supervisor
from core.text.time_format import format_duration

# A launcher such as `npx` may first have to download the server.
_START_SECONDS = 120
_LIST_SECONDS = 10
_WIND_DOWN_SECONDS = 3
_PAGES = 100

# The SDK logs addresses and messages, which can hold secrets. Failures are shown in the chat.
for _name in ("mcp", "client"):
    logging.getLogger(_name).setLevel(logging.CRITICAL + 1)


@asynccontextmanager
async def connect(
    settings: McpServerSettings, supervisor: Supervisor, cwd: str, env: Mapping[str, str]
) -> AsyncIterator["Connection"]:
    """Connect to a server and list its tools. Raises, also out of the block, when the server fails."""
    if not (settings.url or settings.command):
        raise SaysoError("it has neither a `command` nor a `url`")
    transport = over_http(settings) if settings.url else over_stdio(settings, supervisor, cwd, env)
    connection = Connection(settings, transport)
    try:
        with anyio.move_on_after(_START_SECONDS) as starting:
            async with connection.client:
                await connection.list_tools()
                starting.deadline = float("inf")
                yield connection
    finally:
        connection.lost()
    if starting.cancelled_caught:
        raise SaysoError(f"it did not answer within {format_duration(_START_SECONDS)}")


class Connection:
    """A live session with one server: its current tools, and calls of them."""

    def __init__(self, settings: McpServerSettings, transport: Any) -> None:
        self.settings = settings
        self.client = Client(
            transport,
            client_info=types.Implementation(name="sayso", version=__version__),
            elicitation_callback=self._elicit,
            elicitation_capabilities=types.ElicitationCapability(form=types.FormElicitationCapability()),
            message_handler=self._on_message,
            validate_tool_results=False,
            cache=None,
        )
        self._tools: list[ToolSpec] = []
        self._tools_changed = False
        self._fill_in: FillIn | None = None
        self._calling = anyio.CancelScope()
        self._is_lost = False

    async def tools(self) -> list[ToolSpec]:
        if self._tools_changed:
            with anyio.move_on_after(_LIST_SECONDS), suppress(Exception):  # the old list is better than none
                await self.list_tools()
        return self._tools

    async def list_tools(self) -> None:
        self._tools_changed = False
        tools, cursor = [], None
        for _ in range(_PAGES if self.client.server_capabilities.tools else 0):
            page = await self.client.list_tools(cursor=cursor)
            for tool in page.tools:
                tools.append(ToolSpec(tool.name, tool.description or "", portable_schema(tool.input_schema)))
            if not (cursor := page.next_cursor):
                break
        self._tools = tools

    async def call(self, tool: str, arguments: dict[str, Any], fill_in: FillIn) -> tuple[str, bool]:
        """Return the result as text, and whether it is a failure. Raises SessionExpiredError."""
        if self._is_lost:
            return "The server has stopped, so the call was not made.", True
        self._fill_in = fill_in
        try:
            with anyio.CancelScope() as self._calling:
                with suppress(ConnectionClosedError):
                    result = await self.client.call_tool(tool, arguments)
                    return without_secrets(_text_of(result), self.settings), bool(result.is_error)
                # Until it is known to be lost, it would not be started again for the next step.
                await anyio.sleep(_WIND_DOWN_SECONDS)
        except SessionNotFoundError as error:
            raise SessionExpiredError from error
        except Exception as error:  # the SDK raises whatever its transports do
            return f"The call failed: {explain(error, self.settings)}.", True
        finally:
            self._fill_in = None
        return "The server stopped during the call, which may have had its effect.", True

    def lost(self) -> None:
        self._is_lost = True
        self._calling.cancel()

    async def _elicit(self, context: object, params: types.ElicitRequestParams) -> types.ElicitResult:
        # Outside a call there is no turn in which to ask.
        if not (self._fill_in and isinstance(params, types.ElicitRequestFormParams)):
            return types.ElicitResult(action="cancel")
        message = without_secrets(params.message, self.settings)
        action, content = await self._fill_in(message, params.requested_schema)
        return types.ElicitResult(action=action, content=content)

    async def _on_message(self, message: object) -> None:
        self._tools_changed |= isinstance(message, types.ToolListChangedNotification)


def _text_of(result: types.CallToolResult) -> str:
    if not result.content and result.structured_content is not None:
        return msgspec.json.encode(result.structured_content).decode()
    return "\n".join(map(_block_as_text, result.content))


def _block_as_text(block: types.ContentBlock) -> str:
    match block:
        case types.TextContent():
            return block.text
        case types.EmbeddedResource(resource=types.TextResourceContents() as resource):
            return resource.text
        case types.ResourceLink():
            return f"[{block.name}]({block.uri})"
    return f"[{block.type} content left out]"
