"""The params of the methods that the built-in agent serves."""

from acp_server.wire.acp import InSession, Message
from core.config.settings import McpServerSettings


class _Pair(Message, frozen=True):
    name: str
    value: str


class McpServer(Message, frozen=True):
    name: str
    type: str = "stdio"
    command: str = ""
    args: tuple[str, ...] = ()
    env: tuple[_Pair, ...] = ()
    url: str = ""
    headers: tuple[_Pair, ...] = ()

    def to_settings(self) -> McpServerSettings:
        env, headers = ({pair.name: pair.value for pair in pairs} for pairs in (self.env, self.headers))
        return McpServerSettings(self.command, self.args, env, self.url, headers)


class NewSession(Message, frozen=True):
    cwd: str
    mcp_servers: tuple[McpServer, ...] | None = None
    additional_directories: tuple[str, ...] | None = None


class LoadSession(NewSession, frozen=True, kw_only=True):
    session_id: str


class ListSessions(Message, frozen=True):
    cwd: str | None = None
    cursor: str | None = None


class SetMode(InSession, frozen=True):
    mode_id: str


class SetOption(InSession, frozen=True):
    config_id: str
    value: str
