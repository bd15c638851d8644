"""What the analysis finds: the programs that would run, with their arguments, and the files redirected."""

import re
from functools import lru_cache
from itertools import pairwise
from typing import Literal

from msgspec import Struct

from core.policy.rules.variables import is_harmless_to_export
from core.policy.shell.tokens import Token, Word

# Where text came from, if that makes it unsafe to run or to send.
Taint = Literal["download", "decoded", "secret", "environment"]
Taints = frozenset[Taint]
CLEAN: Taints = frozenset()

_TEXT_FLAGS = {"git": "-m -am -qm --message", "gh": "--title --body"}
_SYSTEM_FOLDERS = ("/bin", "/usr/bin", "/sbin", "/usr/sbin", "/usr/local/bin", "/opt/homebrew/bin")


class Arg(Struct, frozen=True):
    """A word after expansion."""

    text: str
    # If not, `text` is a guess: enough to block a command, but never to allow one.
    known: bool = True
    # The pattern, if bash will match it against file names.
    glob: str = ""
    taints: Taints = CLEAN
    word: Word | None = None
    # What can be read from it, if it is a `<(...)`.
    stream: "Stream | None" = None


class Stream(Struct, frozen=True):
    """What a command prints or is fed, as far as can be told."""

    text: str | None = None
    known: bool = False
    taints: Taints = CLEAN
    # If it is a list of files: globs that stand for them.
    files: tuple[Arg, ...] = ()
    # It comes from a pipe or a heredoc, and not from a file or from nowhere.
    piped: bool = False


class Call(Struct, eq=False):
    """One program that would run. It has no `args` if it only sets variables."""

    args: list[Arg]
    variables: dict[str, Arg]
    # Every folder that it may run in, the likeliest first. A `cd` can fail, so the earlier ones stay.
    folders: tuple[str, ...]
    stdin: Stream
    # The call that this one is the tail of, as in `timeout 5 pytest`.
    wrapper: "Call | None" = None
    # What it does for the calls that it starts: a `wrapper` nothing of note, a `runner` finds the program.
    role: Literal["", "wrapper", "runner", "launcher"] = ""
    # It runs on another machine or in a container.
    remote: bool = False
    # It runs once for each of many files.
    in_bulk: bool = False
    # It starts a command, but has a flag that may take the first word of that as its value.
    has_unknown_flag: bool = False
    # The code that it was handed, if it is a shell or an interpreter.
    code: Arg | None = None
    # The file that it was handed instead, and that file's arguments.
    script: list[Arg] = []

    @property
    def program(self) -> str:
        return program_name(self.args[0].text) if self.args else ""

    @property
    def is_standard(self) -> bool:
        """Whether the name means the usual program, and not a file such as `./ls`."""
        first = self.args[0]
        folder, slash, name = first.text.rpartition("/")
        is_usual_name = name == self.program or name in ("python3", "pip3")
        return first.known and not first.glob and is_usual_name and (not slash or folder in _SYSTEM_FOLDERS)

    @property
    def possible_paths(self) -> list[Arg]:
        """Its arguments, less the text of a commit's message or a pull request, which names no file."""
        flags = _TEXT_FLAGS.get(self.program, "").split()
        return [arg for before, arg in pairwise(self.args) if before.text not in flags or " " not in arg.text]

    @property
    def taints(self) -> Taints:
        return self.stdin.taints.union(*(arg.taints for arg in self.args))


class Access(Struct, frozen=True):
    """A redirection from or to a file."""

    text: str
    path: Arg
    writes: bool
    folders: tuple[str, ...]
    remote: bool


class Analysis(Struct):
    """Everything that a command would run or open."""

    calls: list[Call] = []
    accesses: list[Access] = []
    # The command itself and each script inside it.
    scripts: list[list[Token]] = []
    # Why the lists above may be incomplete.
    doubts: list[str] = []
    # What programs that are not understood may pass on.
    guessed_calls: list[Call] = []
    guessed_accesses: list[Access] = []
    has_fork_bomb: bool = False


@lru_cache(maxsize=256)
def program_name(path: str) -> str:
    """The name that rules know a program by: `/usr/bin/python3.12` is `python`, `mkfs.ext4` is `mkfs`."""
    # Some file systems ignore case.
    name = re.sub(r"\.(?:exe|cmd|bat|com)\Z", "", re.split(r"[/\\]", path)[-1].lower()).partition("@")[0]
    if name.startswith(("mkfs.", "newfs_")):
        return "mkfs"
    if name.startswith("acp_server."):
        return "acp_server"
    if re.match(r"sayso-acp[\[=<>~!]", name):  # uvx and pipx take extras and a version with the name
        return "sayso-acp"
    if name.startswith(("python", "pypy", "pip", "perl", "ruby", "php", "lua")):
        return re.sub(r"(?<=[a-z])[0-9][0-9.]{0,8}\Z", "", name)
    return name


def significant_variables(call: Call) -> dict[str, Arg]:
    """The variables set for a call that may change what it does."""
    return {
        name: value
        for name, value in call.variables.items()
        if not (value.known and is_harmless_to_export(name, value.text))
        and (name, call.program) != ("IFS", "read")
    }
