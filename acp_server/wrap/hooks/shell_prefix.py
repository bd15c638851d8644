"""Runs the commands that Claude hands its shell prefix, on the side of the sandbox that was approved."""

import re
import shlex
from contextlib import suppress
from typing import NamedTuple

from msgspec.structs import replace

from acp_server.wire.acp import Json
from acp_server.wrap.agent_settings.base import AgentSettings
from acp_server.wrap.calls import AgentCall
from acp_server.wrap.hooks.server import Run
from acp_server.wrap.json_access import object_at, text_at
from core.errors import SaysoError
from core.policy.confinement import Confinement
from core.processes.programs import find_bash, find_program
from core.processes.spec import CommandSpec
from core.sandbox.command import FIND_STAND_INS, ConfinedCommand
from core.sandbox.layout import inherited_variables
from core.session.session import Session
from core.session.shell import confining
from core.tasks import task_group

# What Claude makes of a call of its Bash tool. Its hooks and MCP servers go through the prefix as they are.
# The last step writes the folder that the command ends in to a file.
_BASH_TOOL_SCRIPT = re.compile(
    r"(?s)(?P<body>.*?\beval (?P<command>.*?)(?: < /dev/null)?) && pwd -P >\| (?P<cwd_file>[^&]+)"
)
_CWD_DESCRIPTOR = "9"


class AllowedCommand(NamedTuple):
    text: str
    confinement: Confinement | None
    # The call that it belongs to, if that is known.
    call: AgentCall | None = None


class ShellPrefix:
    """Matches each script with its command's approval, by its text, since a script has no call id."""

    def __init__(self, session: Session) -> None:
        self._session = session
        self._gate = session.gate
        # The approvals whose commands have yet to arrive, oldest first. Sub-agents may have the same one.
        self.expected: list[AllowedCommand] = []

    def end_turn(self) -> None:
        """A sub-agent may yet start what was allowed, and a confined command must then still be confined."""
        self.expected = [each for each in self.expected if each.confinement]

    async def run(self, request: Json, run: Run, own: AgentSettings, *, is_gated: bool) -> Json:
        """Have the prefix run a confined script, or tell it what to become for an unconfined one.

        `is_gated` says that the agent has brought a step to the gate. After a SaysoError nothing runs.
        """
        tool = _BASH_TOOL_SCRIPT.fullmatch(script := text_at(request, "script"))
        if tool and not is_gated:
            raise SaysoError("The agent has neither called Sayso's hook nor asked about this command.")
        allowed = self._take(_unquoted(tool["command"])) if tool else self._other(script)
        if not allowed.call:
            return await self._start(allowed, tool, request, run, own)
        # Any command may outlast its call, since Claude moves a slow one to the background.
        allowed.call.is_followed = True
        async with self._session.checkpointing.running(allowed.call.id):
            return await self._start(allowed, tool, request, run, own)

    async def _start(
        self, allowed: AllowedCommand, tool: re.Match[str] | None, request: Json, run: Run, own: AgentSettings
    ) -> Json:
        text, confinement, call = allowed
        script, env = text_at(request, "script"), object_at(request, "env")
        workspace = self._gate.context.folders
        shell = ("snapshot-zsh-" in script and find_program("zsh", workspace)) or find_bash(workspace)
        files: dict[str, str] = {}
        prefix, is_inside = own.shell_prefix, own.is_prefix_from_project

        def prefixed(line: str) -> str:
            return f"{prefix} {shlex.quote(line)}" if prefix else line

        if confinement is None:
            plain: Json = {"argv": [shell, "-c", prefixed(script)], "env": env, "files": files}
            temporary = self._session.safeguards.temporary
            if not (call or (tool and temporary.named_in(text))):
                return plain
            async with temporary.for_unconfined(text) as variables:
                await run(plain | {"env": env | variables, "wait": True})
            return {"report": ""}
        if tool and (cwd_file := _unquoted(tool["cwd_file"])):  # which is outside the sandbox
            script, files = f"{tool['body']} && pwd -P >&{_CWD_DESCRIPTOR}", {_CWD_DESCRIPTOR: cwd_file}
        if confinement.outside:  # Claude's snapshot of the shell sets the PATH anew
            script = re.sub(r"\beval ", f"{FIND_STAND_INS} && eval ", script, count=1)
        spec = CommandSpec((shell, "-c", prefixed(script) if is_inside else script), text_at(request, "cwd"))
        command = ConfinedCommand(text, spec, confinement, inherited=env, is_job=bool(call and call.is_job))
        async with confining(self._session, command), task_group() as watching:
            if call and not call.is_job:
                watching.start_soon(self._watch_for_move, call, command)
            spec = command.spec
            if prefix and not is_inside:
                spec = replace(spec, argv=(shell, "-c", prefixed(shlex.join(spec.argv))))
            kept = inherited_variables(env, self._gate.settings.sandbox, network=confinement.network)
            env = replace(spec, only=kept).environment(env)
            command.exit_code, command.output = await run(
                {"argv": spec.argv, "env": env, "files": files, "wait": True}
            )
            watching.cancel_scope.cancel()
        return {"report": command.report}

    async def _watch_for_move(self, call: AgentCall, command: ConfinedCommand) -> None:
        """Have the sandbox treat a command as a background job once Claude has made it one."""
        while not call.is_job:
            await call.changed.wait()
        command.is_job = True
        sandbox, gate = self._session.safeguards.sandbox, self._gate
        await sandbox.guard_jobs(command, gate.context.folders, gate.settings.sandbox)

    def _take(self, text: str) -> AllowedCommand:
        """Use up a command's latest approval. Without one it is confined, if any command might have to be."""
        for place in reversed(range(len(self.expected))):
            if self.expected[place].text == text:
                return self.expected.pop(place)
        is_confined = self._gate.mode == "auto" or any(each.confinement for each in self.expected)
        return AllowedCommand(text, Confinement() if is_confined else None)

    def _other(self, script: str) -> AllowedCommand:
        """A hook or an MCP server runs unconfined, unless it may be a confined command in an unknown form."""
        confined = [each.text for each in self.expected if each.confinement]
        may_be_tool = "eval " in script or "shell-snapshots" in script or script in confined
        return AllowedCommand(script, Confinement() if confined and may_be_tool else None)


def _unquoted(word: str) -> str:
    """Empty unless it is one word."""
    with suppress(ValueError):
        [unquoted] = shlex.split(word)
        return unquoted
    return ""
