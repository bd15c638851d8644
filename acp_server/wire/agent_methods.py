"""The params and results of the methods that an ACP agent serves."""

from collections.abc import Sequence
from typing import Literal

from acp_server.wire.acp import (
    Block,
    ConfigOption,
    Implementation,
    InSession,
    Json,
    Message,
    NameValue,
    StopReason,
    TextBlock,
    WithMeta,
)


class AuthMethod(WithMeta, frozen=True):
    id: str
    name: str
    description: str
    type: str | None = None
    args: Sequence[str] | None = None


class InitializeResult(Message, frozen=True):
    protocol_version: int
    agent_capabilities: Json
    agent_info: Implementation
    auth_methods: Sequence[AuthMethod]


class Authenticate(Message, frozen=True):
    method_id: str


class McpServer(Message, frozen=True):
    name: str
    type: str = "stdio"
    command: str = ""
    args: tuple[str, ...] = ()
    env: tuple[NameValue, ...] = ()
    url: str = ""
    headers: tuple[NameValue, ...] = ()


class SystemPrompt(Message, frozen=True):
    """What the client adds to the agent's instructions. Sayso offers no other mode or content."""

    mode: Literal["append"]
    content: list[TextBlock]


class NewSession(Message, frozen=True):
    cwd: str
    mcp_servers: tuple[McpServer, ...] | None = None
    additional_directories: tuple[str, ...] | None = None
    system_prompt: SystemPrompt | None = None


class LoadSession(NewSession, frozen=True, kw_only=True):
    """The params of `session/load` and `session/resume`."""

    session_id: str


class Mode(Message, frozen=True):
    id: str
    name: str
    description: str


class Modes(Message, frozen=True):
    current_mode_id: str
    available_modes: Sequence[Mode]


class ListSessions(Message, frozen=True):
    cwd: str | None = None
    cursor: str | None = None


class SessionInfo(Message, frozen=True):
    session_id: str
    cwd: str
    additional_directories: Sequence[str]
    title: str | None
    updated_at: str


class SessionList(Message, frozen=True):
    sessions: Sequence[SessionInfo]
    next_cursor: str | None = None


class SetMode(InSession, frozen=True):
    mode_id: str


class SetOption(InSession, frozen=True):
    config_id: str
    value: str


class OptionSet(Message, frozen=True):
    config_options: Sequence[ConfigOption]


class PromptRequest(InSession, frozen=True):
    prompt: list[Block]


class PromptResult(WithMeta, frozen=True):
    stop_reason: StopReason
