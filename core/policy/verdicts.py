"""What the policy is given, and what it gives back."""

import os
from collections.abc import Callable, Iterable, Sequence
from typing import Literal

from msgspec import Struct

from core.config.settings import SessionMode, Settings, Surface
from core.files.reading import read_small_file
from core.policy.confinement import Confinement
from core.policy.platforms import LINUX, PathRules

Risk = Literal["read-only", "unrecognised", "dangerous"]
Verdict = Literal["allow", "ask-approval", "hardline-deny", "user-deny", "plan-deny", "unattended-deny"]


class Grant(Struct, frozen=True, order=True):
    """Standing consent, for a session or for good. Both fields are stored in `state.db`."""

    # What the policy matches on. It never holds a secret.
    key: str
    # Its scope, short enough for a button: "git commit", "this exact command".
    label: str
    # The project that it is limited to. Empty means everywhere.
    folder: str = ""


def _without_git(folder: str) -> list[str]:
    raise FileNotFoundError("git")


class PolicyContext(Struct, frozen=True, kw_only=True):
    """Everything besides the action that a decision depends on."""

    settings: Settings
    cwd: str
    user_home: str
    # Sayso's own folders, which no agent may change.
    protected: tuple[str, ...]
    # Follows the symlinks in an absolute path. The policy sees the disk only through these functions.
    resolve: Callable[[str], str]
    # The names in a folder, for seeing what a glob matches. It may raise OSError.
    list_folder: Callable[[str], list[str]] = os.listdir
    # For git's config, and for finding nested repositories, when a rule would let git out of the sandbox.
    read_file: Callable[[str], str] = read_small_file
    walk: Callable[[str], Iterable[tuple[str, list[str], list[str]]]] = os.walk
    # For finding the secrets that a search would show. The paths that git tracks are relative to the folder.
    is_link: Callable[[str], bool] = os.path.islink
    tracked_files: Callable[[str], list[str]] = _without_git
    # The files in which a work tree's HEAD differs from these revisions, `--cached` or `--modified`.
    differing_files: Callable[[str, Sequence[str]], Iterable[str]] = lambda _top, _revisions: ()
    # Whether a file has a hard link outside the workspace.
    is_linked_outside: Callable[[str], bool] = lambda _: False
    # Whether a ref in a repository has a commit that no other ref has, nor any of these revisions.
    has_lone_commits: Callable[[str, str, Sequence[str]], bool] = lambda _top, _ref, _revisions: True
    # How the platform spells paths. The paths in this context, and in an action, are spelt that way.
    path_rules: PathRules = LINUX
    # The folders of the PATH that commands get.
    search_path: tuple[str, ...] = ()
    # What the PATH and other variables make readable among the home folder's hidden entries.
    toolchains: tuple[str, ...] = ()
    # The links among those entries, each with where it leads.
    home_links: Callable[[], Iterable[tuple[str, str]]] = tuple
    # The names of the variables that commands inherit. Setting one of these changes what programs see.
    inherited: frozenset[str] = frozenset()
    # Whether one of those variables holds a credential, whatever its name suggests.
    inherits_secret: Callable[[str], bool] = lambda _: False
    # Folders besides the cwd that belong to the workspace.
    additional_dirs: tuple[str, ...] = ()
    grants: frozenset[Grant] = frozenset()
    mode: SessionMode = "default"
    surface: Surface = "interactive"
    yolo: bool = False
    # The session's own temporary folder, resolved.
    temporary: str = ""
    # Whether a command can run in the sandbox, and a checkpoint can be saved. `auto` always has both.
    can_confine: bool = False
    can_undo: bool = False
    # The resolved paths in the workspace that no checkpoint holds.
    unsaved: tuple[str, ...] = ()
    # Confined commands reach the network through Sayso's proxy, host by host.
    has_proxy: bool = False
    # Whether a port of loopback is served on this machine, and not by a job in the sandbox.
    is_outside_service: Callable[[int], bool] = lambda _: False
    # The session has made commits or stashes, so what a command drops may be its own.
    has_own_commits: bool = False
    # The hosts and ports that got no yes earlier in this turn.
    refused_destinations: frozenset[str] = frozenset()


class Part(Struct, frozen=True):
    """One thing that an action would do, and what the rules make of it."""

    text: str
    risk: Risk
    rule: str
    reason: str
    granted: bool = False


class Decision(Struct, frozen=True, kw_only=True):
    """What `decide` returns: the verdict on an action, and why."""

    verdict: Verdict
    risk: Risk
    # The rule or setting that decided, as the record names it.
    rule: str
    # The same for a person, as a sentence.
    reason: str
    parts: tuple[Part, ...] = ()
    # What "allow for this session" or "always" would add. Empty if only "once" may be offered.
    grants: tuple[Grant, ...] = ()
    # A reviewer may turn this verdict into an allow.
    reviewable: bool = False
    # How a command runs if a rule or a person allows it. None is unconfined.
    confinement: Confinement | None = None
    # How it runs if the reviewer clears it. It is None only under a `smart_policy`, the user's own rule.
    if_cleared: Confinement | None = None
    # For an edit that is asked about: the session grant for all edits in the workspace, if that covers it.
    all_edits: Grant | None = None
    # The hosts and ports that the person is asked about.
    unlisted: tuple[str, ...] = ()

    @property
    def names_secret(self) -> bool:
        """Whether the action may show a secret, be it allowed or not."""
        return any(part.rule.startswith("secret") for part in self.parts)
