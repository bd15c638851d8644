"""Gathers what the policy needs to know. The live gate and the dry run both start here."""

import os
import stat
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from types import ModuleType
from typing import Any, NoReturn

import anyio
from msgspec.structs import replace

from core import platform
from core.config.settings import Settings
from core.git import Git, GitError
from core.policy.actions import Action, size_of
from core.policy.credentials import is_secret_variable
from core.policy.decide import decide
from core.policy.platforms import LINUX, MACOS, WINDOWS
from core.policy.toolchains import find_toolchains, home_links
from core.policy.verdicts import Decision, Grant, PolicyContext
from core.store.state import State
from core.tasks import off_loop_if_large

_GIT_SECONDS = 1
_SEARCHED_FOLDERS = 5000


def policy_context(
    state: State,
    settings: Settings,
    cwd: str,
    additional_dirs: Sequence[str] = (),
    session_grants: Iterable[Grant] = (),
) -> PolicyContext:
    """The context in `default` mode, with a person and no sandbox. Raises StoreError."""
    # The config file is often a link into a dotfiles repository.
    own_paths = (*state.home, state.home.config_file, state.home.plugins_dir)
    return PolicyContext(
        settings=settings,
        cwd=cwd,
        user_home=str(Path.home()),
        protected=tuple(dict.fromkeys(os.path.realpath(path) for path in own_paths)),
        resolve=os.path.realpath,
        tracked_files=partial(tracked_files, (cwd, *additional_dirs)),
        differing_files=lambda *what: _git().differing_files((cwd, *additional_dirs), *what),
        has_lone_commits=lambda *what: _git().has_lone_commits((cwd, *additional_dirs), *what),
        is_linked_outside=partial(_is_linked_outside, (cwd, *additional_dirs)),
        is_outside_service=partial(_is_outside_service, state),
        path_rules=WINDOWS if platform.IS_WINDOWS else MACOS if platform.IS_MACOS else LINUX,
        search_path=tuple(os.get_exec_path()),
        toolchains=find_toolchains((cwd, *additional_dirs)),
        home_links=home_links,
        inherited=frozenset(os.environ),
        inherits_secret=_inherits_secret,
        additional_dirs=tuple(additional_dirs),
        grants=frozenset([*session_grants, *state.grants.in_folder(cwd)]),
    )


def _inherits_secret(name: str) -> bool:
    return name.isidentifier() and name in os.environ and is_secret_variable(name, os.environ[name])


def _is_linked_outside(workspace: Sequence[str], path: str) -> bool:
    """A link that a short search does not find in the workspace counts as outside it."""
    try:
        status = Path(path).stat()
    except (OSError, ValueError):
        return False
    if status.st_nlink == 1 or not stat.S_ISREG(status.st_mode):
        return False
    waiting, links, searched = list(map(os.path.realpath, workspace)), set[str](), 0
    while waiting and len(links) < status.st_nlink and (searched := searched + 1) < _SEARCHED_FOLDERS:
        with suppress(OSError), os.scandir(waiting.pop()) as entries:
            for entry in entries:
                if entry.is_dir(follow_symlinks=False):
                    waiting.append(entry.path)
                elif entry.inode() == status.st_ino:
                    links.add(entry.path)
    return len(links) < status.st_nlink


def _is_outside_service(state: State, port: int) -> bool:
    """Whether a program other than Sayso listens on a port of this machine."""
    import psutil

    listening = (each.laddr for each in psutil.net_connections("tcp") if each.status == psutil.CONN_LISTEN)
    return any(each and each.port == port for each in listening) and not state.presence.is_served(port)


def _git() -> ModuleType:
    """Few decisions need it, so it does not load when Sayso starts."""
    from core.sandbox import git_folders

    return git_folders


def tracked_files(workspace: Sequence[str], folder: str) -> list[str]:
    """The files below a folder that git tracks. Raises OSError if git cannot say."""
    try:
        git = Git.in_folder(folder, workspace)._replace(seconds=_GIT_SECONDS)
        return git.fields("ls-files", "--recurse-submodules")
    except GitError as error:
        raise OSError(str(error)) from error


class _ScanNeededError(Exception):
    """The policy wants to list a whole tree, which can take a second."""


def without_scans(context: PolicyContext, instead: Callable[[str], list[Any]]) -> PolicyContext:
    """The context, with `instead` for the functions that list a whole tree."""
    return replace(context, walk=instead, tracked_files=instead)


async def decide_off_loop(action: Action, context: PolicyContext) -> Decision:
    """Decide at once if that is quick, and otherwise in a thread, so that no deadline has to wait."""

    def give_up(_: str) -> NoReturn:
        raise _ScanNeededError

    quickly = partial(decide, action, without_scans(context, give_up))
    with suppress(_ScanNeededError):
        return await off_loop_if_large(size_of(action), quickly)
    return await anyio.to_thread.run_sync(decide, action, context, abandon_on_cancel=True)
