"""Show what every open session is doing, and what needs you."""

import argparse
import textwrap
import time
from collections import Counter

import msgspec

from acp_server.cli.output import print_json, print_table
from core.away.sessions import RETRY, LiveSessions
from core.checkouts.checkout import Checkout
from core.config.home import Home
from core.session.overview import closed_sessions
from core.store.live import LiveSession
from core.store.state import State
from core.text.display import one_line

_RECENT_SECONDS = 24 * 3600
_UNFINISHED = ("interrupted", "failed", "stalled")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print one JSON object for each session")
    parser.add_argument(
        "--all", action="store_true", help="also list the closed sessions, with how each ended"
    )


async def run(state: State, arguments: argparse.Namespace) -> None:
    recently = time.time() - _RECENT_SECONDS
    sessions = await LiveSessions(state).all()
    closed = await closed_sessions(state, since=0 if arguments.all else recently)
    sessions += closed if arguments.all else []
    if arguments.json:
        for session in sessions:
            print_json(msgspec.to_builtins(session))
        return
    if sessions:
        print_table(
            [("SESSION", "STATE", "AGENT", "FOLDER", "TASK"), *(_row(state.home, each) for each in sessions)]
        )
    else:
        print("No session is open.")
    for session in sessions:
        if session.open or session.updated_at > recently:
            _print_needs(session)
    endings = Counter(each.state for each in closed if each.branch or each.state in _UNFINISHED)
    if endings and not arguments.all:
        counts = ", ".join(f"{count} {ending}" for ending, count in endings.items())
        print(f"\nClosed in the last day: {counts}. `sayso status --all` lists them.")


def _row(home: Home, session: LiveSession) -> tuple[str, ...]:
    checkout = Checkout.around(home, session.cwd)
    place = f"{checkout.folder} ({checkout.branch})" if checkout else session.cwd
    marks = [*([] if session.open else ["closed"]), *([f"check {session.check}"] if session.check else [])]
    return (
        session.session_id,
        ", ".join([session.state, *marks]),
        session.agent,
        "" if session.state == "discarded" else place,
        one_line(session.task, 60),
    )


def _print_needs(session: LiveSession) -> None:
    name = session.session_id
    go_on = f"sayso send {name}" if session.open else f"sayso run --resume {name}"
    if session.pause:
        print(f"\n{name} is paused: {session.pause}")
    elif session.state == "waiting":
        print(f"\n{name} is waiting for your answer: sayso inbox")
    elif session.state == "interrupted":
        print(f"\n{name} was interrupted. Its work is still in {session.cwd}\nTo go on: {go_on} 'Go on'")
    elif session.state == "failed":
        print(f"\n{name} failed: {one_line(session.last_words, 300)}")
    if session.expired:
        print(f"\nExpired and not done. To be asked again: {go_on} {RETRY}")
        print(*(f"  {one_line(title)}" for title in session.expired), sep="\n")
    for text in session.returned:
        print(f"\nThis message to {name} got no turn:\n{textwrap.indent(text, '  ')}")
