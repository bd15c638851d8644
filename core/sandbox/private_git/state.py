"""The part of a repository that a confined command can change: refs, the stash, HEAD and the index."""

import os
import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from core.files.no_follow import read_bytes
from core.git import STASH, Checkout, Git, GitError

_HEAD = r"(?:ref: (?=refs/heads/)|(?=[0-9a-f]{40,64}$))([^\s\0]+)"


class State(NamedTuple):
    """What git says of a repository at one moment."""

    # The object that each ref names. Symbolic refs are left out.
    refs: Mapping[str, str]
    # Each stash's message by its commit, the newest first.
    stashes: Mapping[str, str]
    # For each checkout, the full name of its branch or else its commit.
    heads: Mapping[Checkout, str]
    # For each checkout, its entries as `ls-files --stage` prints them.
    indexes: Mapping[Checkout, frozenset[str]]
    # Each symbolic ref with its target, if that exists.
    symbolic: frozenset[tuple[str, str]] = frozenset()

    @classmethod
    def read(cls, git: Git, folders: Mapping[Checkout, Path]) -> "State":
        """`folders` says where Sayso finds the HEAD of each checkout. Raises SaysoError."""
        first = git.at(next(iter(folders)))
        # Asking for the type makes git look for the object.
        listed = first.run("for-each-ref", "--format=%(refname) %(objectname) %(objecttype) %(symref)")
        rows = [line.split(" ") for line in _lines(listed)]
        refs = {name: tip for name, tip, _, target in rows if not target}
        stashes = first.run("log", "-g", "--format=%H %gs", STASH, "--") if STASH in refs else ""
        return cls(
            refs,
            dict(line.partition(" ")[::2] for line in _lines(stashes)),
            {checkout: head_in(folder) for checkout, folder in folders.items()},
            {each: entries_of(git.at(each)) for each in folders},
            frozenset((name, target) for name, _, _, target in rows if target),
        )

    def commit(self, checkout: Checkout) -> str:
        """The commit that is checked out. Empty on a branch that has none yet."""
        head = self.heads[checkout]
        return self.refs.get(head, "") if head.startswith("refs/") else head


class Commit(NamedTuple):
    """What tells whether one commit is another, rewritten."""

    id: str
    parents: str
    tree: str
    subject: str
    # Its author, its date and the paths that it changes.
    origin: str

    def replaces(self, old: "Commit") -> bool:
        """Whether it is `old`, rebased. An amend that changes the files or the subject drops `old`."""
        is_amended = self.parents == old.parents and self.tree != old.tree
        return (self.subject, self.origin) == (old.subject, old.origin) and not is_amended


def commits_in(git: Git, tips: Iterable[str], without: Iterable[str]) -> list[Commit]:
    """The commits that some tips have, and others do not. An empty tip has none."""
    given = "\n".join([*filter(None, tips), *(f"^{tip}" for tip in without if tip)])
    words = ("diff-tree", "--stdin", "-r", "--root", "--always", "--name-only")
    ids = git.run("rev-list", "--stdin", given=given)
    listed = git.run(*words, "--format=%x00%H%n%P%n%T%n%s%n%ae %at", given=ids) if ids else ""
    return [Commit(*each.strip().split("\n", 4)) for each in listed.split("\0")[1:]]


def head_in(folder: Path) -> str:
    text = os.fsdecode(read_bytes(folder / "HEAD", 4096) or b"").strip()
    if not (found := re.fullmatch(_HEAD, text)):
        raise GitError("HEAD names neither a branch nor a commit")
    return found[1]


def entries_of(git: Git) -> frozenset[str]:
    return frozenset(git.fields("ls-files", "-s"))


def path_of(entry: str) -> str:
    return entry.partition("\t")[2]


def _lines(text: str) -> Sequence[str]:
    return text.split("\n")[:-1]
