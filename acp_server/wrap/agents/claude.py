"""Claude Code, through claude-agent-acp."""

from typing import ClassVar

from acp_server.wrap.agents.base import Agent


class Claude(Agent):
    name = "claude"
    known_as = ("claude-agent-acp", "claude-code-acp")
    command = ("claude-agent-acp",)
    install = "npm install -g @agentclientprotocol/claude-agent-acp"
    asking_mode = "default"
    session_meta: ClassVar = {
        "claudeCode": {
            "options": {
                "allowDangerouslySkipPermissions": False,
                "settings": {
                    # An `ask` rule wins over the `allow` rules in every settings file.
                    "permissions": {"ask": ["Bash", "Edit", "Write", "NotebookEdit", "WebFetch"]},
                    "sandbox": {"autoAllowBashIfSandboxed": False},
                },
            }
        }
    }
    harmless_keys = frozenset({"run_in_background"})
