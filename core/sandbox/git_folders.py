"""Finds a repository's folders and checkouts, and makes the index that keeps hidden files out of sight."""

import os
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

from core.files.reading import names_of, read_small_file
from core.files.work_trees import git_folders, work_tree_of
from core.git import SUBMODULE_MODE, Checkout, Git, GitError
from core.policy.credentials import has_git_credentials
from core.policy.git_config import LOCAL_CONFIGS
from core.policy.secrets import has_secret_name
from core.processes.programs import find_program
from core.sandbox.paths import existing, exists, is_within


def git_paths(entry: str) -> list[str]:
    """A `.git` and, if it is the file of a worktree or a submodule, the folders that it points to."""
    return existing([entry, *git_folders(entry)])


def worktree_folders(entry: str) -> list[str]:
    """Like `git_paths`, but only those that point back. A command may have written the pointer."""
    match git_paths(entry):
        case [_, own, shared] if is_within(own, [shared]):
            back = Path(own, read_small_file(f"{own}/gitdir").strip())
            return [entry, shared] if os.path.realpath(back) == entry else [entry]
        case _:
            return [entry]


def configs_with_credentials(entries: Iterable[str]) -> list[str]:
    """The config files of these `.git` entries that hold credentials."""
    folders = {each for entry in entries for each in git_folders(entry)}
    files = (f"{folder}/{name}" for folder in folders for name in LOCAL_CONFIGS)
    return [file for file in files if has_git_credentials(read_small_file(file))]


def checkouts_of(common: str) -> list[Checkout]:
    """All the work trees of a repository. A bare one has only linked ones."""
    found = [Checkout(common.removesuffix("/.git"), common, common)] if common.endswith("/.git") else []
    for folder in (Path(common, "worktrees", name) for name in sorted(names_of(f"{common}/worktrees"))):
        if entry := read_small_file(f"{folder}/gitdir").strip():
            found.append(Checkout(os.path.realpath((folder / entry).parent), str(folder), common))
    return found


def own_checkouts(workspace: Sequence[str]) -> list[Checkout]:
    """The checkouts that hold the workspace's folders, and the linked worktrees of those that are in it."""
    roots, home = existing(workspace), os.path.realpath(Path.home())
    found: list[Checkout] = []
    for root in roots:
        top = work_tree_of(root)
        if top is None or is_within(home, [str(top)]):
            continue
        common = worktree_folders(str(top / ".git"))[-1]
        # With one of these, git would read and write another folder than the one that was checked.
        parts = (common + name for name in ("", "/objects", "/refs", "/logs", "/worktrees"))
        leads_away = os.path.lexists(f"{common}/commondir") or any(map(os.path.islink, parts))
        if Path(common).is_dir() and not leads_away:
            found += (
                each for each in checkouts_of(common) if each.top == str(top) or is_within(each.top, roots)
            )
    return [each for each in dict.fromkeys(found) if Path(each.top).is_dir()]


def differing_files(workspace: Sequence[str], top: str, revisions: Sequence[str]) -> Iterator[str]:
    """The files in which HEAD differs from each revision that exists, or from `--cached` or `--modified`.

    The `.git` of a submodule that a revision adds is among them.
    """
    if not (program := find_program("git", workspace)):
        return
    checkout = Checkout.of(f"{top}/.git")
    git = Git([program]).at(checkout)
    for revision in revisions:
        with suppress(GitError, OSError):
            if revision == "--modified":
                with git.editing_index(checkout) as (editor, _):
                    yield from editor.fields("ls-files", "-m")
            elif revision == "--cached":
                yield from git.fields(
                    "diff-index", "--name-only", "--cached", "--diff-filter=d", "HEAD", "--"
                )
            else:
                fields = git.fields("diff-tree", "-r", "--end-of-options", "HEAD", revision, "--")
                for about, name in zip(fields[::2], fields[1::2], strict=True):
                    old, new = about[1:].split(" ")[:2]
                    yield f"{name}/.git" if old != new == SUBMODULE_MODE else name


def has_lone_commits(workspace: Sequence[str], top: str, ref: str, revisions: Sequence[str]) -> bool:
    """Whether a ref has a commit that no other ref has, nor any of the revisions. True if git cannot say."""
    others = *revisions, f"--exclude={ref}", "--glob=refs/*"
    with suppress(GitError):
        if not any(name.startswith("-") for name in (ref, *revisions)):
            git = Git.in_folder(top, workspace)
            return bool(git.run("rev-list", "-1", "--ignore-missing", ref, "--not", *others, "--"))
    return True


def names_in(top: str, paths: Collection[str]) -> frozenset[str]:
    """The paths that are in a work tree, as git names them."""
    return frozenset(path.removeprefix(f"{top}/") for path in paths if path.startswith(f"{top}/"))


def among(files: Iterable[str], names: Collection[str]) -> list[str]:
    """The files that have one of these names, or are in a folder that has."""
    inside = tuple(f"{name}/" for name in names)
    return [file for file in files if file in names or file.startswith(inside)] if names else []


def indexes_without(
    hidden: Collection[str], repositories: Sequence[str], workspace: Sequence[str]
) -> Iterator[tuple[str, bytes]]:
    """For each `.git` that tracks a secret, the path of its index and a copy that keeps it out of sight."""
    for entry in repositories:
        names = names_in(top := entry.rpartition("/")[0], hidden)
        if names or is_within(os.path.realpath(workspace[0]), [top]):
            checkout = Checkout.of(entry)
            index = f"{checkout.folder}/index"
            # Git is left to report an index that it cannot read.
            with suppress(OSError, GitError):
                files = map(os.lstat, filter(exists, (index, f"{checkout.folder}/logs/HEAD")))
                version = tuple((each.st_ino, each.st_ctime_ns) for each in files)
                if copy := _cached_index(tuple(workspace), checkout, names, version):
                    yield index, copy


@lru_cache(maxsize=16)
def _cached_index(
    workspace: tuple[str, ...], checkout: Checkout, names: frozenset[str], _version: object
) -> bytes:
    if not (Path(checkout.folder, "index").is_file() and (program := find_program("git", workspace))):
        return b""
    with (git := Git([program])).editing_index(checkout) as (editor, index):
        return index.read_bytes() if hide_in_index(git, checkout, editor, names) else b""


def hide_in_index(git: Git, checkout: Checkout, editor: Git, names: Collection[str]) -> bool:
    """Unstage the secrets in the `editor`'s index and mark the hidden files. Returns whether it has any.

    Git then neither reads a stand-in nor calls it changed, so it does not stage one either.
    """
    files = editor.fields("ls-files")
    named = (file for file in files if has_secret_name(f"/{file}"))
    secrets = [
        *among(files, names),
        *(file for file in named if not os.path.lexists(Path(checkout.top, file))),
    ]
    if not secrets:
        return False
    commit = git.at(checkout).run("rev-list", "-1", "--ignore-missing", "HEAD", "--").split()
    listed = "\0".join(f":(literal){name}" for name in secrets)
    editor.run("reset", "-q", "--pathspec-from-file=-", "--pathspec-file-nul", *commit, given=listed)
    # Each line has a letter and a space before the name. `H` is an ordinary file, with no conflict.
    tracked = (line[2:] for line in editor.fields("ls-files", "-t") if line.startswith("H"))
    if skipped := among(tracked, names):
        editor.run("update-index", "--skip-worktree", "-z", "--stdin", given="\0".join(skipped))
    return True
