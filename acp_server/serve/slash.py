"""Slash commands. They go through the same gate as the model's calls, and need no model."""

import re
from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING, NamedTuple

import msgspec

from acp_server.editor.approvals_report import approvals_report
from acp_server.wire.acp import Json
from core.agent.agent import Ending
from core.models.messages import ToolCall
from core.time_format import format_duration

if TYPE_CHECKING:
    from acp_server.serve.session import Session


class SlashCommand(NamedTuple):
    description: str
    # What must follow the name, if anything.
    hint: str
    run: Callable[["Session", str], Awaitable[Ending]]


async def _run(session: "Session", command: str) -> Ending:
    return await session.agent.call_directly(_call("terminal", command=command))


async def _ask(session: "Session", text: str) -> Ending:
    question, *choices = (part.strip() for part in text.split("|"))
    return await session.agent.call_directly(
        _call("clarify", questions=[{"question": question, "choices": choices}])
    )


async def _retry(session: "Session", _: str) -> Ending:
    return await session.agent.retry()


async def _compact(session: "Session", focus: str) -> Ending:
    return await session.agent.compact(focus)


async def _approvals(session: "Session", _: str) -> Ending:
    session.desk.updates.note(approvals_report(session.desk.gate, session.runtime.services))
    return "finished"


async def _help(session: "Session", _: str) -> Ending:
    settings = session.desk.gate.settings
    approval, question = (format_duration(settings.timeout_for(kind)) for kind in ("approval", "clarify"))
    lines = [f"- `{_usage(name)}`: {command.description}" for name, command in COMMANDS.items()]
    deadlines = f"An approval waits {approval} and a question {question}. Silence is never consent."
    session.desk.updates.note("\n".join([*lines, "", deadlines]))
    return "finished"


COMMANDS = {
    "run": SlashCommand("Run a command through the gate", "COMMAND", _run),
    "ask": SlashCommand("Put a question to yourself", "QUESTION | CHOICE | CHOICE", _ask),
    "retry": SlashCommand("Ask again about the last thing that expired", "", _retry),
    "compact": SlashCommand("Replace the conversation with a summary, to make room", "", _compact),
    "approvals": SlashCommand("Show the settings in force and recent decisions", "", _approvals),
    "help": SlashCommand("List these commands", "", _help),
}


def advertised() -> list[Json]:
    return [
        {"name": name, "description": description, **({"input": {"hint": hint}} if hint else {})}
        for name, (description, hint, _) in COMMANDS.items()
    ]


async def run_slash_command(session: "Session", text: str) -> Ending | None:
    """None if `text` is not a slash command. It may start with a path, and is then for the model."""
    found = re.match(r"\s*/([a-z]+)(?:\s+|$)", text)
    if not found or found[1] not in COMMANDS:
        return None
    command, rest = COMMANDS[found[1]], text[found.end() :].rstrip()
    if command.hint and not rest:
        session.desk.updates.note(f"Usage: `{_usage(found[1])}`")
        return "failed"
    return await command.run(session, rest)


def _usage(name: str) -> str:
    return f"/{name} {COMMANDS[name].hint}".strip()


def _call(tool: str, **arguments: object) -> ToolCall:
    return ToolCall("", tool, msgspec.json.encode(arguments).decode())
