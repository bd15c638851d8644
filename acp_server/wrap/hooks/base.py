"""The base class of the agents' hooks."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any, Generic, NamedTuple, TypeVar

import anyio

from acp_server.wire.acp import Implementation, Json
from acp_server.wrap.agent_settings.base import AgentSettings
from acp_server.wrap.hooks.server import HookServer
from acp_server.wrap.json_access import object_at
from core.config.home import Home
from core.config.settings import SessionMode, Settings
from core.jsonrpc.peer import Peer

# The agent runs a step once its hook has timed out, so the prompt's own deadline must always come first.
TIMEOUT_SECONDS = 365 * 24 * 3600

# The user's own settings for the agent.
Own = TypeVar("Own", bound=AgentSettings)


class HookedStep(NamedTuple):
    """A step that an agent is about to take."""

    # As ACP would describe the tool call.
    fields: Json
    # The model's reason for wanting a command to run outside the sandbox, if it does.
    unconfined: str = ""
    # The whole change, for an edit that `fields` cannot give as diffs.
    patch: str = ""
    # The agent asks about it in a way that cannot be told to be the same step, so the hook may only block it.
    only_block: bool = False
    # All that it wants of the outside is the network.
    needs_only_network: bool = False
    # It is known to stay in the agent's own sandbox, even if the agent asks about it and gets a yes.
    stays_in_sandbox: bool = False
    # Why the user's own settings for the agent leave the step to a person, if they do.
    ask_reason: str = ""


class AgentHook(ABC, Generic[Own]):
    """Makes one launch of an agent call Sayso, and reads its calls. It changes no file of the user's."""

    # What the model is told when it first works in `auto`.
    about_sandbox = ""
    # Whether the agent confines its own commands. Then its request about one may be to run it unconfined.
    has_own_sandbox = False
    # The arguments of its file tools that hold a path, if the hook can change them.
    path_keys: frozenset[str] = frozenset()
    # The agent's mode for each of Sayso's, as long as the hook works.
    modes: Mapping[SessionMode, str]
    # Likewise without the hook, for an agent whose own sandbox can then hide the secrets.
    modes_without_hook: Mapping[SessionMode, str] = {}

    def __init__(self, server: HookServer, home: Home) -> None:
        self.server = server
        self._home = home
        # Added to the agent's environment.
        self.env: dict[str, str] = {}
        # Set when the agent calls it for the start of a session, which shows that its hooks are on.
        self.started = anyio.Event()
        # The agent has taken a step without calling it, so later sessions do not count on it.
        self.was_bypassed = False

    @abstractmethod
    def prepare(self, argv: Sequence[str], own: Own, settings: Settings) -> None:
        """Fill in `env` and `modes` for the agent that `argv` starts. It may block."""

    def session_meta(self, own: Own) -> Json:
        """What to add to the `_meta` of a request that opens a session."""
        return own.session_meta

    def admit(self, workspace: Sequence[str], settings: Settings) -> None:
        """Get ready for a session. It may block. Raises SaysoError if this launch cannot serve it."""

    def close(self) -> None:
        """Remove what the launch has left outside the server's folder. It may block."""

    def approval(self, own: Own) -> Json:
        """What the hook prints for a step that was allowed, if that can stop the agent from asking too."""
        return {}

    def fails_closed(self, request: Json) -> bool:
        """Whether the agent refuses the step if this hook is killed. Otherwise its turn has to be stopped."""
        return False

    @abstractmethod
    async def problem(self, peer: Peer, agent: Implementation, cwd: str) -> str:
        """Why the agent will not call the hook in a session just opened, as a clause. Empty if it will."""

    @abstractmethod
    async def step_in(self, event: Json, own: Own) -> HookedStep | None:
        """The step that a `PreToolUse` event announces. None for a tool that is known to be harmless."""

    @abstractmethod
    async def cannot_confine(
        self, request: Json, agent_mode: str, workspace: Sequence[str], settings: Settings
    ) -> str:
        """Why the command in a hook's request would not be confined, as a clause. Empty if it would."""


AnyHook = AgentHook[Any]


def pre_tool_output(decision: str, reason: str) -> Json:
    """A hook's answer to a `PreToolUse` event."""
    answer = {"permissionDecision": decision, "permissionDecisionReason": reason}
    return {"hookSpecificOutput": {"hookEventName": "PreToolUse", **answer}}


def is_only_network(permissions: object) -> bool:
    """Whether the permissions that a command wants, on top of its sandbox, are just the network."""
    return [name for name, value in object_at(permissions).items() if value] == ["network"]


def diff_field(path: str, old: str | None, new: str) -> Json:
    return {"type": "diff", "path": path, "oldText": old, "newText": new}
