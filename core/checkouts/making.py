"""Makes a job's checkout from the HEAD of the user's repository, in which it adds only a branch."""

import os
import re
import shutil
import time
from collections import Counter
from collections.abc import Collection
from pathlib import Path

from core.checkouts.checkout import Checkout, git_in
from core.checkouts.ignored import list_ignored
from core.checkouts.results import remove_checkout
from core.config.home import Home
from core.errors import SaysoError
from core.files.atomic import make_private_dir
from core.files.work_trees import git_folders, is_work_tree, work_tree_of
from core.git import Git, GitError
from core.policy.toolchains import has_private_parts, local_secrets, readable_mark
from core.text.redaction import redacted_start

# What a clone does not bring along from `.git`.
_COPIED = ("config", "hooks", "info", "git-crypt")
# These settings say where a repository is and how it is stored, so the clone has its own.
_OWN_SETTINGS = re.compile(r"core\.(bare|worktree|sparsecheckout.*|splitindex)\n|include|extensions\.")
_NAME_WORDS = 5


def make_checkout(home: Home, folder: str, task: str, readable: Collection[str]) -> Checkout | None:
    """Make a checkout for a task, or return None if `folder` is in no repository. Raises SaysoError.

    Of the ignored secrets, only those at the `readable` paths are copied.
    """
    if not (top := work_tree_of(folder)):
        return None
    if Path(folder).is_relative_to(top / ".git"):  # the job must not control its checkout's `.git`
        raise SaysoError(f"A job cannot start inside `.git`. Start it in {top}.")
    try:
        commit = (user := git_in(top)).text("rev-list", "-1", "--ignore-missing", "HEAD", "--")
    except GitError as error:
        raise _no_checkout(error) from error
    if not commit:
        raise SaysoError("This repository has no commit to start a job from. Make one, or add --here.")
    words = re.findall("[a-z0-9]{1,16}", redacted_start(task, 200).lower())[:_NAME_WORDS]
    name = "-".join([*words, os.urandom(3).hex()])
    path, common = home.checkouts_dir / name / top.name, git_folders(f"{top}/.git")[-1]
    checkout = Checkout(name, str(path), str(top), folder, f"sayso/{name}", commit, common)
    try:
        user.text("update-ref", "-m", "sayso run", f"refs/heads/{checkout.branch}", commit, "")
        make_private_dir(path)
        checkout.submodules = _clone(top, path, checkout.branch)
        ignored = list_ignored(checkout.repository)
        checkout.missing = [name for name in ignored.rebuildable if not (path / name).exists()]
        _copy_ignored(checkout, ignored.files, [os.path.realpath(Path(folder, each)) for each in readable])
        Path(checkout.cwd).mkdir(parents=True, exist_ok=True)
        if not has_private_parts(top):  # a job in a subfolder needs the rest too
            readable_mark(path).touch()
        checkout.made_at = time.time()
        checkout.save(home)
    except BaseException as error:
        remove_checkout(home, checkout, with_branch=True)
        if isinstance(error, OSError | SaysoError):
            raise _no_checkout(error) from error
        raise
    return checkout


def has_uncommitted_changes(checkout: Checkout) -> bool:
    return bool(git_in(checkout.repository).text_or_empty("status", "--porcelain"))


def _no_checkout(cause: Exception) -> SaysoError:
    return SaysoError(f"No checkout could be made. To work in place, add --here. {str(cause).rstrip('.')}.")


def _clone(top: Path, path: Path, revision: str) -> list[str]:
    """Clone a repository, and the submodules that the user has set up in it. Returns their paths."""
    source = git_in(top)
    common = top / source.text("rev-parse", "--git-common-dir")
    source.text("clone", "--quiet", "--mirror", "--shared", "--template=", str(common), str(path / ".git"))
    for name in _COPIED:
        if (common / name).is_dir():
            shutil.copytree(common / name, path / ".git" / name, symlinks=True, dirs_exist_ok=True)
        elif (common / name).exists():
            shutil.copyfile(common / name, path / ".git" / name)
    # The copied config may still name the user's work tree.
    clone = git_in(path).with_variables(GIT_DIR=str(path / ".git"), GIT_WORK_TREE=str(path))
    _complete_config(top, clone)
    clone.text("update-ref", "-d", "refs/stash")
    clone.text("checkout", "--quiet", "--force", "--no-recurse-submodules", revision, "--")
    if not (path / ".gitmodules").exists():
        return []
    submodules = []
    for entry in clone.fields("ls-files", "--stage"):
        mode, commit, _, name = entry.split(maxsplit=3)
        if mode == "160000" and is_work_tree(str(top / name)):
            _clone(top / name, path / name, commit)
            submodules.append(name)
    return submodules


def _complete_config(top: Path, clone: Git) -> None:
    """Add the settings that depend on where the repository is, such as an `includeIf` for an identity."""
    theirs = git_in(top).fields("config", "--list")
    for name in ("core.bare", "core.worktree", "core.sparsecheckout"):
        if any(each.startswith(f"{name}\n") and each != "core.bare\nfalse" for each in theirs):
            clone.text_or_empty("config", "--unset-all", name)
    for entry in Counter(theirs) - Counter(clone.fields("config", "--list")):
        name, has_value, value = entry.partition("\n")
        if not _OWN_SETTINGS.match(entry):
            clone.text("config", "--add", name, value if has_value else "true")
    for name, _, value in (entry.partition("\n") for entry in theirs):
        if re.fullmatch(r"remote\..*\.(push)?url", name) and value.startswith("."):
            url = os.path.normpath(top / value)
            clone.text("config", "--fixed-value", "--replace-all", name, url, value)


def _copy_ignored(checkout: Checkout, names: Collection[str], readable: Collection[str]) -> None:
    is_secret = local_secrets([checkout.repository]).is_secret
    for name in names:
        source, copy = Path(checkout.repository, name), Path(checkout.path, name)
        is_wanted = not is_secret(str(source)) or any(map(source.is_relative_to, readable))
        # HEAD may have a file or a link where the user's work tree now has a folder.
        if is_wanted and not os.path.lexists(copy) and copy.parent.resolve() == copy.parent:
            copy.parent.mkdir(parents=True, exist_ok=True)
            if source.is_symlink() or source.is_file():
                shutil.copy2(source, copy, follow_symlinks=False)
