"""Where a job works, and where its result goes. The record is in Sayso's state, out of the job's reach."""

from pathlib import Path
from typing import Self

import msgspec
from msgspec import Struct

from core.config.home import Home
from core.config.settings import is_in_folder
from core.errors import SaysoError
from core.files.atomic import write_atomically
from core.files.work_trees import is_work_tree
from core.git import Git


class Checkout(Struct):
    """A clone that borrows the objects of the user's repository, and shares nothing else with it."""

    name: str
    # The top of the clone, and of the user's own work tree.
    path: str
    repository: str
    # The folder in that work tree where the job was started.
    folder: str
    # The branch in the user's repository, and the commit at which Sayso last left it.
    branch: str
    commit: str
    # The git folder that the user's work trees share.
    common: str
    submodules: list[str] = []
    # The folders that a tool rebuilds, which the user's work tree has and the clone did not get.
    missing: list[str] = []
    # A file that changed after this time is the job's work.
    made_at: float = 0
    # The branch and commit that Sayso was about to set, which a kill may have left set or not.
    pending: tuple[str, str] | None = None

    @property
    def cwd(self) -> str:
        """The job's own folder, which stands for `folder`."""
        return str(self.path / Path(self.folder).relative_to(self.repository))

    @classmethod
    def around(cls, home: Home, folder: str) -> Self | None:
        """The checkout that holds a folder, if there is one."""
        inside = folder.removeprefix(f"{home.checkouts_dir}/")
        return None if inside == folder else cls._read(_record(home, inside.partition("/")[0]))

    @classmethod
    def all(cls, home: Home) -> list[Self]:
        return [each for file in _record(home, "*").parent.glob("*.json") if (each := cls._read(file))]

    @classmethod
    def origins(cls, home: Home, folder: str | None) -> dict[str, str]:
        """For each job that was started in or below `folder`, its own folder and the one to list it under."""
        jobs = cls.all(home)
        return {each.cwd: folder or each.folder for each in jobs if is_in_folder(each.folder, folder or "/")}

    def users_git(self, *settings: str) -> Git:
        """Git in the user's repository, which outlasts a linked work tree. Raises SaysoError."""
        if is_work_tree(self.repository):
            return git_in(self.repository, *settings)
        if not Path(self.common, "objects").is_dir():
            raise SaysoError(f"The job's repository is no longer at {self.repository}. Put it back there.")
        return git_in(self.common, *settings).with_variables(GIT_DIR=self.common)

    def record(self, home: Home) -> Path:
        """The file that describes it. It is written after each turn."""
        return _record(home, self.name)

    def save(self, home: Home) -> None:
        write_atomically(self.record(home), msgspec.json.encode(self))

    @classmethod
    def _read(cls, file: Path) -> Self | None:
        try:
            return msgspec.json.decode(file.read_bytes(), type=cls)
        except (OSError, ValueError):
            return None


def git_in(folder: str | Path, *settings: str) -> Git:
    """Git in a checkout or in the user's work tree. It may clone and fetch, as a partial clone must."""
    git = Git.in_folder(folder, [str(folder)], *settings)
    return git.with_variables(GIT_ALLOW_PROTOCOL="file:git:http:https:ssh", GIT_LITERAL_PATHSPECS="1")


def _record(home: Home, name: str) -> Path:
    return home.state_dir / "checkouts" / f"{name}.json"
