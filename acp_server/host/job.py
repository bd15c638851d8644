"""What a job adds to a detached session: its origin's settings, checks before its task, and commits."""

import os
from collections.abc import Iterable
from pathlib import Path

import anyio
from msgspec.structs import replace

from acp_server.detached.methods import Task
from core.checkouts.checkout import Checkout
from core.checkouts.results import save_result
from core.config.file import ConfigFile
from core.config.settings import Settings
from core.errors import SaysoError
from core.gate.describe import name_paths
from core.policy.actions import Command
from core.policy.verdicts import Grant
from core.session.events import Alert, Changed, Event, Note, Relayed, Said, StepOpened, Thought, TurnEnded
from core.session.log import WARNING_LEAD
from core.session.options import ALLOWED, CHECK, check_named, with_allowed
from core.session.session import Session
from core.session.slash import is_command
from core.session.turn import Turn, UserInput
from core.store.database import Database
from core.store.grants import Grants

# How long the start of a job waits to hear from the model. One that is only slow is no reason to refuse.
_FIRST_WORDS_SECONDS = 5


class OriginsConfig(ConfigFile):
    """The config as a job in a checkout sees it."""

    def __init__(self, path: Path, checkout: Checkout) -> None:
        super().__init__(path)
        self._checkout = checkout

    def current(self) -> Settings:
        checkout = self._checkout

        def from_origin(paths: Iterable[str]) -> tuple[str, ...]:
            """A relative path that leaves the repository still means the same place."""
            places = {each: Path(os.path.normpath(Path(checkout.folder, each))) for each in paths}
            return tuple(
                each if to.is_relative_to(checkout.repository) else str(to) for each, to in places.items()
            )

        settings = super().current().for_folder(checkout.folder)
        writable, readable = map(from_origin, (settings.sandbox.writable, settings.sandbox.readable))
        return replace(
            settings, projects={}, sandbox=replace(settings.sandbox, writable=writable, readable=readable)
        )

    def grant_folder(self, folder: str) -> str:
        return super().current().grant_folder(folder)


class OriginsGrants(Grants):
    """Reads and stores a job's grants as those of the folder where it was started."""

    def __init__(self, database: Database, config: OriginsConfig, origin: str) -> None:
        super().__init__(database)
        self._config = config
        self._origin = origin

    def in_folder(self, cwd: str) -> list[Grant]:
        return super().in_folder(self._origin)

    async def add(self, grants: Iterable[Grant], now: float, decision_id: str, folder: str = "") -> None:
        await super().add(grants, now, decision_id, self._config.grant_folder(self._origin))


async def begin_job(session: Session, task: Task) -> list[str]:
    """Give the session its task, and return all that it has warned of since it opened.

    Raises SaysoError if its mode would be lowered, its check could never run, or it fails at once.
    """
    notes = (each.text for each in session.transcript.held if isinstance(each, Note))
    earlier = [text.removeprefix(WARNING_LEAD) for text in notes if text.startswith(WARNING_LEAD)]
    warnings: list[str] = []
    has_begun = anyio.Event()

    def follow(event: Event) -> None:
        match event.meaning if isinstance(event, Relayed) else event:
            case Alert(title):
                warnings.append(title)
            case StepOpened() if session.turn and session.turn.state == "checking":
                pass  # it is yet to be seen whether somebody must allow the check
            case Said() | Thought() | StepOpened() | TurnEnded():
                has_begun.set()
            case Changed("status") if gate.is_waiting:
                has_begun.set()

    gate, checkout = session.gate, Checkout.around(session.runtime.state.home, session.gate.cwd)
    if task.route and (gate.runs_everything_unasked or not checkout):
        cause = "its approvals are off" if checkout else "it is not in a git repository"
        raise SaysoError(f"No job can be started in that folder from here, because {cause}.")
    if not (session.journal.header.agent or gate.settings.model.name or is_command(task.text)):
        raise SaysoError("No model is set up, so the job was not started. Run `sayso setup`.")
    if checkout:
        checkout.users_git()  # or the work would have nowhere to go
    session.log.subscribe(follow)
    try:
        if task.allow:
            await session.pick(ALLOWED, with_allowed(session.journal.header.options, task.allow))
        await gate.check_mode()
        if gate.mode == "auto":
            await session.checkpointing.save_lightly()
        if gate.mode != gate.context.mode:
            raise SaysoError(" ".join(["The job was not started.", *warnings, "Or pick another `--mode`."]))
        if checkout and not session.task:
            place = name_paths([gate.cwd])
            session.log.note(f"This job works in {place}, on the branch `{checkout.branch}`.")
            session.tell_agent(_about(checkout))
        if task.until:
            await _set_check(session, task.until)
        has_begun = anyio.Event()
        turn = session.submit(UserInput(task.text, task.route))
        with anyio.move_on_after(_FIRST_WORDS_SECONDS):
            await has_begun.wait()
    finally:
        session.log.unsubscribe(follow)
    if turn.error:
        raise SaysoError(turn.failure)
    if turn.state == "checking" and gate.is_waiting:
        warnings.append("The job is waiting for you to allow its check. Answer with `sayso inbox`.")
    warnings += [f"The job is paused. {pause}" for pause in turn.pauses[-1:]]
    await session.journal.try_to_save()
    return earlier + warnings


async def _set_check(session: Session, text: str) -> None:
    """The turn asks for any consent that the check needs. Raises SaysoError if none could be given."""
    if command := check_named(text):
        decision = await session.gate.decide_without_blocking(Command(command))
        if decision.verdict not in ("allow", "ask-approval"):
            raise SaysoError(f"The job was not started, because its check is blocked. {decision.reason}")
    await session.pick(CHECK, command)


async def keep_results(session: Session, checkout: Checkout, turn: Turn) -> None:
    """Bring the turn's work to the job's branch, and tell the person of any that is not there."""
    home = session.runtime.state.home
    if saved := Checkout.around(home, checkout.cwd):  # an undo from another process moves the branch too
        checkout.branch, checkout.commit, checkout.pending = saved.branch, saved.commit, saved.pending
    branch, place, cautions = checkout.branch, name_paths([checkout.path]), []
    try:
        if only_here := await anyio.to_thread.run_sync(save_result, home, checkout):
            cautions.append(f"Not on the branch, and only in {place}: {name_paths(only_here)}.")
    except SaysoError as error:
        problem = f"The work is only in {place}, and not on its branch. {error}"
        if turn.ending == "finished":  # whoever reads that would merge the branch
            turn.ending, turn.failure = "failed", problem
        else:
            cautions.append(problem)
    if checkout.branch != branch:
        cautions.append(
            f"You have moved, deleted or checked out `{branch}`, so the work is now on `{checkout.branch}`."
        )
    for caution in cautions:
        session.log.note(caution)
    turn.caution = "\n\n".join(filter(None, (turn.caution, *cautions)))


def _about(checkout: Checkout) -> str:
    """What the agent should know of its checkout."""
    news = (
        f"You work in a fresh checkout, on the branch {checkout.branch}. Whatever you leave uncommitted is "
        "committed after your turn."
    )
    if checkout.missing:
        news += (
            f" These folders were not copied, so rebuild those that you need: {name_paths(checkout.missing)}."
        )
    return news
