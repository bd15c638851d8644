"""Slash commands: how they are written and listed, and those that work with any agent."""

from collections.abc import Awaitable, Callable, Mapping
from functools import partial
from typing import NamedTuple

from acp_server.editor import undo
from acp_server.editor.approvals_report import approvals_report
from acp_server.editor.session import EditorSession
from acp_server.wire.session_updates import AvailableCommand, CommandInput
from core.turns import Ending

RETRY_DESCRIPTION = "Ask again about each step that expired"
NOTHING_TO_RETRY = "Nothing has expired in this session, so there is nothing to retry."


class SlashCommand(NamedTuple):
    description: str
    # Takes the text after the command's name.
    run: Callable[[str], Awaitable[Ending]]
    # What must follow the name, if anything.
    hint: str = ""


def advertised(commands: Mapping[str, SlashCommand]) -> list[AvailableCommand]:
    return [
        AvailableCommand(name, command.description, CommandInput(command.hint) if command.hint else None)
        for name, command in commands.items()
    ]


def common_commands(editor: EditorSession) -> dict[str, SlashCommand]:
    """The commands that need nothing of the agent."""

    async def approvals(_: str) -> Ending:
        editor.updates.note(approvals_report(editor.gate))
        return "finished"

    async def stop(_: str) -> Ending:
        """A running turn was stopped when this came, before it could queue behind that turn."""
        editor.updates.note("Nothing is running now.")
        return "finished"

    return {
        "stop": SlashCommand("Stop a turn that was started from elsewhere", stop),
        "changes": SlashCommand("Show what the last turn changed", partial(undo.show_changes, editor)),
        "undo": SlashCommand("Take back the last turn's changes", partial(undo.restore, editor, "undo")),
        "redo": SlashCommand("Reverse the last /undo", partial(undo.restore, editor, "redo")),
        "approvals": SlashCommand("Show Sayso's settings in force and recent decisions", approvals),
    }
