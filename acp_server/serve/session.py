"""Opens a session of the built-in agent for an editor."""

from collections.abc import Sequence

from acp_server.editor.client import Client
from acp_server.editor.session import EditorSession, prompt_result
from acp_server.serve.content import user_input
from acp_server.serve.options import Options
from acp_server.wire.acp import Block
from acp_server.wire.agent_methods import McpServer, NewSession, PromptResult, SessionOpened
from core.agent.agent import Agent
from core.agent.instructions import CLIENT_PROMPT
from core.config.settings import McpServerSettings
from core.session.opening import open_session, restore_session
from core.session.runtime import Runtime
from core.session.session import Session
from core.store.sessions import Header
from core.tasks import BackgroundTasks
from core.text.display import code_span

_MCP_TRANSPORTS = ("stdio", "http")


class ServedSession:
    """A session of the built-in agent, with the editor that is attached to it."""

    def __init__(
        self,
        runtime: Runtime,
        client: Client,
        header: Header,
        params: NewSession,
        background: BackgroundTasks,
    ) -> None:
        """Raises StoreError."""
        if params.system_prompt:
            header.options[CLIENT_PROMPT] = "\n\n".join(block.text for block in params.system_prompt.content)
        self.session = session = Session(runtime, header, background, client.prompt_queue)
        self.options = Options(session)
        self.editor = EditorSession(session, client, self.options)
        session.driver = agent = Agent(session, self._usable(params.mcp_servers or ()))
        restore_session(session)
        open_session(session)
        agent.start_servers()

    def choices(self) -> SessionOpened:
        """The modes and options, as the replies that open a session hold them."""
        self.editor.knows_options()
        return SessionOpened(self.options.modes(), self.options.options())

    async def prompt(self, blocks: Sequence[Block]) -> PromptResult:
        turn = await self.editor.prompt(user_input(blocks))
        if turn.error:
            raise turn.error
        return prompt_result(turn)

    def _usable(self, servers: Sequence[McpServer]) -> dict[str, McpServerSettings]:
        for server in servers:
            if server.type not in _MCP_TRANSPORTS:
                name = code_span(server.name)
                self.session.warn(f"The MCP server {name} was left out: use stdio or HTTP for it.")
        return {server.name: _mcp_settings(server) for server in servers if server.type in _MCP_TRANSPORTS}


def _mcp_settings(server: McpServer) -> McpServerSettings:
    env, headers = ({pair.name: pair.value for pair in pairs} for pairs in (server.env, server.headers))
    return McpServerSettings(server.command, server.args, env, server.url, headers)
