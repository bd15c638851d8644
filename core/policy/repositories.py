"""Reads a git repository: its branch and config, and the hooks and programs that git would run in it."""

import posixpath
import re
from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple
from urllib.parse import unquote

from core.files.work_trees import UNFINISHED, Names, Read, git_folders
from core.policy.git_config import GLOBAL_CONFIGS, LOCAL_CONFIGS, MAX_INCLUDES, settings_in
from core.policy.rules.programs import GIT_FLAGS
from core.policy.shell.calls import Arg, Call
from core.policy.shell.disk import Disk
from core.policy.shell.files import is_within, normalise
from core.policy.shell.options import parse_options
from core.text.display import code_span

_MAX_FOLDERS = 50_000
_MAX_FLAGS = 8
_PROGRAM_KEY = (
    r"fsmonitor|\w*command|cmd|editor|pager|askpass|clean|smudge|process|textconv|external|driver|helper|"
    r"program|\w+pack|gitproxy|templatedir|difffilter"
)
# Those that git may run to reach a remote, or `gh` to look at the work tree.
_REMOTE_PROGRAM_KEY = (
    r"sshcommand|askpass|helper|\w+pack|gitproxy|(?:alternaterefs)?command|clean|process|vcs"
)
# The values of those settings that run nothing of the workspace's.
_USUAL_PROGRAM = (
    r"true|false|store|cache|osxkeychain|manager|git-lfs [\w %-]+|!gh auth git-credential"
    r"|ssh(?: -i [\w~./-]+| -o ?IdentitiesOnly=yes| -F /dev/null)*|"
)
_LOCAL_ADDRESS = re.compile(r"file://|(?![^/]*:)")
_INDEX_HOOKS = ("post-index-change",)
_REF_HOOKS = ("reference-transaction", "pre-auto-gc")
# The hooks that a subcommand may run. One that is not here may run any.
_HOOKS = {
    **dict.fromkeys(("add", "stage", "rm", "mv", "apply", "update-index"), _INDEX_HOOKS),
    **dict.fromkeys(("fetch", "branch", "tag", "remote", "config", "ls-remote"), _REF_HOOKS),
    **dict.fromkeys(("reset", "stash"), (*_INDEX_HOOKS, *_REF_HOOKS)),
    **dict.fromkeys(("checkout", "switch", "restore"), (*_INDEX_HOOKS, *_REF_HOOKS, "post-checkout")),
    "push": (*_REF_HOOKS, "pre-push"),
}


class _Setting(NamedTuple):
    file: str
    # The file is the repository's, and not the person's.
    is_local: bool
    # It is in a file that is included only for repositories in another folder.
    is_for_others: bool
    section: str
    key: str
    value: str


class GitCommand:
    """A call of git, split at its verb, with the folders that it may work in after `-C`."""

    def __init__(self, call: Call, disk: Disk) -> None:
        self.leading = parse_options(call.args[1:], GIT_FLAGS, leading=True)
        verb, *self.args = self.leading.operands or [Arg("")]
        self.verb, self.folders, self._disk = verb.text, call.folders, disk
        flags = [flag for flag, _ in self.leading.flags]
        # It is given no config and no git folder.
        self.is_plain = len(flags) <= _MAX_FLAGS and {*flags} <= {"-C", "-P", "--no-pager"}
        for folder in self.leading.values("-C")[:_MAX_FLAGS]:
            self.folders = tuple(disk.spellings(folder, self.folders))

    @property
    def folder(self) -> str:
        """The likeliest folder, resolved."""
        return self._disk.resolve(self.folders[0])

    @cached_property
    def repository(self) -> "Repository":
        return Repository(self.folder, self._disk)


class Repository:
    """The repository that git would find from a folder, read without running git."""

    def __init__(self, folder: str, disk: Disk) -> None:
        self._disk = disk
        self._folder = disk.resolve(folder)
        self.top = disk.repository(self._folder)
        self._git_folders = git_folders(f"{self.top}/.git", disk.read, disk.locate) if self.top else []
        self._includes_left = MAX_INCLUDES

    def what_else_runs(self, subcommand: str, *, only_reads: bool) -> str:
        """What the agent may have written that would run with this git subcommand. Empty if nothing."""
        if found := self._planted_config(_PROGRAM_KEY, subcommand):
            return found
        if hook := next(self._hooks(_INDEX_HOOKS if only_reads else _HOOKS.get(subcommand)), None):
            return f"the git hook {code_span(hook)}"
        return self._nested() if subcommand else ""

    def what_leaves_with_it(self, *, looks_at_files: bool) -> str:
        """Likewise for a fetch, a push or `gh` that Sayso runs for a confined command, with no hooks."""
        writable = (*self._disk.workspace, *self._disk.writable)
        for address in filter(_LOCAL_ADDRESS.match, self._addresses()):
            path = self._disk.locate(unquote(re.sub(r"^file://[^/]*", "", address)), self.top or self._folder)
            if any(is_within(path, each) or is_within(each, path) for each in writable):
                return f"the hooks and config of the remote {code_span(address)}"
        return self._planted_config(_REMOTE_PROGRAM_KEY, "") or (self._nested() if looks_at_files else "")

    def obstacle(self) -> str:
        """Why a confined command cannot write to it, as a clause. Empty if it can."""
        disk, top = self._disk, self.top
        if top is None:
            return ""
        shared = {
            Repository(folder, disk)._git_folders[-1] for folder in disk.workspace if disk.repository(folder)
        }
        is_near = disk.in_workspace(top) or any(is_within(folder, top) for folder in disk.workspace)
        if not is_near or self._git_folders[-1] not in shared or is_within(disk.home, top):
            return "the repository is not the workspace's own"
        if any(disk.is_secret(folder) for folder in self.hooks_folders()[: -len(self._git_folders)][-1:]):
            return "git's hooks are in a folder that the sandbox hides"
        return self.enters_submodules("push") or obstacle_to_private_git(
            top, self._git_folders[0], self._git_folders[-1], disk.names, disk.read
        )

    def enters_submodules(self, verb: str) -> str:
        """A clause that says so, if git is set to enter submodules always or for `fetch` or `push`."""
        is_set = self.is_on("submodule.recurse", f"{verb}.recursesubmodules")
        return (
            "git is set to enter submodules"
            if is_set and self._disk.exists(f"{self.top}/.gitmodules")
            else ""
        )

    def is_on(self, *names: str) -> bool:
        return any(self.setting(name).lower() not in ("", "false", "no", "off", "0") for name in names)

    def _addresses(self) -> Iterator[str]:
        """What git may take for a remote's address, or for the start of one."""
        named = {".", *(each.section.removeprefix("remote.") for each in self._settings if each.key == "url")}
        for _, is_local, _, section, key, value in self._settings:
            if key.endswith("insteadof"):
                yield section.removeprefix("url.")
            is_unnamed = is_local and key in ("remote", "pushremote", "pushdefault") and value not in named
            if is_unnamed or (key in ("url", "pushurl") and section.startswith("remote.")):
                yield value

    def _planted_config(self, program_keys: str, subcommand: str) -> str:
        disk = self._disk
        folder = self._folder
        while disk.in_workspace(folder) and folder not in disk.workspace:
            if _is_repository(disk.names(folder)) and not self._is_linked_worktree(folder):
                return f"the config of the nested repository {code_span(folder)}"
            folder = posixpath.dirname(folder)
        if {"HEAD", "objects", "refs"} <= {*disk.names(folder)}:
            return f"the config of the bare repository {code_span(folder)}"
        for file, is_local, _, section, key, value in self._settings:
            if disk.in_workspace(file) and not any(is_within(file, each) for each in self._git_folders):
                return f"the git config in {code_span(file)}"
            is_program = re.fullmatch(program_keys, key) or (section, key) == ("alias", subcommand)
            if is_program and self._may_be_planted(value, is_local=is_local):
                return f"the program in git's setting {code_span(f'{section}.{key}')}"
        return ""

    def _is_linked_worktree(self, folder: str) -> bool:
        """Whether a folder is a checkout of the workspace's own repository, and so has that one's config."""
        theirs, ours = (Repository(each, self._disk)._git_folders for each in (folder, self._disk.cwd))
        return len(theirs) == 2 and theirs[1:] == ours[-1:] and is_within(theirs[0], f"{theirs[1]}/worktrees")

    def branch(self) -> str:
        """The branch that is checked out. Empty if there is none."""
        head = self._disk.read(f"{self._git_folders[0]}/HEAD") if self._git_folders else ""
        return head.strip().partition("ref: refs/heads/")[2]

    def setting(self, name: str) -> str:
        """The last value of a setting, such as `branch.main.remote`. Empty if it has none."""
        named = (each for each in reversed(self._settings) if f"{each.section}.{each.key}" == name)
        return next((each.value for each in named if not each.is_for_others), "")

    def secret_config(self) -> str:
        """A file of git's settings here that is a secret. Empty if there is none."""
        return next(filter(self._disk.is_secret, (each.file for each in self._settings)), "")

    def hooks_folders(self) -> list[str]:
        """The resolved folders that git may take hooks from."""
        chosen = [each.value for each in self._settings if each.key == "hookspath"]
        folders = [self._disk.locate(value, self.top or self._folder) for value in chosen]
        return folders + [f"{folder}/hooks" for folder in self._git_folders]

    def _hooks(self, wanted: tuple[str, ...] | None) -> Iterator[str]:
        for folder in self.hooks_folders():
            hooks = (name for name in self._disk.names(folder) if "." not in name)
            yield from (name for name in hooks if wanted is None or name in wanted)

    def _nested(self) -> str:
        """git runs itself in each repository that is added to this one, with that repository's config."""
        left = _MAX_FOLDERS
        for root in self._disk.workspace:
            for folder, folders, files in self._disk.walk(root):
                if (
                    folder not in self._disk.workspace
                    and _is_repository([*folders, *files])
                    and not self._is_linked_worktree(folder)
                ):
                    return f"the config of the nested repository {code_span(folder)}"
                if ".git" in folders:
                    folders.remove(".git")
                if (left := left - 1) < 0:
                    return "a nested repository, as the workspace is too large to search for one"
        return ""

    @cached_property
    def _settings(self) -> list[_Setting]:
        """The settings in the order in which git reads them."""
        files = [(self._disk.home + name[1:], False) for name in GLOBAL_CONFIGS]
        files += [(f"{f}/{name}", True) for f in self._git_folders for name in LOCAL_CONFIGS]
        return [each for file, is_local in files for each in self._read(file, is_local, is_for_others=False)]

    def _read(self, file: str, is_local: bool, *, is_for_others: bool) -> Iterator[_Setting]:
        folder, file = posixpath.dirname(file), self._disk.resolve(file)
        for section, key, value in settings_in(self._disk.read(file)):
            yield _Setting(file, is_local, is_for_others, section, key, value)
            if section.startswith("include") and self._includes_left:
                self._includes_left -= 1
                is_skipped = is_for_others or self._is_for_other_folder(section)
                yield from self._read(self._disk.locate(value, folder), is_local, is_for_others=is_skipped)

    def _is_for_other_folder(self, section: str) -> bool:
        """Whether a section such as `[includeIf "gitdir:~/work/"]` plainly does not apply here."""
        if not (found := re.fullmatch(r"includeif\.gitdir:(~?/[^*?\[]*)/(?:\*\*)?", section)):
            return False
        # Git also goes by the path that it was started in, which may have links in it.
        started = normalise(self._disk.cwd)
        spelt = re.sub("^~", lambda _: self._disk.home, found[1])
        folders = map(self._disk.rules.fold, (spelt, self._disk.resolve(spelt)))
        here = [self._disk.rules.fold(each) for each in (started, self._folder, *self._git_folders)]
        return not any(is_within(path, folder) for folder in folders for path in here)

    def _may_be_planted(self, command: str, *, is_local: bool) -> bool:
        if re.fullmatch(_USUAL_PROGRAM, command):
            return False
        if is_local:
            return True
        words = command.lstrip("!").replace("\\ ", "_").split()
        # The program itself is looked up on the PATH, unless it has a slash.
        paths = (word for index, word in enumerate(words) if "/" in word or (index and "." in word))
        return any(self._disk.in_workspace(self._disk.locate(path, self._folder)) for path in paths)


def obstacle_to_private_git(top: str, folder: str, common: str, list_folder: Names, read: Read) -> str:
    """Why a checkout cannot get a private git folder, as a clause. The policy and the sandbox share this."""
    config = read(f"{common}/config") + read(f"{folder}/config.worktree")
    if UNFINISHED.intersection(list_folder(folder)):
        return "a merge, a rebase or the like was begun outside the sandbox"
    if "filter=lfs" in read(f"{top}/.gitattributes") or list_folder(f"{common}/lfs/objects"):
        return "the repository uses Git LFS"
    if re.search(
        r"(?im)^\s*(?:sparsecheckout *= *true|refstorage *= *reftable|partialclone|promisor)", config
    ):
        return "the checkout is sparse or partial, or keeps its refs in a reftable"
    return "" if folder != common or folder == f"{top}/.git" else "the repository's own folder is elsewhere"


def _is_repository(held: list[str]) -> bool:
    return ".git" in map(str.lower, held) or ("HEAD" in held and ("refs" in held or "commondir" in held))
