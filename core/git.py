"""Runs git for Sayso itself, so that no hook or monitor of a repository runs with it."""

import os
import re
import shutil
import subprocess
import tempfile
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import IO, NamedTuple

from core.errors import SaysoError
from core.files.reading import read_small_file
from core.files.work_trees import git_folders
from core.processes.programs import find_program
from core.text.display import one_line, visible

STASH = "refs/stash"
SUBMODULE_MODE = "160000"
NO_PROGRAMS = {"core.hooksPath": os.devnull, "core.fsmonitor": "", "log.showSignature": "false"}
# A partial clone would fetch what it lacks, and a replacement would make one commit pass for another.
_VARIABLES = {"GIT_ALLOW_PROTOCOL": "none", "GIT_NO_REPLACE_OBJECTS": "1", "LC_ALL": "C"}
# A hook that starts Sayso has these set, and they would lead git to that hook's repository.
REPOSITORY_VARIABLES = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR", "GIT_PREFIX")


class GitError(SaysoError):
    """Git failed. The message is a clause with what it said."""


class Checkout(NamedTuple):
    """A work tree, the git folder with its HEAD and index, and the git folder that all work trees share."""

    top: str
    folder: str
    common: str

    @classmethod
    def of(cls, entry: str) -> "Checkout":
        """The checkout that a `.git` belongs to."""
        folders = git_folders(entry)
        return cls(entry.rpartition("/")[0], folders[0], folders[-1])


class Git(NamedTuple):
    """A way to start git, confined or not. Its calls block, and raise GitError.

    Git.in_folder(top, workspace).text("rev-parse", "HEAD")
    """

    argv: Sequence[str]
    env: Mapping[str, str] = {}
    seconds: float = 600

    @classmethod
    def in_folder(cls, folder: str | Path, workspace: Collection[str], *settings: str) -> "Git":
        """Git as the person has set it up, with further `settings`. It is never taken from the workspace."""
        if not (program := find_program("git", workspace)):
            raise GitError("git is not installed")
        # As options, these outrank any settings in the person's variables.
        settings = (*(f"{key}={value}" for key, value in NO_PROGRAMS.items()), *settings)
        argv = (program, "-C", str(folder), *(word for each in settings for word in ("-c", each)))
        env = {name: value for name, value in os.environ.items() if name not in REPOSITORY_VARIABLES}
        return cls(argv, env).with_variables(**_VARIABLES, GIT_OPTIONAL_LOCKS="0", GIT_TERMINAL_PROMPT="0")

    def with_variables(self, **variables: str) -> "Git":
        return self._replace(env={**self.env, **variables})

    def environment(self) -> dict[str, str]:
        """All the variables that it runs with."""
        return {**_VARIABLES, **as_variables(NO_PROGRAMS), **self.env}

    def at(self, checkout: Checkout) -> "Git":
        place = f"--git-dir={checkout.folder}", f"--work-tree={checkout.top}", "-C", checkout.top
        return self._replace(argv=(*self.argv, *place))

    def run(self, *words: str, given: str | IO[bytes] = "", output: IO[bytes] | None = None) -> str:
        """Return what it prints, unless that goes to `output`."""
        return os.fsdecode(self.run_for_bytes(*words, given=given, output=output))

    def text(self, *words: str, given: str = "") -> str:
        """Return what it prints, without the last line's end."""
        return self.run(*words, given=given).removesuffix("\n")

    def text_or_empty(self, *words: str, given: str = "") -> str:
        """Like `text`, for a question to which git answers no by failing."""
        try:
            return self.text(*words, given=given)
        except GitError:
            return ""

    def fields(self, command: str, *words: str, paths: Iterable[str] = ()) -> list[str]:
        """Run a command with `-z` and with `paths` as its input, and return the fields that it prints."""
        return self.run(command, "-z", *words, given=nul_ended(paths)).split("\0")[:-1]

    def run_for_bytes(
        self, *words: str, given: str | IO[bytes] = "", output: IO[bytes] | None = None
    ) -> bytes:
        """Like `run`, for output that is not text."""
        try:
            done = subprocess.run(
                [*self.argv, *words],
                input=os.fsencode(given) if isinstance(given, str) else None,
                stdin=None if isinstance(given, str) else given,
                stdout=output or subprocess.PIPE,
                stderr=subprocess.PIPE,
                env=self.environment(),
                cwd="/",
                timeout=self.seconds,
                check=False,
            )
        except (OSError, subprocess.TimeoutExpired) as error:
            raise GitError(f"`git {words[0]}` could not finish ({type(error).__name__})") from error
        if done.returncode:
            said = one_line(visible(" ".join(done.stderr.decode(errors="replace").split())), 300)
            raise GitError(f"`git {words[0]}` failed ({said})")
        return done.stdout or b""

    def settings(self, *scopes: str) -> dict[str, str]:
        """The settings in force that come from these scopes, such as `global`, with what they include."""
        fields = self.fields("config", "--list", "--show-scope")
        chosen = (entry for scope, entry in zip(fields[::2], fields[1::2], strict=False) if scope in scopes)
        return {
            key: value if has_value else "true"
            for key, has_value, value in (e.partition("\n") for e in chosen)
        }

    def hooks_folder(self, checkout: Checkout) -> str:
        """Where the person's own git takes its hooks from."""
        plain = self.with_variables(GIT_CONFIG_COUNT="0").at(checkout)
        return str(Path(checkout.top, plain.text("rev-parse", "--git-path", "hooks")))

    @contextmanager
    def editing_index(self, checkout: Checkout, scratch: Path | None = None) -> Iterator[tuple["Git", Path]]:
        """Yield a git that works on a copy of the checkout's index, and the path of that copy.

        It has a repository of its own, since writing an index can run the filters in the real one's config.
        """
        with tempfile.TemporaryDirectory(prefix="sayso-", dir=scratch) as folder:
            Path(folder, "refs").mkdir()
            Path(folder, "HEAD").write_text("ref: refs/heads/main\n")
            config = "[core]\nrepositoryformatversion=1\nsplitIndex=false\n"
            if re.search(r"(?i)objectformat *= *sha256", read_small_file(f"{checkout.common}/config")):
                config += "[extensions]\nobjectformat=sha256\n"
            Path(folder, "config").write_text(config)
            for pattern in ("index", "sharedindex.*"):
                for file in filter(Path.is_file, Path(checkout.folder).glob(pattern)):
                    shutil.copy2(file, folder)
            env = {"GIT_OBJECT_DIRECTORY": f"{checkout.common}/objects", "GIT_CONFIG_NOSYSTEM": "1"}
            yield Git(self.argv[:1], env).at(checkout._replace(folder=folder)), Path(folder, "index")


def nul_ended(items: Iterable[str]) -> str:
    """The input for a command that is given `-z`."""
    return "".join(f"{item}\0" for item in items)


def as_variables(settings: Mapping[str, str], first: int = 0) -> dict[str, str]:
    """The variables that give git these settings, after the `first` that its environment has already."""
    variables = {"GIT_CONFIG_COUNT": str(first + len(settings))}
    for number, (key, value) in enumerate(settings.items(), first):
        variables |= {f"GIT_CONFIG_KEY_{number}": key, f"GIT_CONFIG_VALUE_{number}": value}
    return variables
