"""How a command is confined: the policy decides it, and the sandbox carries it out."""

from collections.abc import Callable, Iterable
from typing import Literal, get_args

from msgspec import Struct

OutsideKind = Literal["read", "write", "dangerous"]
# Whether a command runs confined. It does `partly` if a call of git or `gh` leaves it.
Confined = bool | Literal["partly"]


class OutsideCall(Struct, frozen=True):
    """A call of git or `gh` that runs outside the sandbox, while the rest of its command stays inside."""

    # The program and its arguments. One that is not known until the command runs is None.
    words: tuple[str | None, ...]
    folder: str
    kind: OutsideKind
    # The remote that git is given, if any.
    remote: str = ""
    # The branch that a push sends without naming it, if that is known.
    branch: str = ""
    # The files that it sends: which word ends in a path, and that path.
    files: tuple[tuple[int, str], ...] = ()

    def covers(self, made: "OutsideCall") -> bool:
        """Whether consent to this call is consent to the one that the command then `made`."""
        if self.words[1] == "pull":
            return made.words[1] == "fetch"
        kinds = get_args(OutsideKind)
        return (
            len(self.words) == len(made.words)
            and all(word in (None, given) for word, given in zip(self.words, made.words, strict=True))
            and self.branch in ("", made.branch)
            and kinds.index(made.kind) <= kinds.index(self.kind)
        )


class Confinement(Struct, frozen=True):
    """How one command's sandbox differs from the usual one. An exception needs a person's or a rule's yes."""

    # It gets the whole network. That is only for a sandbox that cannot tell hosts apart.
    network: bool = False
    # Resolved paths of the secrets that it names.
    readable: tuple[str, ...] = ()
    # Resolved paths outside the workspace that it searches. The secrets below them must be hidden too.
    searched: tuple[str, ...] = ()
    # The hosts and ports that it names, which it may reach besides those allowed for the whole session.
    destinations: tuple[str, ...] = ()
    outside: tuple[OutsideCall, ...] = ()
    # The refs from which it is asked to drop commits, so that it need not be again when it has. `*` is any.
    dropping: tuple[str, ...] = ()
    # Of the paths that no checkpoint holds, those that it is asked about. The gate makes the rest read-only.
    overwrites: tuple[str, ...] = ()
    read_only: tuple[str, ...] = ()

    def describe_outside(self) -> str:
        """The calls that leave, as in "`git push` and `gh`". Of a pull, that is only its fetch."""
        names = ("gh" if call.words[0] == "gh" else f"git {call.words[1]}" for call in self.outside)
        return " and ".join(dict.fromkeys(f"`{name.replace('pull', 'fetch')}`" for name in names))


def how_confined(confinement: Confinement | None) -> Confined:
    return "partly" if confinement and confinement.outside else confinement is not None


def listed_path(path: str, writable: Iterable[str], resolve: Callable[[str], str]) -> str:
    """The place that a path in `sandbox.readable` or `sandbox.writable` means.

    Links are followed only as far as the first `writable` folder, in which a command can make any link.
    """
    top = min((folder for folder in writable if path.startswith(f"{folder}/")), key=len, default=path)
    return resolve(top) + path.removeprefix(top)
