"""Keeps a running command from changing a file that, since it began, has turned out to be in no checkpoint.

On Linux, this module runs as a program that enters the command's mount namespace and mounts the file
read-only there. Where that cannot be done, the command has to be stopped.
"""

import os
import subprocess
import sys
from collections.abc import Collection
from contextlib import ExitStack, suppress
from pathlib import Path

import psutil

from core.sandbox.paths import existing, is_within

# The project's own `core` must not stand in for Sayso's.
_PROGRAM = (sys.executable, "-E", "-P", "-m", __name__)
_SECONDS = 20
_NS_GET_USERNS = 0xB701


def protect(processes: Collection[psutil.Process], paths: Collection[str]) -> bool:
    """Make `paths` read-only to a command's processes, and return whether that worked. It blocks.

    A file that one of them has open for writing is left out. It is the command's own, such as its log.
    """
    wanted, folders = set(existing(paths)), []
    for process in processes:
        with suppress(psutil.Error):
            wanted -= {file.path for file in process.open_files() if getattr(file, "mode", "w") != "r"}
            folders.append(process.cwd())
    if not wanted:
        return True
    # A mount on a folder does not reach a process that is in it already.
    if sys.platform != "linux" or any(is_within(folder, wanted) for folder in folders):
        return False
    with ExitStack() as held:
        namespaces = {}
        for process in processes:
            with suppress(OSError):
                opened = held.enter_context(Path(f"/proc/{process.pid}/ns/mnt").open("rb"))
                namespaces[os.fstat(opened.fileno()).st_ino] = opened
        try:
            for namespace in namespaces.values():
                argv = [*_PROGRAM, *wanted]
                subprocess.run(argv, stdin=namespace, capture_output=True, timeout=_SECONDS, check=True)
        except (OSError, subprocess.SubprocessError):
            return False
    return True


if sys.platform == "linux" and __name__ == "__main__":
    import fcntl

    from core.sandbox.mounts import libc
    from core.sandbox.view import mount_read_only

    # Its input is the mount namespace. The right to mount comes from the user namespace that owns that.
    libc("setns", fcntl.ioctl(sys.stdin, _NS_GET_USERNS), 0)
    libc("setns", sys.stdin.fileno(), 0)
    for path in sys.argv[1:]:
        with suppress(FileNotFoundError):
            mount_read_only(path, path)
