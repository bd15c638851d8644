"""What a shell remembers from one command to the next: its folder and its variables."""

import posixpath

from msgspec import Struct
from msgspec.structs import replace

from core.policy.shell.calls import Arg
from core.policy.shell.disk import Disk

_MAX_FOLDERS = 64
_LONGEST_FOLDER = 1024
_MAX_VARIABLES = 128


class Scope(Struct):
    """The state of one shell or subshell, as far as it is known."""

    folders: tuple[str, ...]
    variables: dict[str, Arg]
    remote: bool = False
    in_bulk: bool = False

    def copy(self) -> "Scope":
        return replace(self, variables=dict(self.variables))

    def assign(self, name: str, value: Arg) -> None:
        if name in self.variables or len(self.variables) < _MAX_VARIABLES:
            self.variables[name] = value

    def changed_since(self, earlier: "Scope") -> list[str]:
        return [name for name, value in self.variables.items() if earlier.variables.get(name) is not value]

    def doubt_since(self, earlier: "Scope") -> None:
        """Turn into guesses the variables set by commands that may not have run."""
        for name in self.changed_since(earlier):
            self.variables[name] = replace(self.variables[name], known=False)

    def enter(self, target: Arg, disk: Disk) -> bool:
        """Follow a `cd`. False if there is no telling where it leads."""
        paths = disk.spellings(target, self.folders)
        # bash takes `..` off the path as written, and follows the links only if that fails.
        reached = [*map(posixpath.normpath, paths), *(disk.resolve(path) for path in paths if ".." in path)]
        folders = tuple(dict.fromkeys([*reached, *self.folders]))
        is_clear = len(folders) <= _MAX_FOLDERS and len(folders[0]) <= _LONGEST_FOLDER
        self.move(folders if is_clear else (folders[0][:_LONGEST_FOLDER],))
        return target.known and is_clear

    def move(self, folders: tuple[str, ...]) -> None:
        self.variables["OLDPWD"] = Arg(self.folders[0], known=False)
        self.variables["PWD"] = Arg(folders[0], known=False)
        self.folders = folders
