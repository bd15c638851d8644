"""Keeps a session's private git folders in step with the real ones, before and after each command."""

import os
import tempfile
from collections import Counter
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from typing import Protocol

import anyio
from anyio.to_thread import run_sync
from msgspec.structs import replace

from core.errors import SaysoError
from core.files.reading import names_of, read_small_file
from core.git import Checkout, Git
from core.policy.actions import Action
from core.policy.repositories import obstacle_to_private_git
from core.policy.rules.places import is_auto_run
from core.policy.verdicts import Decision
from core.processes.spec import CommandSpec
from core.sandbox.command import ConfinedCommand
from core.sandbox.git_folders import own_checkouts
from core.sandbox.layout import Layout, Mount
from core.sandbox.paths import is_within
from core.sandbox.private_git.abandoned import rescue
from core.sandbox.private_git.folder import PrivateGit
from core.sandbox.private_git.importing import DropsHistoryError, Import
from core.sandbox.private_git.transaction import LockedError
from core.text.display import code_span

_IDENTITY = ("HOME", "XDG_CONFIG_HOME", "GIT_CONFIG_GLOBAL", "GIT_COMMITTER_NAME", "GIT_COMMITTER_EMAIL")
_MOST_LISTED = 20
_IN_PROGRESS = (
    "Only the sandbox knows of the merge, rebase or the like that is in progress. Finish or abort it here: "
    "the user's git cannot."
)
_RESCUED = (
    "Sayso was killed before what git had done in the sandbox reached this repository. The files are as that "
    "command left them. Its commits and stashes are in {}, which `git fetch` can read outside the sandbox."
)
_CONFIG_RESTORED = "A confined command cannot change git's config, so what this one set has been taken back."

# Wraps a program in the sandbox, as that is now, with these mounts besides.
Confine = Callable[[CommandSpec, Sequence[Mount]], Awaitable[CommandSpec]]


class Consent(Protocol):
    """What git needs of the session's gate."""

    def decide(self, action: Action) -> Decision: ...

    async def agrees(self, title: str, detail: str, reason: str, *, needs_person: bool = False) -> bool:
        """Ask about something that has come up while a command ran. See `SessionGate.confirm`."""

    def warn(self, text: str) -> None: ...


class Repositories:
    """The repositories of one session's workspace."""

    def __init__(self, program: str, folder: Path, kept: Path) -> None:
        """The private folders go in `folder`, and commits that cannot be imported in `kept`."""
        self.git = Git([program], {name: os.environ[name] for name in _IDENTITY if name in os.environ})
        self.folder = folder
        folder.mkdir(exist_ok=True)
        self._kept = kept
        self._private: dict[str, PrivateGit] = {}
        self._running: list[Layout] = []
        self._lock = anyio.Lock(fast_acquire=True)
        # The git folders whose remotes are the person's: those from before the first command, or with a yes.
        self.trusted: set[str] = set()
        self._has_served = False
        self.own_commits: set[str] = set()
        # The files that make a program run something, each with how often commands or commits changed it.
        self.auto_run: Counter[str] = Counter()

    def private(self, checkout: Checkout) -> PrivateGit | None:
        return self._private.get(checkout.common)

    @asynccontextmanager
    async def serving(self, use: "GitUse", workspace: Sequence[str], layout: Layout) -> AsyncIterator[None]:
        """Bring the private folders up to date for a command, and import its work when it ends."""
        # Or each `git status` would write the index, which would then have to be compared.
        use.command.spec = replace(use.command.spec, env={**use.command.spec.env, "GIT_OPTIONAL_LOCKS": "0"})
        self._running.append(layout)
        hooks = None
        try:
            async with self._lock:
                await self._import_all(use, may_ask=True)
                for common in await run_sync(self._prepare, use, workspace, layout):
                    for folder in await run_sync(list, rescue(common, self._kept)):
                        use.fail(_RESCUED.format(code_span(str(folder), 500)))
            hooks = self._hook_files()
            yield
            await self.sync(use, may_ask=True)
            for obstacle in use.obstacles if use.command.exit_code else ():
                use.note(f"This may be why it failed: {obstacle}. If so, ask to run it unconfined.")
        except BaseException:
            with anyio.CancelScope(shield=True):
                await self.sync(use, may_ask=False)
            raise
        finally:
            self._running.remove(layout)
            self.auto_run.update(path for path, _ in (() if hooks is None else self._hook_files() - hooks))
            if use.command.exit_code is None:
                with suppress(OSError):
                    for private in self._private.values():
                        private.remove_locks()

    async def sync(self, use: "GitUse", *, may_ask: bool = True, refresh: bool = False) -> bool:
        """Import what commands have done so far. Returns whether all of it has reached the real folders."""
        async with self._lock:
            is_whole = await self._import_all(use, may_ask=may_ask)
            for private in self._private.values() if refresh else ():
                await run_sync(private.refresh, private.checkouts, private.hidden)
            return is_whole

    def _hook_files(self) -> set[tuple[str, str]]:
        return {each for private in self._private.values() for each in private.hook_files()}

    def _prepare(self, use: "GitUse", workspace: Sequence[str], layout: Layout) -> set[str]:
        """Returns the repositories that have got their first private folder."""
        known, found = {*self._private}, own_checkouts(workspace)
        self.trusted.update(each.common for each in found if not self._has_served)
        self._has_served = True
        # A command that began before a repository was made can still write to the real folder.
        use.checkouts = [each for each in found if not any(_can_write(r, each.common) for r in self._running)]
        hidden = {*layout.hidden, *layout.excepted}
        for common in dict.fromkeys(each.common for each in use.checkouts):
            checkouts = [each for each in use.checkouts if each.common == common]
            obstacles = {
                each: obstacle_to_private_git(*each, names_of, read_small_file) for each in checkouts
            }
            use.obstacles += (f"git cannot write here, since {each}" for each in obstacles.values() if each)
            if usable := [each for each in checkouts if not obstacles[each]]:
                if common not in known:
                    self._private[common] = PrivateGit(
                        common, self.folder / str(len(self._private)), self.git
                    )
                private = self._private[common]
                try:
                    private.refresh(usable, hidden)
                    use.mounts += private.mounts()
                except (SaysoError, OSError) as error:
                    use.obstacles.append(f"git cannot write here, since {error}")
            elif Path(common, "lfs").is_dir() and not Path(common, "lfs").is_symlink():
                # Git LFS writes a copy of each file that it compares, even for `git status`.
                (scratch := self.folder / "lfs").mkdir(exist_ok=True)
                use.mounts.append(Mount(str(scratch), f"{common}/lfs", is_writable=True))
        return self._private.keys() - known

    async def _import_all(self, use: "GitUse", *, may_ask: bool) -> bool:
        changed = [private for private in self._private.values() if private.has_changed()]
        return all([await self._import(private, use, may_ask=may_ask) for private in changed])

    async def _import(self, private: PrivateGit, use: "GitUse", *, may_ask: bool) -> bool:
        attempt: Import | None = None
        with tempfile.TemporaryDirectory(dir=self.folder, ignore_cleanup_errors=True) as scratch:
            try:
                if await run_sync(private.restore_config):
                    use.note(_CONFIG_RESTORED)
                inside = await use.confine(CommandSpec(tuple(self.git.argv), "/"), [*private.mounts()])
                attempt = await run_sync(Import, private, Git(inside.argv), Path(scratch))
                may_drop = use.command.confinement.dropping
                try:
                    await run_sync(attempt.run, self.own_commits, may_drop)
                except DropsHistoryError as error:
                    if not (may_ask and await use.agrees_to_drop(error)):
                        raise
                    await run_sync(attempt.run, self.own_commits, {*may_drop, *error.dropped})
            except (SaysoError, OSError) as error:
                use.fail(await run_sync(self._set_aside, private, attempt, error))
                return False
        top, hooks = private.checkouts[0].top, [private.hooks, *dict(private.hook_files())]
        committed = {f"{top}/{name}": is_auto_run(name) for name in attempt.committed}
        self.auto_run.update(
            path for path, is_named in committed.items() if is_named or is_within(path, hooks)
        )
        if attempt.left_behind:
            use.note(f"{code_span(min(attempt.left_behind))} stays in the sandbox, unlike branches and tags.")
        if private.is_in_progress():
            use.note(_IN_PROGRESS)
        return True

    def _set_aside(self, private: PrivateGit, attempt: Import | None, error: Exception) -> str:
        """Keep the work of an import that failed, and say what has become of it."""
        told = f"What git did in the sandbox did not reach the repository, because {str(error).rstrip('.')}."
        with suppress(OSError):
            if attempt and (bundle := attempt.save_bundle(self._kept)):
                tips = ", ".join(f"{code_span(name)} at {tip[:12]}" for name, tip in attempt.tips.items())
                file = code_span(str(bundle), 500)
                told += f" The new commits ({tips}) are still in the sandbox, and in {file}."
        if isinstance(error, LockedError):
            return f"{told} Sayso tries again with the next command."
        with suppress(SaysoError, OSError):
            private.discard(with_objects=attempt is None)
            private.refresh(private.checkouts, private.hidden)
        return (
            f"{told} The refs, HEAD and the index are as they were, and the files as the command left them."
        )


class GitUse:
    """What one command has of the repositories, and what it is told of them."""

    def __init__(self, command: ConfinedCommand, confine: Confine, consent: Consent) -> None:
        self.command = command
        self.confine = confine
        self.consent = consent
        self.checkouts: Sequence[Checkout] = ()
        self.mounts: list[Mount] = []
        # What git or `gh` could not do for it, as clauses.
        self.obstacles: list[str] = []

    def note(self, sentence: str) -> None:
        if sentence not in self.command.notes:
            self.command.notes.append(sentence)

    def fail(self, sentences: str) -> None:
        """Tell both the model and the person."""
        if sentences not in self.command.notes:
            self.consent.warn(sentences)
        self.note(sentences)

    async def agrees_to_drop(self, error: DropsHistoryError) -> bool:
        lines = [f"{commit[:12]} {subject}" for commit, subject in error.dropped.items()]
        if len(lines) > _MOST_LISTED:
            lines[_MOST_LISTED:] = [f"and {len(lines) - _MOST_LISTED:,} more"]
        reason = f"{code_span(self.command.text)} drops them, and this session did not make them."
        return await self.consent.agrees("Drop commits or stashes", "\n".join(lines), reason)


def _can_write(layout: Layout, path: str) -> bool:
    return is_within(path, layout.writable) and not is_within(path, layout.read_only)
