"""Claude Code's hook, and the shell prefix through which Sayso's sandbox gets its commands."""

import os
import re
import shlex
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import ClassVar, NamedTuple

from acp_server.wire.acp import Json
from acp_server.wrap.hooks.base import TIMEOUT_SECONDS, AgentHook, HookedStep, diff_field
from acp_server.wrap.json_access import list_at, object_at, text_at
from core.config.settings import Settings

_KINDS = {
    "Bash": "execute",
    "Read": "read",
    **dict.fromkeys(("Grep", "Glob"), "search"),
    **dict.fromkeys(("Edit", "MultiEdit", "Write", "NotebookEdit"), "edit"),
    "WebFetch": "fetch",
}
_PATH_KEYS = ("file_path", "notebook_path", "path")
_LEAVE_SANDBOX = "dangerouslyDisableSandbox"
_BASH_TOOL_SCRIPT = re.compile(r"(?s)(.*?\beval (.*?)(?: < /dev/null)?) && pwd -P >\| ([^&]+)")


class ClaudeHook(AgentHook):
    about_sandbox = (
        "Edits in the workspace go ahead, and Bash commands run in a sandbox without asking. There they can "
        "write only to the workspace, less `.git`, and to /tmp; secrets are hidden; and there is no network "
        "but a loopback that they share. Installs, requests to other hosts, git's writes and dangerous "
        "commands are asked about: give each its own call. If a command needs more, call it again with "
        f"`{_LEAVE_SANDBOX}: true` and the reason as its `description`, and the user is asked."
    )
    modes: ClassVar = {"default": "default", "accept_edits": "default", "auto": "default", "plan": "plan"}

    def prepare(self, argv: Sequence[str], settings: Settings) -> None:
        client = self.server.client
        command = f"{client} hook"
        # Claude runs hooks through the prefix too, so each call of the hook shows whether that is in effect.
        prefix = self.server.add_script(
            "shell-prefix",
            f'[ "$1" = {shlex.quote(command)} ] && exec {command} prefixed\nexec {client} shell "$1"',
        )
        hook = {"type": "command", "command": command, "timeout": TIMEOUT_SECONDS, "onFailure": "block"}
        injected = {
            "hooks": {event: [{"hooks": [hook]}] for event in ("PreToolUse", "ConfigChange")},
            # These win over a project's own settings.
            "disableAllHooks": False,
            "env": {"CLAUDE_CODE_SHELL_PREFIX": prefix},
            # Sayso's sandbox cannot start inside Claude's.
            "sandbox": {"enabled": False},
        }
        self.session_meta = {"claudeCode": {"options": {"settings": injected}}}

    async def step_in(self, event: Json) -> HookedStep | None:
        name, given, cwd = (
            text_at(event, "tool_name"),
            dict(object_at(event, "tool_input")),
            text_at(event, "cwd"),
        )
        fields: Json = {"name": name, "title": name, "kind": _KINDS.get(name, "other"), "rawInput": given}
        if name.startswith("mcp__"):
            return HookedStep(fields)
        if name not in _KINDS or _is_plan_file(text_at(given, "file_path")):
            return None
        if name == "Bash":
            wants_out = given.pop(_LEAVE_SANDBOX, False)
            given["cwd"] = cwd
            return HookedStep(
                fields, (text_at(given, "description") or "It gave no reason.") * bool(wants_out)
            )
        if fields["kind"] == "search":
            given.setdefault("path", cwd)
        for key in given.keys() & _PATH_KEYS:
            given[key] = _absolute(text_at(given, key), cwd)
        return HookedStep(fields | {"content": _diffs(name, given)})

    async def cannot_confine(
        self, request: Json, agent_mode: str, workspace: Sequence[str], settings: Settings
    ) -> str:
        return "" if request.get("prefixed") else "Claude's settings override `CLAUDE_CODE_SHELL_PREFIX`"


class BashToolScript(NamedTuple):
    """What Claude hands its shell prefix for a call of its Bash tool."""

    # The model's command. Empty if it cannot be made out.
    command: str
    # The script, less its last step, which writes the folder that it ends in to `cwd_file`.
    body: str
    cwd_file: str

    @classmethod
    def parse(cls, script: str) -> "BashToolScript | None":
        """None for the other scripts that go through the prefix: hooks and MCP servers."""
        if not (found := _BASH_TOOL_SCRIPT.fullmatch(script)):
            return None
        return cls(_unquoted(found[2]), found[1], _unquoted(found[3]))


def _unquoted(word: str) -> str:
    with suppress(ValueError):
        [unquoted] = shlex.split(word)
        return unquoted
    return ""


def _absolute(path: str, cwd: str) -> str:
    return str(Path(cwd, os.path.expanduser(path)))  # noqa: PTH111 (never raises)


def _is_plan_file(path: str) -> bool:
    """Claude keeps the plan that it is writing in a folder of its own."""
    plans = Path(os.environ.get("CLAUDE_CONFIG_DIR") or Path.home() / ".claude", "plans")
    return path.endswith(".md") and Path(os.path.realpath(path)).parent == Path(os.path.realpath(plans))


def _diffs(name: str, given: Json) -> list[Json]:
    path = text_at(given, "file_path")
    if name == "Write":
        return [diff_field(path, None, text_at(given, "content"))]
    edits = [given] if name == "Edit" else list_at(given, "edits")
    return [diff_field(path, text_at(each, "old_string"), text_at(each, "new_string")) for each in edits]
