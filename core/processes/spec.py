"""What to start, as a value. A sandbox can wrap it, and either Sayso or the editor's terminal can run it."""

from collections.abc import Collection, Mapping

from msgspec import Struct, field

from core.processes.programs import find_bash

# Linux limits one argument to 128 KiB, and a character takes up to four bytes.
ARGUMENT_CHARACTERS = 30_000
# Nobody can press a key, so nothing should wait for one.
_NON_INTERACTIVE = {
    "TERM": "dumb",
    "PAGER": "cat",
    "GIT_PAGER": "cat",
    "GIT_TERMINAL_PROMPT": "0",
    # Git goes on with the text that it would have offered, and other programs fail at once.
    "GIT_EDITOR": "true",
    "GIT_SEQUENCE_EDITOR": "true",
    "EDITOR": "false",
    "VISUAL": "false",
}


class CommandSpec(Struct, frozen=True):
    """A program, its folder, and how its environment differs from that of whoever starts it."""

    argv: tuple[str, ...]
    cwd: str
    env: Mapping[str, str] = field(default_factory=dict)
    # The variables that it must not inherit.
    unset: Collection[str] = ()
    # If given, the only ones that it may inherit.
    only: Collection[str] | None = None

    def environment(self, inherited: Mapping[str, str]) -> dict[str, str]:
        names = inherited.keys() if self.only is None else inherited.keys() & set(self.only)
        return {name: inherited[name] for name in names if name not in self.unset} | dict(self.env)


def shell_command(
    command: str, cwd: str, workspace: Collection[str], secret_variables: Collection[str]
) -> CommandSpec:
    """Make the spec that runs `command` under bash, whose grammar the policy checks."""
    bash = find_bash(workspace)
    argv = [bash, "-c", "--", command, "bash"]
    if len(command) > ARGUMENT_CHARACTERS:
        starts = range(0, len(command), ARGUMENT_CHARACTERS)
        pieces = [command[start : start + ARGUMENT_CHARACTERS] for start in starts]
        joined = "".join(f"${{{number}}}" for number in range(1, len(pieces) + 1))
        argv = [bash, "-c", f'eval "set --; {joined}"', "bash", *pieces]
    return CommandSpec(tuple(argv), cwd, _NON_INTERACTIVE, secret_variables)
