"""What a command needs beyond the sandbox of `auto`, and what would leave the sandbox with it."""

import posixpath
import re
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import Literal

from core.policy import effects, hosts
from core.policy.git import GitCalls
from core.policy.patterns import matches, matching_rules
from core.policy.read_only import as_reading, asks_version
from core.policy.repositories import GitCommand, Repository
from core.policy.rules import places, reach
from core.policy.rules.programs import DELETERS
from core.policy.rules.variables import is_harmless_assignment, sounds_secret
from core.policy.rules.wrappers import REMOTE_RUNNERS
from core.policy.shell.calls import Access, Analysis, Arg, Call, significant_variables
from core.policy.shell.disk import Disk, embedded_paths
from core.policy.shell.files import is_within, normalise
from core.text.display import code_span

Need = Literal["", "network", "outside"]

# These say that a value is not known until the command runs. Any other doubt means that it did not parse.
_RUN_TIME_DOUBTS = (
    r"variable|descriptors|not known beforehand|defines a function|globs match|can run code|array"
)


class Reach:
    """Works out what one analysed command needs beyond the sandbox, and what would leave with it."""

    def __init__(self, analysis: Analysis, disk: Disk) -> None:
        disk.start_over()
        self._analysis = analysis
        self._disk, context = disk, disk.context
        self._calls = {call: self._need_of(call) for call in analysis.calls if call.args and not call.remote}
        self._accesses = [access for access in analysis.accesses if not access.remote]
        self.git = GitCalls(analysis.calls, disk)
        has_private_git = context.mode == "auto" and context.has_proxy
        needs = {
            need
            for call, need in self._calls.items()
            if not (need == "outside" and has_private_git and self.git.keeps_confined(call))
        }
        needs.update(map(self._need_of_access, self._accesses))
        self.need: Need = "outside" if "outside" in needs else "network" if "network" in needs else ""
        # The resolved paths of the secrets that it names.
        self.secrets = tuple(dict.fromkeys(self._secrets()))
        self.names_secret_variable = _names_secret_variable(analysis.calls, context.settings.sandbox.readable)
        self.parses = all(re.search(_RUN_TIME_DOUBTS, doubt) for doubt in analysis.doubts)

    def writes_outside_workspace(self) -> bool:
        """Whether it is known to change a file that no checkpoint holds."""
        disk, written = self._disk, effects.written(self._analysis)
        paths = (each for path, folders, _ in written for each in disk.spellings(path, folders))
        return not all(disk.in_workspace(disk.resolve(path)) for path in paths if _is_shared(path))

    def only_loses_what_can_be_restored(self, call: Call) -> bool:
        """Whether a dangerous call, once confined, harms only its own processes and what undo covers."""
        disk = self._disk
        rules = {rule.name for rule in (*matching_rules(call), *effects.rules_for_call(call, disk))}
        if matches(call, reach.LOCAL_REMOVALS):
            rules -= {"uninstall", "destroying-verb"}
        changed = effects.changed_paths(call)
        paths = [each for arg in changed for each in disk.targets(arg, call.folders[:1])]
        if not disk.context.has_proxy:  # such a sandbox may share the machine's processes and /tmp
            is_certain = bool(changed) and all(arg.known for arg in changed)
            return is_certain and rules <= reach.DELETIONS and all(map(disk.in_workspace, paths))
        # No checkpoint holds the folders in `sandbox.writable`.
        unsaved = [folder for folder in disk.writable if not disk.in_workspace(folder)]
        is_vague = not (changed or call.program == "git") or not all(arg.known for arg in changed)
        may_be_unsaved = any(is_vague or is_within(path, each) for each in unsaved for path in paths or [""])
        return rules <= {"kill", *(() if may_be_unsaved else reach.DELETIONS)} and not call.remote

    def uses_what_sandbox_replaces(self) -> bool:
        """Whether it looks at the machine's processes, network or temporary files, and not the sandbox's."""
        named = [(access.path, access.folders) for access in self._accesses]
        named += [(arg, call.folders) for call in self._calls for arg in (Arg("."), *call.args[1:])]
        paths = (
            self._disk.resolve(spelling)
            for arg, folders in named
            for path in embedded_paths(arg)
            for spelling in self._disk.spellings(path, folders[:1])
            if _is_shared(spelling)
        )
        return any(call.program in reach.SEE_THE_MACHINE for call in self._calls) or any(
            is_within(path, "/proc") or self._disk.is_temporary(path) for path in paths
        )

    def untrusted_code(self, need: Need) -> str:
        """Name something that the agent could have written, and that would get `need` with the command.

        For `make && git push` that is `make`, and for `git commit` it may be a hook. Empty if there is none.
        """
        found = (self._untrusted_code_in(call, need) for call in self._analysis.calls if not call.remote)
        links = (
            f"the link {code_span(path.text)}"
            for path, folders, _ in effects.written(self._analysis)
            if self._is_link_out(path, folders)
        )
        helpers = self._helpers_in_workspace() if need == "outside" else ()
        return next(filter(None, chain(found, links, helpers)), "")

    def _need_of(self, call: Call) -> Need:
        if call.role == "wrapper" or asks_version(call):
            return ""
        if as_reading(call, self._disk):
            return "outside" if matches(call, reach.OUTSIDE_READERS) else ""
        removes_links = call.program in (*DELETERS, "mv", "ln")
        changed = effects.changed_paths(call)
        if any(self._is_outside(path, call.folders, follows_links=not removes_links) for path in changed):
            return "outside"
        if _asks_for_help(call):
            return ""
        if matches(call, reach.OUTSIDE):
            return "outside"
        return "network" if matches(call, reach.NETWORK) or hosts.asks_another_host(call) else ""

    def _need_of_access(self, access: Access) -> Need:
        if places.is_socket(access.path.text):
            return "" if hosts.is_loopback(access.path.text.split("/")[3]) else "network"
        return "outside" if access.writes and self._is_outside(access.path, access.folders) else ""

    def _is_outside(self, path: Arg, folders: tuple[str, ...], *, follows_links: bool = True) -> bool:
        """Whether a confined command is known to be unable to write there."""
        disk = self._disk
        if not path.known or (path.text.startswith("/dev/") and not places.is_disk(path.text)):
            return False
        targets = disk.targets(path, folders[:1]) if follows_links else disk.entries(path, folders[0])
        return any(
            places.in_git_folder(t) or not (disk.is_scratch(t) or disk.is_writable(t)) for t in targets
        )

    def _is_link_out(self, path: Arg, folders: tuple[str, ...]) -> bool:
        written = self._disk.paths(path, folders[:1])[0]
        is_in_project = self._disk.in_workspace(written) or is_within(written, self._disk.cwd)
        return is_in_project and not places.in_git_folder(written) and self._is_outside(path, folders)

    def _secrets(self) -> Iterator[str]:
        disk = self._disk
        named = [(access.path, access.folders) for access in self._accesses]
        for call in self._calls:
            reading = as_reading(call, disk)
            if call.role not in ("wrapper", "runner") and (reading is None or reading.secret):
                named += [(path, call.folders) for arg in call.possible_paths for path in embedded_paths(arg)]
        # What the user has uncovered needs an exception only to be changed.
        changed = {path.text for path, _, _ in effects.written(self._analysis)}
        for arg, folders in named:
            if arg.text not in changed and disk.is_uncovered(arg, folders):
                continue
            for spelling in disk.spellings(arg, folders):
                is_pattern = arg.glob and not disk.exists(spelling)
                if not is_pattern and any(map(disk.is_guarded, disk.paths(Arg(spelling), ()))):
                    yield disk.rules.native(disk.resolve(spelling))

    def _untrusted_code_in(self, call: Call, need: Need) -> str:
        if not call.args:
            # `PATH=. ; git push` changes what the next part runs.
            harmless = all(
                is_harmless_assignment(name, self._disk.context.inherited) for name in call.variables
            )
            return "" if harmless else "the variables that it sets"
        program, name = call.program, code_span(call.args[0].text)
        own_need, only_reads = self._calls[call], as_reading(call, self._disk) is not None
        if need == "network":
            # An install runs the project's own scripts by its nature, and it stays confined.
            is_inert = only_reads or (program in reach.FILE_TOOLS and call.is_standard)
            is_launcher = call.role in ("wrapper", "runner")
            # `uvx ruff` is one request: to fetch that program and run it.
            is_fetched = call.wrapper is not None and self._calls.get(call.wrapper) == "network"
            return "" if own_need or is_inert or is_launcher or is_fetched else name
        if not call.is_standard or self._may_come_from_workspace(call):
            return f"{name}, which may come from the workspace"
        if significant_variables(call):
            return f"the variables that it sets for {name}"
        if call.role == "wrapper" or (call.role == "runner" and program in reach.PLAIN_RUNNERS):
            return ""
        if program in ("git", "gh", "glab", "hub", "gt", "jj") and (own_need or only_reads):
            if found := self._with_git(call, only_reads=only_reads):
                return found
        elif only_reads:
            return "" if own_need or program in reach.PLAIN_FILTERS else name
        elif own_need != "outside" or not (matches(call, reach.OUTSIDE) or program in reach.FILE_TOOLS):
            return name
        if not only_reads and matches(call, reach.RUNS_PROJECT_FILES):
            return f"the project's files that {name} acts on"
        return ""

    def _with_git(self, call: Call, *, only_reads: bool) -> str:
        folders, subcommand = call.folders, "" if only_reads else "any"
        if call.program == "git":
            command = GitCommand(call, self._disk)
            if call.role or not command.is_plain:
                return "the config or the command that git is given"
            folders, subcommand = command.folders, command.verb
        elif [arg.text for arg in call.args[1:3]] not in (["pr", "checkout"], ["pr", "merge"]):
            # Most of gh only asks git for the remote. `gh pr create` may push.
            subcommand = "push" if not only_reads and call.program == "gh" else subcommand
        found = (
            Repository(folder, self._disk).what_else_runs(subcommand, only_reads=only_reads)
            for folder in folders
        )
        return next(filter(None, found), "")

    def _helpers_in_workspace(self) -> Iterator[str]:
        """Programs such as git start others by name, and the PATH may find those in the workspace."""
        disk = self._disk
        for entry in disk.context.search_path:
            folder = disk.resolve(posixpath.join(disk.cwd, disk.canonical(entry)))
            if disk.is_writable(folder):
                names = (name for name in disk.names(folder) if re.fullmatch(reach.HELPERS, name.lower()))
                yield from (f"{code_span(f'{folder}/{name}')} on the PATH" for name in names)

    def _may_come_from_workspace(self, call: Call) -> bool:
        """Whether the PATH leads to a file that the agent can write, as an activated `.venv` does."""
        disk, name = self._disk, call.args[0].text
        for entry in [""] if "/" in name else map(disk.canonical, disk.context.search_path):
            for path in (posixpath.join(folder, entry, name) for folder in call.folders):
                if disk.exists(path):
                    forms = [disk.resolve(posixpath.dirname(path)), disk.resolve(path)]
                    if any(map(disk.is_writable, forms)):
                        return True
                    if entry.startswith("/"):
                        return False
        return False


def _is_shared(path: str) -> bool:
    """Whether another command could see what is written to a path."""
    return path not in places.NULL_DEVICES and not is_within(normalise(path), places.NEW_TEMP_FOLDER)


def _asks_for_help(call: Call) -> bool:
    """Whether a call such as `npm publish --help` only prints its usage, which it can do confined."""
    words = [arg.text for arg in call.args[1:]]
    is_plain = len(words) <= 3 and not call.role and call.program not in REMOTE_RUNNERS
    return is_plain and (words[-1:] == ["--help"] or words[:1] == ["help"])


def _names_secret_variable(calls: list[Call], listed: Iterable[str]) -> bool:
    """Whether it counts on a variable that the sandbox drops. One that it sets itself is not such."""
    kept = {*listed, *(name for call in calls if not call.args for name in call.variables)}
    args = (arg for call in calls for arg in (*call.args, *call.variables.values()))
    texts = (arg.word.raw if arg.word else arg.text for arg in args if "environment" in arg.taints)
    return any(
        map(sounds_secret, {name for text in texts for name in re.findall(r"\$\{?(\w+)", text)} - kept)
    )
