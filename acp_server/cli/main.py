"""Finds the subcommand and runs it. Only the chosen one is imported, so that start-up stays short."""

from acp_server.cli import import_path

import_path.guard()

import argparse
import atexit
import gc
import importlib
import io
import os
import sys
from pathlib import Path
from typing import NoReturn

from core import __version__
from core.errors import SaysoError
from core.imports import import_packages_first

INTERRUPTED = 130


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        # argparse would exit with 2, which `approvals test` and `chat -q` use for a verdict.
        self.exit(1, f"{self.prog}: {message}\nTry `{self.prog} --help`.\n")


def main_acp() -> int:
    """Run `sayso-acp`. It is `sayso`, except that it serves ACP when it is given no subcommand."""
    words = sys.argv[1:]
    if words and (not words[0].startswith("-") or words[0] in ("-h", "--help", "--version")):
        return main(words)
    return main(["acp", *words])


def main(words: list[str] | None = None) -> int:
    import_packages_first()
    # Imports make many objects and no garbage. These two lines save a tenth to a third of a command's time.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)  # or Python would search them all for cycles once more as it exits
    # Python has None for a stream that was closed, as by `<&-`.
    sys.stdin, sys.stdout = sys.stdin or Path(os.devnull).open(), sys.stdout or Path(os.devnull).open("w")  # noqa: SIM115
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # under an ASCII locale
    try:
        try:
            return _run(sys.argv[1:] if words is None else words)
        finally:
            sys.stdout.flush()
    except SaysoError as error:
        problem = str(error)
    except UnicodeEncodeError as error:
        problem = f"{error.object!a} is not valid UTF-8. Type it again, or rename it if it is a folder."
    except KeyboardInterrupt:
        return INTERRUPTED
    except OSError as error:
        # If it was stdout that failed, Python would complain again when it flushes at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        if isinstance(error, BrokenPipeError):  # the reader had enough, as `| head` does
            return 1
        problem = str(error)
    print(f"sayso: {problem}", file=sys.stderr)
    return 1


def _run(words: list[str]) -> int:
    split = words.index("--") if "--" in words else len(words)
    parser = _build_parser(words[0] if words else "")
    arguments, rest = parser.parse_args(words[:split]), words[split + 1 :]
    if "agent_command" in arguments:
        arguments.agent_command = rest
    elif "words" in arguments:
        arguments.words += rest
    elif rest:
        parser.error(f"unrecognized arguments: {' '.join(rest)}")
    if "run" not in arguments:
        parser.print_help()
        return 0
    import inspect

    import anyio

    from core.config.home import Home
    from core.store.state import State

    with State(Home.find()) as state:
        if inspect.iscoroutinefunction(arguments.run):
            return anyio.run(arguments.run, state, arguments) or 0
        return arguments.run(state, arguments) or 0


def _build_parser(chosen: str) -> argparse.ArgumentParser:
    parser = _Parser(prog="sayso", description="Runs a coding agent that does nothing without your say-so.")
    parser.add_argument("--version", action="version", version=f"sayso {__version__}")
    subparsers = parser.add_subparsers(metavar="COMMAND")
    files = {file.stem: file for file in Path(__file__).with_name("commands").glob("[a-z]*.py")}
    if chosen in files:
        command = importlib.import_module(f"acp_server.cli.commands.{chosen}")
        subparser = subparsers.add_parser(chosen, description=command.__doc__)
        subparser.set_defaults(run=command.run)
        if hasattr(command, "add_arguments"):
            command.add_arguments(subparser)
        return parser
    for name, file in sorted(files.items()):  # read, because importing them all would take a second
        subparsers.add_parser(name, help=file.read_text("utf-8").partition("\n")[0].strip('"'))
    return parser
