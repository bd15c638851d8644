"""Claude Code's hook, and the shell prefix through which Sayso's sandbox gets its commands."""

import os
import re
import shlex
from collections.abc import Sequence
from pathlib import Path

import anyio

from acp_server.wire.acp import Implementation, Json
from acp_server.wrap.agent_settings.claude import (
    HOOKLESS_VARIABLES,
    PREFIX_VARIABLE,
    TOOL_KINDS,
    ClaudeSettings,
    config_folder,
    session_options,
)
from acp_server.wrap.hooks.base import TIMEOUT_SECONDS, AgentHook, HookedStep, diff_field, pre_tool_output
from acp_server.wrap.json_access import list_at, merged, object_at, text_at
from core.config.settings import Settings
from core.jsonrpc.peer import Peer

# Tools that change nothing outside the conversation, or that Claude itself asks about.
_HARMLESS = {
    *("Agent", "Task", "SendMessage", "Skill", "ToolSearch", "WebSearch", "LSP", "StructuredOutput"),
    *("TodoWrite", "TaskCreate", "TaskGet", "TaskList", "TaskUpdate", "TaskOutput", "TaskStop"),
    *("AskUserQuestion", "EnterPlanMode", "ExitPlanMode", "ReportFindings", "CronList", "ListAgents"),
    *("ListMcpResourcesTool", "ReadMcpResourceTool", "WaitForMcpServers"),
}
_LEAVE_SANDBOX = "dangerouslyDisableSandbox"
_EVENTS = ("SessionStart", "PreToolUse", "ConfigChange")
# Claude runs its hooks for `SessionStart` before the session opens, so this only allows for delay.
_START_SECONDS = 3
# Older versions ignore a hook's `onFailure`, and take the step.
_FAILS_CLOSED_SINCE = (2, 1, 295)


class ClaudeHook(AgentHook[ClaudeSettings]):
    """Gives each session the hook and the shell prefix, as far as the user's own settings allow them."""

    path_keys = frozenset({"file_path", "notebook_path", "path"})
    about_sandbox = (
        "Edits in the workspace go ahead, and Bash commands run in a sandbox without asking. There they can "
        "write only to the workspace and to /tmp, and secrets are hidden. If a command needs more, call it "
        f"with `{_LEAVE_SANDBOX}: true` and the reason as its `description`, and the user is asked. What a "
        "command starts with `&` ends with it, so start a server with `run_in_background`."
    )

    def prepare(self, argv: Sequence[str], own: ClaudeSettings, settings: Settings) -> None:
        self.modes = {"default": "default", "accept_edits": "default", "auto": "default", "plan": "plan"}
        client = self.server.client
        self._command = command = f"{client} hook"
        # Claude runs hooks through the prefix too, so each call of the hook shows whether that is in effect.
        self._prefix = self.server.add_script(
            "shell-prefix",
            f'[ "$1" = {shlex.quote(command)} ] && exec {command} prefixed\nexec {client} shell "$1"',
        )

    def session_meta(self, own: ClaudeSettings) -> Json:
        if own.hooks_off_in or self.was_bypassed:
            return own.session_meta
        hook = {"type": "command", "command": self._command, "timeout": TIMEOUT_SECONDS, "onFailure": "block"}
        injected: Json = {
            "hooks": {event: [{"hooks": [hook]}] for event in _EVENTS},
            # A project's shared settings cannot turn the hook off.
            "disableAllHooks": False,
            "env": dict.fromkeys(HOOKLESS_VARIABLES, "0"),
            # The request for a suggestion puts its tool calls to the hook, and then runs none of them.
            "promptSuggestionEnabled": False,
        }
        if own.unreadable:
            return dict(merged(own.session_meta, session_options(injected)))
        if own.sandbox_on_in:  # the prefix would start inside it, out of Sayso's reach
            return session_options(injected | {"sandbox": {"enabled": True}})
        injected["env"][PREFIX_VARIABLE] = self._prefix
        return session_options(injected | {"sandbox": {"enabled": False}})

    def approval(self, own: ClaudeSettings) -> Json:
        """Claude's deny rules, its ask rules and other hooks' answers all win over this."""
        return {} if own.has_request_hook else pre_tool_output("allow", "Sayso allowed it.")

    def fails_closed(self, request: Json) -> bool:
        """Claude also kills the hook itself when it calls a step off, as when it stops a sub-agent."""
        version = re.match(r"claude-code_(\d+)-(\d+)-(\d+)", text_at(request, "caller"))
        return version is not None and tuple(map(int, version.groups())) >= _FAILS_CLOSED_SINCE

    async def problem(self, peer: Peer, agent: Implementation, cwd: str) -> str:
        with anyio.move_on_after(_START_SECONDS):
            await self.started.wait()
        return "" if self.started.is_set() else "Claude did not call it as the session opened"

    async def step_in(self, event: Json, own: ClaudeSettings) -> HookedStep | None:
        name, given, cwd = (
            text_at(event, "tool_name"),
            dict(object_at(event, "tool_input")),
            text_at(event, "cwd"),
        )
        fields: Json = {"name": name, "title": name, "kind": TOOL_KINDS.get(name, "other"), "rawInput": given}
        # A sub-agent's isolation is a checkout of its own, or another machine.
        if name in _HARMLESS and not given.get("isolation"):
            return None
        if name not in TOOL_KINDS:
            return HookedStep(fields)
        if _is_plan_file(text_at(given, "file_path")):
            return None
        if name == "Bash":
            given["cwd"] = cwd
            if not given.pop(_LEAVE_SANDBOX, False):
                return HookedStep(fields)
            leaves_own = own.sandbox_on_in and f"It leaves Claude's own sandbox, set in {own.sandbox_on_in}."
            return HookedStep(
                fields, text_at(given, "description") or "It gave no reason.", ask_reason=leaves_own
            )
        if fields["kind"] == "search":
            given.setdefault("path", cwd)
        for key in given.keys() & self.path_keys:
            given[key] = _absolute(text_at(given, key), cwd)
        return HookedStep(fields | {"content": _diffs(name, given)})

    async def cannot_confine(
        self, request: Json, agent_mode: str, workspace: Sequence[str], settings: Settings
    ) -> str:
        return "" if request.get("prefixed") else f"Claude's settings override `{PREFIX_VARIABLE}`"


def _absolute(path: str, cwd: str) -> str:
    return str(Path(cwd, os.path.expanduser(path)))  # noqa: PTH111 (never raises)


def _is_plan_file(path: str) -> bool:
    """Claude keeps the plan that it is writing in a folder of its own."""
    plans = config_folder() / "plans"
    return path.endswith(".md") and Path(os.path.realpath(path)).parent == Path(os.path.realpath(plans))


def _diffs(name: str, given: Json) -> list[Json]:
    path = text_at(given, "file_path")
    if name == "Write":
        return [diff_field(path, None, text_at(given, "content"))]
    edits = [given] if name == "Edit" else list_at(given, "edits")
    return [diff_field(path, text_at(each, "old_string"), text_at(each, "new_string")) for each in edits]
