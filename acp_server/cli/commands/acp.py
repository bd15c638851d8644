"""Serve ACP on stdin and stdout. This is what an editor starts."""

import argparse
import os
import sys
from typing import get_args

from core.config.settings import Surface


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--yolo", action="store_true", help="ask about nothing; deny rules still hold")
    parser.add_argument(
        "--surface",
        choices=get_args(Surface),
        default="interactive",
        help="anything but `interactive` means that nobody is present, so nothing waits",
    )


def run(arguments: argparse.Namespace) -> int:
    import anyio

    anyio.run(_serve, arguments)
    # Everything is closed. A normal exit would wait for the thread that is blocked on stdin.
    sys.stderr.flush()
    os._exit(0)


async def _serve(arguments: argparse.Namespace) -> None:
    from acp_server.runtime import open_runtime
    from acp_server.serve.server import serve

    async with open_runtime(arguments.surface, yolo=arguments.yolo) as runtime:
        await serve(runtime)
