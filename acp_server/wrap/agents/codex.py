"""Codex, through codex-acp."""

import re
from typing import ClassVar

from acp_server.wire.acp import Json
from acp_server.wrap.agents.base import Agent

_EXTRA_PERMISSIONS = re.compile(
    r"additional_?permissions|grant_?root|network_?approval_?context", re.IGNORECASE
)


class Codex(Agent):
    name = "codex"
    known_as = ("codex-acp",)
    # Only the first adapter, `@zed-industries/codex-acp`, reads this flag.
    command = ("codex-acp", "-c", 'approval_policy="untrusted"')
    install = "npm install -g @agentclientprotocol/codex-acp"
    # A session leaves this mode once its hook is known to work.
    env: ClassVar = {"INITIAL_AGENT_MODE": "read-only"}
    harmless_keys = frozenset(
        {"call_id", "turn_id", "approval_id", "process_id", "started_at_ms", "source", "parsed_cmd"}
        | {"available_decisions", "proposed_execpolicy_amendment"}
    )
    turn_ending_options = frozenset({"cancel", "abort"})

    def runs_shell_to_read(self, raw_input: Json) -> bool:
        return "parsed_cmd" in raw_input

    def extra_permissions(self, request: Json) -> object:
        # Each version keeps them at another depth.
        for key, value in request.items():
            if _EXTRA_PERMISSIONS.fullmatch(key) and value:
                return value
            if isinstance(value, dict) and (found := self.extra_permissions(value)):
                return found
        return None
