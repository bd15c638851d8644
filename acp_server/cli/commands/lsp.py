"""Serve the inbox as a language server, on stdin and stdout.

Pending prompts appear as popups in any LSP editor. It also checks and completes Sayso's config.yaml.
"""

import argparse
import signal

from acp_server.lsp.server import serve
from core.logs import log_to_file
from core.store.state import State


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--stdio", action="store_true", help="does nothing; some editors always pass it")


async def run(state: State, arguments: argparse.Namespace) -> int:
    # Python's own handling of Ctrl-C would wait for the thread that is blocked on stdin.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    log_to_file(state.home)
    return await serve(state.home)
