"""A session's changes as another process sees them, whether the session is open or closed."""

from functools import partial

import anyio

from core.checkouts.checkout import Checkout
from core.checkouts.results import save_result
from core.checkpoints import wording
from core.checkpoints.history import History
from core.checkpoints.plans import Plan
from core.checkpoints.recording import Workspace
from core.config.home import Home
from core.config.settings import Settings, is_in_folder
from core.config.sizes import parse_size
from core.errors import SaysoError
from core.gate.describe import presentable
from core.session.events import Note
from core.session.log import new_message_id
from core.session.summary import Summary
from core.store.journal import Journal
from core.store.sessions import Header, Sessions
from core.store.state import State


def history_of(state: State, settings: Settings, header: Header) -> History:
    max_size = parse_size(settings.checkpoints.max_size)
    return History(
        header.public_id, Workspace.of([header.cwd, *header.additional_dirs], state.home, max_size)
    )


def check_idle(state: State, header: Header) -> None:
    """Raises SaysoError if any session is taking a turn in this one's workspace."""
    for _, other in state.live.sessions().values():
        folders = (header.cwd, *header.additional_dirs)
        if other.is_in_turn and any(
            is_in_folder(other.cwd, f) or is_in_folder(f, other.cwd) for f in folders
        ):
            raise SaysoError(
                f"The session {other.session_id} is taking a turn in that folder, so nothing was changed. "
                "Let it finish, or stop it."
            )


async def restore(
    state: State, header: Header, history: History, agreed: Plan, where: str
) -> tuple[Plan, dict[str, str]]:
    """Carry out a plan that was confirmed `where`, unless it no longer holds, and tell the session's agent.

    Returns what was done, and the errors by path. Raises SaysoError.
    """
    check_idle(state, header)
    journal = Journal(Sessions(state), header, lambda _: None)
    journal.read()
    async with journal.turn():
        now = await anyio.to_thread.run_sync(partial(history.plan, agreed.direction, force=agreed.force))
        if not now or now.digest != agreed.digest:
            raise SaysoError(
                "The files have changed since they were listed, so nothing was changed. Try again."
            )
        done, errors = await anyio.to_thread.run_sync(history.apply, now)
        if done.does_something:
            summary = journal.summary(Summary) or Summary()
            summary.check, summary.changed, summary.changes = None, (), ""  # the files are others now
            summary.news.append(presentable(wording.news_for_agent(history, done)))
            journal.set_summary(summary)
            text = f"*`/{done.direction}` was carried out {where}.*"
            journal.add("events", Note(text, new_message_id(), is_between_turns=True))
            await journal.save()
            errors |= await anyio.to_thread.run_sync(_update_branch, state.home, header.cwd)
    return done, errors


def about_branch(home: Home, header: Header) -> str:
    """Where a job's undo or redo went, which is not to the user's own files. Empty for other sessions."""
    checkout = Checkout.around(home, header.cwd)
    return f" The result is on the branch {presentable(checkout.branch)}." if checkout else ""


def _update_branch(home: Home, cwd: str) -> dict[str, str]:
    """Have a job's branch follow its checkout, as it does after a turn. Returns any error, by path."""
    if checkout := Checkout.around(home, cwd):
        try:
            save_result(home, checkout)
        except SaysoError as error:
            return {checkout.path: f"its branch was not updated. {error}".rstrip(".")}
    return {}
