"""Takes one turn from its start to its end, finds out what it left behind, and tells the subscribers."""

import logging
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from typing import TYPE_CHECKING

import anyio

from core.away.awake import CANNOT_STAY_AWAKE, stay_awake
from core.errors import SaysoError
from core.gate.describe import name_paths, presentable
from core.processes.supervisor import environment_without
from core.session.events import Changed, Event, Relayed, Said, StepOpened, TurnBegan, TurnEnded
from core.session.limits import Limits
from core.session.log import new_message_id
from core.session.options import mode_named
from core.session.remote import origin
from core.session.session import Session
from core.session.slash import split_command
from core.session.summary import title_for
from core.session.turn import LIMITS, Ending, Turn
from core.store.journal import SAVE_SECONDS

if TYPE_CHECKING:
    from core.checkpoints.history import Changes, History

log = logging.getLogger(__name__)

_BUG = "Sayso hit a bug in this turn ({!r}). See logs/sayso.log."
_CLOSING_SECONDS = 30
# The shortest pause between two looks at the workspace, and the share of the time that they may take.
_WATCH_SECONDS, _WATCH_SHARE = 1.0, 0.05
_ABOUT_AUTO = " In `auto` mode, work in a sandbox goes on without asking."


async def run_turn(session: Session, turn: Turn) -> None:
    """Run a turn that has left the queue. Whatever goes wrong in it becomes its failure."""
    session.turn = turn
    turn.advance("begin")
    session.log.subscribe(follow_words := partial(_follow_words, turn))
    try:
        with turn.scope:
            _begin(session, turn)
            session.limits = Limits(session, turn)
            with session.limits.keeping_time(), _staying_awake(session):
                await session.gate.check_mode()
                turn.ending = await _carry_out(session, turn)
    except SaysoError as error:
        turn.fail(error)
    except Exception as error:  # it must not take the queue down
        log.exception("a turn failed")
        turn.fail(SaysoError(_BUG.format(error)))
    finally:
        session.log.unsubscribe(follow_words)
        turn.finish()
        try:
            with anyio.CancelScope(shield=True):
                await _end(session, turn)
        finally:
            session.turn = None
            turn.advance("close")
            session.log.emit(Changed("status"))


async def _carry_out(session: Session, turn: Turn) -> Ending:
    name, rest = split_command(turn.message.text)
    if not (name and (command := session.commands.get(name))):
        return await session.work(turn.message)
    if command.hint and not rest:
        session.log.note(f"Usage: {command.usage(name)}")
        return "failed"
    return await command.run(rest)


@contextmanager
def _staying_awake(session: Session) -> Iterator[None]:
    """Keep the machine awake during the block, if that is wanted. A failure is told once."""
    settings = session.gate.settings

    async def hold() -> None:
        await stay_awake(session.runtime.supervisor, environment_without(settings.secret_variables))
        session.log.warn_once(CANNOT_STAY_AWAKE)

    is_wanted = settings.agent.keep_awake or session.clients.is_detached
    task = session.background.start(hold) if is_wanted else None
    try:
        yield
    finally:
        if task:
            task.cancel()


def _begin(session: Session, turn: Turn) -> None:
    message, header = turn.message, session.journal.header
    session.gate.breaker.begin_turn()
    session.checkpointing.begin_turn()
    session.driver.begin_turn()
    session.summary.begin(turn)
    session.journal.set_summary(session.summary)
    session.log.emit(TurnBegan(new_message_id(), "" if message.content else message.text, message.content))
    if message.route:
        session.log.note(f"*Sent through {origin(message.route)}.* Send `/stop` to stop this turn.")
    _show_config_notices(session)
    # Another window, or the config, may have changed the options.
    session.enter_mode(mode_named(header.options.get("mode")) or "default")
    session.log.emit(Changed("options"))
    if (title := title_for(message.text, header.title)) != header.title:
        header.title = title
        session.log.emit(Changed("title"))


async def _end(session: Session, turn: Turn) -> None:
    """Leave no card spinning, and have the turn saved and everyone told, wherever they are."""
    session.driver.end_turn()
    session.steps.close_all()
    review: Callable[[Turn], Awaitable[None]] = partial(_review, session)
    for finish in (review, *session.after_turn):
        try:
            await finish(turn)
        except Exception as error:  # the others still run, and the end of the turn is still told
            log.exception("closing a turn failed")
            turn.fail(turn.error or SaysoError(_BUG.format(error)))
    if session.checkpointing.jobs:
        session.background.start(partial(_watch_jobs, session))
    _show_config_notices(session)
    session.summary.end(turn)
    session.journal.set_summary(session.summary)
    session.log.emit(TurnEnded(turn.ending, "" if turn.failure == turn.told_failure else turn.failure))
    with session.log.urgent():  # a failure to save must be told now
        await session.journal.try_to_save(SAVE_SECONDS)


async def _review(session: Session, turn: Turn) -> None:
    """Close the turn's checkpoint, and fill in what it changed."""
    gate, checkpointing = session.gate, session.checkpointing
    with anyio.move_on_after(_CLOSING_SECONDS):  # or else the next scan settles its steps
        changes = await checkpointing.end_turn()
        turn.changed = {file.path: file.kind for file in changes.files} if changes else {}
        turn.caution = await _warn_of_planted(session, "This turn")
        if changes and changes.has_any:
            turn.changes = await _in_brief(checkpointing.checkpoints.history, changes)
    if turn.stop_cause in LIMITS:
        turn.told_failure = turn.failure
        session.log.note(f"**Stopped:** {turn.failure}")
    if gate.tripped:
        advice = "" if gate.context.mode == "auto" else _ABOUT_AUTO
        turn.cut_short = (
            f"{gate.breaker.refusals} prompts in a row were refused or "
            "went unanswered (`approvals.denial_breaker_threshold`). Send a message to go on."
        )
        session.log.note(f"**Stopped:** {turn.cut_short}{advice}")


async def _watch_jobs(session: Session) -> None:
    """Until the next turn, warn of what a background job plants."""
    checkpointing, has_jobs = session.checkpointing, True
    turns, pause = checkpointing.turns_begun, _WATCH_SECONDS
    while has_jobs:
        await anyio.sleep(pause)
        if checkpointing.turns_begun != turns:
            return
        has_jobs, began = bool(checkpointing.jobs), anyio.current_time()
        if caution := await _warn_of_planted(session, "A background job, or somebody else,"):
            # A note from between turns is saved only with the next one, which may never come.
            session.summary.last_words = f"{session.summary.last_words}\n\n{caution}".lstrip()
            session.save_summary()
        pause = max(_WATCH_SECONDS, (anyio.current_time() - began) / _WATCH_SHARE)


async def _in_brief(history: "History", changes: "Changes") -> str:
    from core.checkpoints.wording import brief, tally

    with suppress(SaysoError):
        return await anyio.to_thread.run_sync(brief, history, changes, presentable, abandon_on_cancel=True)
    return tally(changes)


async def _warn_of_planted(session: Session, author: str) -> str:
    """Returns the warning, if there is one."""
    try:
        planted = await session.safeguards.planted_files(session.gate.context.folders)
    except SaysoError as error:
        session.log.warn(f"Sayso could not check what was left for other programs to run: {error}.")
        return ""
    if not planted:
        return ""
    caution = f"{author} changed {name_paths(planted)}. Other programs may run that, outside the sandbox."
    with session.log.urgent():
        session.log.warn(f"{caution} Check it first.")
    return caution


def _follow_words(turn: Turn, event: Event) -> None:
    match event.meaning if isinstance(event, Relayed) else event:
        case Said(text):
            turn.last_words.add(text)
        case StepOpened() if turn.state != "checking":
            turn.forget_words()


def _show_config_notices(session: Session) -> None:
    session.runtime.config.current()
    for notice in session.runtime.config.take_notices():
        session.warn(notice)
