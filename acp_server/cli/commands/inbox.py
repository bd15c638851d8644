"""List the prompts that wait for you, in every Sayso process.

Answer them with `sayso approve`, `deny` and `answer`, or right here with --watch.
"""

import argparse

from acp_server.cli.inbox import listing
from acp_server.cli.output import has_terminal
from core.gate.inbox import Inbox
from core.store.state import State


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="one JSON object a line")
    parser.add_argument(
        "--watch", "-w", action="store_true", help="stay, and show prompts as they come and go"
    )


async def run(state: State, arguments: argparse.Namespace) -> None:
    inbox, as_json = Inbox(state), arguments.json
    render = listing.as_json if as_json else listing.as_text
    if not arguments.watch:
        prompts = await inbox.pending()
        for prompt in prompts:
            print(render(prompt))
        if not (prompts or as_json):
            print("Nothing is waiting for you.")
        return
    with inbox.watching():
        if has_terminal() and not as_json:
            from acp_server.cli.inbox.watch import InboxWatcher

            await InboxWatcher(inbox).run()
            return
        async for event in inbox.events():
            for prompt, outcome in event.ended:
                print(render(prompt, outcome), flush=True)
            for prompt in event.arrived:
                print(render(prompt), flush=True)
