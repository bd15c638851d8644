"""Finds the session that a person means by the start of its id, or by its job's branch."""

from collections.abc import Iterable

from core.away.sessions import LiveSessions
from core.errors import SaysoError
from core.session.overview import closed_sessions
from core.store.live import LiveSession
from core.store.sessions import Header, Sessions
from core.store.state import State


def full_id(start: str, ids: Iterable[str]) -> str | None:
    """The id that starts so, with or without `sess_`, if there is one. Raises SaysoError for several."""
    found = {each for each in ids if start and each.startswith((start, f"sess_{start}"))}
    if start in found:
        return start
    if len(found) > 1:
        raise SaysoError(
            f"Several sessions have the id {start!r}. Give more of it, from `sayso status --all`."
        )
    return next(iter(found), None)


async def find_session(state: State, start: str) -> LiveSession:
    """The one session, open or closed, whose id starts so or whose branch it is. Raises SaysoError."""
    if found := _one_of([*await LiveSessions(state).all(), *await closed_sessions(state)], start):
        return found
    raise SaysoError(f"No session has the id {start!r}. `sayso status --all` lists them.")


async def find_open_session(state: State, start: str) -> LiveSession:
    """The one open session whose id starts so. Raises SaysoError, which says how a closed one can go on."""
    if found := _one_of(await LiveSessions(state).all(), start):
        return found
    if not (closed := _one_of(await closed_sessions(state), start)):
        raise SaysoError(f"No live session has the id {start!r}. `sayso status` lists them.")
    refuse_discarded(closed)
    raise SaysoError(f"That session is closed. To go on: sayso run --resume {closed.session_id} TEXT")


def header_of(state: State, session: LiveSession) -> Header:
    """What is saved of a session. Raises SaysoError."""
    if header := Sessions(state).find(session.session_id):
        return header
    raise SaysoError("That session has not had a message yet.")


def refuse_discarded(session: LiveSession) -> None:
    if session.state == "discarded":
        raise SaysoError(
            "That job has been discarded, and its checkout is gone. `sayso run` starts a new one."
        )


def _one_of(sessions: list[LiveSession], start: str) -> LiveSession | None:
    on_branch = [each for each in sessions if each.branch in (start, f"sayso/{start}")]
    if len(on_branch) > 1:
        raise SaysoError(f"Several sessions work on {start}. Give the id of one, from `sayso status --all`.")
    session_id = on_branch[0].session_id if on_branch else full_id(start, (s.session_id for s in sessions))
    return next((each for each in sessions if each.session_id == session_id), None)
