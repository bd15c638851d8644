"""End a detached session, with its processes. Its branch and its checkout stay, unless you discard them."""

import argparse
from pathlib import Path

import anyio

from acp_server.cli import options
from acp_server.cli.dialogs import confirm
from acp_server.cli.session_ids import find_session, refuse_discarded
from acp_server.detached.address import Address
from acp_server.detached.connection import end_session, require_user
from core.checkouts.checkout import Checkout
from core.checkouts.results import is_kept, remove_checkout, save_result
from core.config.home import Home
from core.config.settings import is_in_folder
from core.errors import SaysoError
from core.gate.describe import name_paths
from core.store.sessions import Sessions
from core.store.state import State


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_session(parser)
    parser.add_argument("--discard", action="store_true", help="also remove its checkout and its branch")
    options.add_yes(parser)


def run(state: State, arguments: argparse.Namespace) -> None:
    require_user(home := state.home)
    status = anyio.run(find_session, state, arguments.session)
    if status.open and not Address(state, status.session_id).is_in_use:
        raise SaysoError("That session belongs to an editor or a chat. Close it there, or use `sayso stop`.")
    cwd = header.cwd if (header := Sessions(state).find(status.session_id)) else ""
    if arguments.discard:
        refuse_discarded(status)
        if not (checkout := Checkout.around(home, cwd)):
            raise SaysoError(
                f"That session has no checkout. `sayso undo {status.session_id}` takes a turn back."
            )
        for _, other in state.live.sessions().values():
            if other.session_id != status.session_id and is_in_folder(other.cwd, checkout.path):
                raise SaysoError(
                    f"The session {other.session_id} works in that checkout too. Close it first."
                )
        print(f"This removes {checkout.path} and the branch {checkout.branch}.")
        print("Whatever you have not merged is lost.")
        confirm(arguments.yes)
    was_open = anyio.run(end_session, state, status.session_id)
    print("The session is closed." if was_open else "The session was closed already.")
    if not (checkout := Checkout.around(home, cwd)):  # read again, as its last turn may have moved its branch
        return
    if not arguments.discard:
        _say_where_the_work_is(home, checkout)
    elif remove_checkout(home, checkout, with_branch=True):
        print(f"Removed its checkout, and the branch {checkout.branch}, which was at {checkout.commit[:12]}.")
    else:
        print(f"Removed its checkout, but not {checkout.branch}, which is checked out, moved or gone.")


def _say_where_the_work_is(home: Home, checkout: Checkout) -> None:
    # Its last turn may not have got that far, and a background job may have written since.
    only_here = save_result(home, checkout) if Path(checkout.path).exists() else []
    if is_kept(checkout, checkout.commit, f"refs/heads/{checkout.branch}"):
        print(f"Its work is on the branch {checkout.branch}.")
    else:
        print(f"You have moved or deleted {checkout.branch}. Its work was the commit {checkout.commit[:12]}.")
    if only_here:
        print(f"Not on the branch, and only in {checkout.path}: {name_paths(only_here)}.")
