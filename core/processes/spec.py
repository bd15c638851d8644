"""What to start, as a value. A sandbox can wrap it, and either Sayso or the editor's terminal can run it."""

import shutil
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field

from core.errors import SaysoError

# Linux limits one argument to 128 KiB, and a character takes up to four bytes.
ARGUMENT_CHARACTERS = 30_000
# Nobody can press a key, so nothing should wait for one.
_NON_INTERACTIVE = {"TERM": "dumb", "PAGER": "cat", "GIT_PAGER": "cat", "GIT_TERMINAL_PROMPT": "0"}


@dataclass(frozen=True)
class CommandSpec:
    """A program, its folder, and how its environment differs from that of whoever starts it."""

    argv: tuple[str, ...]
    cwd: str
    env: Mapping[str, str] = field(default_factory=dict)
    # The variables that it must not inherit.
    unset: Collection[str] = ()

    def environment(self, inherited: Mapping[str, str]) -> dict[str, str]:
        return {name: value for name, value in inherited.items() if name not in self.unset} | dict(self.env)


def shell_command(command: str, cwd: str, secret_variables: Collection[str]) -> CommandSpec:
    """Make the spec that runs `command` under bash, whose grammar the policy checks."""
    bash = find_bash()
    argv = [bash, "-c", "--", command, "bash"]
    if len(command) > ARGUMENT_CHARACTERS:
        starts = range(0, len(command), ARGUMENT_CHARACTERS)
        pieces = [command[start : start + ARGUMENT_CHARACTERS] for start in starts]
        joined = "".join(f"${{{number}}}" for number in range(1, len(pieces) + 1))
        argv = [bash, "-c", f'eval "set --; {joined}"', "bash", *pieces]
    return CommandSpec(tuple(argv), cwd, _NON_INTERACTIVE, secret_variables)


def find_bash() -> str:
    if bash := shutil.which("bash"):
        return bash
    raise SaysoError("Commands need bash, which is not on PATH. Install it (on Windows, Git Bash).")
