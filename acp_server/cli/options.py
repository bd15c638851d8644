"""The arguments that several subcommands take."""

import argparse
import time
from contextlib import suppress
from datetime import datetime
from typing import get_args

from core.config.durations import parse_unclamped
from core.config.settings import Surface
from core.errors import SaysoError


def add_session(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("session", metavar="SESSION", help="its id, the start of that, or its branch")


def add_prompt(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("id", metavar="ID", help="from `sayso inbox`; its first four characters may do")


def add_yes(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--yes", "-y", action="store_true", help="do not ask first")


def add_agent(parser: argparse.ArgumentParser, about: str) -> None:
    """Add `--agent`, and take what follows `--` as `agent_command`."""
    parser.add_argument("--agent", metavar="NAME", help=about)
    parser.set_defaults(agent_command=[])


def add_surface(parser: argparse.ArgumentParser) -> None:
    about = "anything but `interactive` means that nobody is present, so nothing waits"
    parser.add_argument("--surface", choices=get_args(Surface), default="interactive", help=about)


def not_blank(text: str) -> str:
    """The type of an argument that would be taken as absent if a shell variable left it empty."""
    if not text.strip():
        raise argparse.ArgumentTypeError("it is empty. Give a value, or leave the option out.")
    return text


def moment(text: str) -> float:
    """The type of a moment in the past: a date, or how long ago it was. Gives seconds since the epoch."""
    with suppress(ValueError, OverflowError):
        return datetime.fromisoformat(text).timestamp()
    with suppress(ValueError, SaysoError):
        return time.time() - parse_unclamped(text)
    raise argparse.ArgumentTypeError(
        f"give a duration such as 2h or a date such as 2026-01-31, not {text!r}."
    )
