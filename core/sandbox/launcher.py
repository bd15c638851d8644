"""Builds the command line of `launcher.pl`, and the seccomp filter that stands in for its Landlock rule.

Either keeps a command from the host's Unix sockets, which a read-only mount does not do.
"""

import platform
import struct
from collections.abc import Mapping, Sequence
from functools import cache
from pathlib import Path

from core.errors import SaysoError
from core.processes.programs import find_program

_SCRIPT = str(Path(__file__).resolve().with_suffix(".pl"))
# Perl then reads no locale's files, and so does not complain of one that is missing.
LAUNCHERS_VARIABLES = {"PERL_SKIP_LOCALE_INIT": "1"}
# A command could replace a program that lives in the home folder.
SYSTEM_PATH = "/usr/bin:/bin:/run/current-system/sw/bin"

_NEWER_CALLS = {"landlock_create_ruleset": 444, "landlock_add_rule": 445, "landlock_restrict_self": 446}
_IO_URING_SETUP = 425
_OLDER_CALLS = ("socket", "socketpair", "setns", "unshare", "mount", "prctl", "capset", "prlimit", "setsid")
# By machine: its number for seccomp, and the numbers of those calls.
_MACHINES = {
    "x86_64": (0xC000003E, (41, 53, 308, 272, 165, 157, 126, 302, 112)),
    "aarch64": (0xC00000B7, (198, 199, 268, 97, 40, 167, 91, 261, 157)),
}
_find_once = cache(find_program)


def system_program(name: str) -> str:
    """Raises SaysoError."""
    if not (found := _find_once(name, path=SYSTEM_PATH)):
        raise SaysoError(f"`{name}` is not installed")
    return found


def launched(options: Mapping[str, object], argv: Sequence[str]) -> list[str]:
    """The command line that runs `argv` through the launcher. Raises SaysoError if there is no Perl."""
    _, numbers = _MACHINES.get(platform.machine(), (0, ()))
    calls = _NEWER_CALLS | dict(zip(_OLDER_CALLS, numbers, strict=False))
    options = {**options, "calls": ",".join(f"{name}:{number}" for name, number in calls.items())}
    words = (f"{name}={value}" for name, value in options.items())
    # With `-t` it reads neither PERL5OPT nor PERL5LIB, and so loads nothing that a command wrote.
    return [system_program("perl"), "-tX", _SCRIPT, *words, "--", *argv]


def check_machine() -> None:
    """Raise SaysoError unless the numbers of this machine's system calls are known."""
    if platform.machine() not in _MACHINES:
        raise SaysoError(f"on {platform.machine()} it needs Linux 7.1 and Perl")


def seccomp_filter() -> bytes:
    """It refuses to make any Unix socket but a pair that stays connected. Raises SaysoError."""
    check_machine()
    machine, (socket_call, pair_call, *_) = _MACHINES[platform.machine()]
    load, mask, if_equal, if_at_least, finish = 0x20, 0x54, 0x15, 0x35, 0x06
    allow, refuse = 0x7FFF0000, 0x00050001
    # Each is an operation, how many to skip if it holds and if not, and its operand.
    program = [
        (load, 0, 0, 4),
        (if_equal, 0, 12, machine),
        (load, 0, 0, 0),
        (if_at_least, 10, 0, 0x40000000),  # the x32 calls
        (if_equal, 9, 0, _IO_URING_SETUP),  # which can make sockets too
        (if_equal, 0, 2, socket_call),
        (load, 0, 0, 16),
        (if_equal, 6, 5, 1),  # AF_UNIX
        (if_equal, 0, 4, pair_call),  # a pair for datagrams can send to any address
        (load, 0, 0, 24),
        (mask, 0, 0, 0xF),
        (if_equal, 1, 0, 1),  # SOCK_STREAM
        (if_equal, 0, 1, 5),  # SOCK_SEQPACKET
        (finish, 0, 0, allow),
        (finish, 0, 0, refuse),
    ]
    return b"".join(struct.pack("HBBI", *each) for each in program)
