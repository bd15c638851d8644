"""A confined command, from its beginning to its end."""

import os
from collections.abc import Callable, Collection, Mapping

from msgspec import Struct, field

from core.policy.confinement import Confinement
from core.processes.spec import CommandSpec
from core.sandbox.paths import STAND_INS

FIND_STAND_INS = f'PATH="{STAND_INS}:$PATH"'


class ConfinedCommand(Struct):
    """One run of a command in the sandbox. What Sayso provides for it lasts as long as the block.

    async with confining(session, command):
        command.exit_code = await start(command.spec)
    tell_the_model(command.notes)
    """

    # As the agent wrote it.
    text: str
    # What to start. Entering the block replaces it with the confined form.
    spec: CommandSpec
    confinement: Confinement
    # The `asker` of its action, for the prompts that come while it runs.
    asker: str = ""
    # The environment of whoever starts it.
    inherited: Mapping[str, str] = field(default_factory=lambda: os.environ)
    # It runs in the background.
    is_job: bool = False
    # Looks up the paths that no checkpoint can hold by now, which must become read-only to it as it runs.
    unsaveable: Callable[[], Collection[str]] = tuple
    # The end of what it printed, once it has ended.
    output: str = ""
    # The last lines of its calls that ran outside, whose errors are not the sandbox's doing.
    printed_outside: set[str] = field(default_factory=set)
    # None while it runs, and if it was stopped.
    exit_code: int | None = None
    # What the model must know besides the output, as sentences. They are complete once the block has ended.
    notes: list[str] = field(default_factory=list)

    @property
    def report(self) -> str:
        """The notes, as lines to put after the output."""
        return "".join(f"\n[{note}]" for note in self.notes)
