"""Opens a session of the built-in agent for an editor."""

from acp_server.editor.client import Client
from acp_server.editor.session import EditorSession
from acp_server.serve.options import Options
from acp_server.wire.agent_methods import McpServer, NewSession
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


def open_for(
    client: Client, runtime: Runtime, header: Header, params: NewSession, background: BackgroundTasks
) -> EditorSession:
    """Open a new or a saved session, with the client attached. Raises StoreError."""
    if params.system_prompt:
        header.options[CLIENT_PROMPT] = "\n\n".join(block.text for block in params.system_prompt.content)
    session = Session(runtime, header, background, client.prompt_queue)
    editor = EditorSession(session, client, Options(session))
    servers = {}
    for server in params.mcp_servers or ():
        if server.type in _MCP_TRANSPORTS:
            servers[server.name] = _mcp_settings(server)
        else:
            session.warn(f"The MCP server {code_span(server.name)} was left out: use stdio or HTTP for it.")
    session.driver = agent = Agent(session, servers)
    restore_session(session)
    open_session(session)
    agent.start_servers()
    return editor


def _mcp_settings(server: McpServer) -> McpServerSettings:
    env, headers = ({pair.name: pair.value for pair in pairs} for pairs in (server.env, server.headers))
    return McpServerSettings(server.command, server.args, env, server.url, headers)
