"""Holds the namespaces that a session's commands share on Linux, and hides secrets in them.

This is a program that bubblewrap starts with the right to mount, and with only Python's standard library.
What it mounts reaches running commands too. That matters when a file is saved by renaming a draft, which
takes the mount off it.

serve CHANNEL STAND_INS [LAYERS TEMPORARY [CAT]]
    Prints its process id. Then it takes lines of JSON, each a call of `guard` or `update` with its arguments,
    and answers each with an error or an empty line. For each `4` or `6` on the socket whose descriptor is
    CHANNEL, it sends back a new TCP socket of its network. With LAYERS, where it keeps what is written to
    replicas, it builds the commands' whole file system (`view.py`). With the path of `cat`, it also keeps
    their process table (`process_table.py`).
run PID PATHS PROGRAM...
    Runs a program in that holder's namespaces, with PATHS uncovered.
"""

import json
import os
import select
import socket
import sys
import time
from contextlib import suppress
from pathlib import Path

assert sys.platform == "linux"  # so that a type check for another platform skips the rest

from core.policy.secrets import PACKAGE_FOLDERS, has_secret_name
from core.sandbox.mounts import (
    BIND,
    IS_FOLDER,
    PRIVATE,
    RECURSIVE,
    SHARED,
    SLAVE,
    inotify_events,
    libc,
    mount_table,
    pinned,
    uncover,
)
from core.sandbox.paths import is_within
from core.sandbox.process_table import ProcessTable
from core.sandbox.view import View, reveal

_NEW_MOUNT_NAMESPACE = 1 << 17
_MOVED_IN, _CREATED, _WATCH_ENDED = 1 << 7, 1 << 8, 1 << 15
# A user's editors and dev servers share a limit on watches with it.
_MOST_WATCHES = 5000


def _send_socket(channel: socket.socket) -> None:
    if not (version := channel.recv(1)):
        sys.exit()
    try:
        with socket.socket(socket.AF_INET6 if version == b"6" else socket.AF_INET) as blank:
            socket.send_fds(channel, [version], [blank.fileno()])
    except OSError as error:
        channel.send(str(error).encode())


class _Holder:
    """Keeps a stand-in mounted on each hidden path, and the view up to date."""

    def __init__(self, stand_ins: str, layers: str = "", temporary: str = "", cat: str = "") -> None:
        libc("mount", None, "/", None, RECURSIVE | SHARED, None)
        # Or a mount on one stand-in would appear on all of its copies.
        libc("mount", None, stand_ins, None, PRIVATE, None)
        self._view = View(layers, temporary) if layers else None
        self._processes = ProcessTable(cat) if cat else None
        self._for_file, self._for_folder = f"{stand_ins}/file", f"{stand_ins}/folder"
        self._stand_ins: dict[str, str] = {}
        self._prefixes: tuple[str, ...] = ()
        self._guarded: list[str] = []
        self._readable: list[str] = []
        # When each path was last found to need its stand-in. A scan that began earlier may have missed it.
        self._found_at: dict[str, float] = {}
        self._events = libc("inotify_init1", os.O_CLOEXEC | os.O_NONBLOCK)
        self._watched: dict[int, str] = {}

    def serve(self, channel: socket.socket) -> None:
        print(os.getpid(), flush=True)
        while True:
            launchers = self._processes.sockets if self._processes else []
            ready = select.select([*launchers, self._events, channel, sys.stdin], [], [])[0]
            if self._events in ready:
                self._cover_new_entries()
            elif self._processes and ready[0] in launchers:
                self._processes.follow(ready[0])
            elif channel in ready:
                _send_socket(channel)
            elif request := sys.stdin.readline():
                try:
                    name, *arguments = json.loads(request)
                    getattr(self, name)(*arguments)
                    print(flush=True)
                except OSError as error:
                    print(f"its mounts could not be made ({error.strerror})", flush=True)
            else:
                return

    def guard(self, folders: list[str], readable: list[str]) -> None:
        """From now on, hide at once each secret that appears in these folders and is not `readable`."""
        for folder in {*folders}.difference(self._guarded):
            self._watch_all_of(folder)
        self._guarded, self._readable = folders, readable

    def update(
        self, stand_ins: dict[str, str], replicas: dict[str, str], prefixes: list[str], scanned_at: float
    ) -> None:
        """Hide what a scan has found and what has been found since it began, and uncover the rest."""
        newer = {path: found_at for path, found_at in self._found_at.items() if found_at > scanned_at}
        stand_ins = {path: self._stand_ins[path] for path in newer} | stand_ins
        self._found_at = dict.fromkeys(stand_ins, scanned_at) | newer
        # A mount follows a file that the user renames. A command can rename only the folders above it.
        names = {path.rpartition("/")[2] for path in (*self._stand_ins, *stand_ins)}
        marker, mounts = "/".join(self._for_file.split("/")[-3:-1]) + "/", mount_table()
        covered = (path for source, path, _ in mounts if marker in source)
        renamed = (path for path in covered if path.rpartition("/")[2] not in names)
        for path in {*self._stand_ins, *renamed}.difference(stand_ins):
            uncover(path)
        self._stand_ins, self._prefixes = stand_ins, tuple(prefixes)
        for parent in {path.rpartition("/")[0] or "/" for path in (*stand_ins, *prefixes)}:
            with suppress(FileNotFoundError, NotADirectoryError, PermissionError):
                self._watch(parent)
        for path in stand_ins:
            self._cover(path)
        if self._view:
            self._view.protect([path for _, path, is_writable in mounts if is_writable])
            # An overlay does not show what is mounted in the real folder.
            for path in stand_ins if self._view.replicate(replicas) else ():
                self._cover(path)

    def _watch(self, folder: str) -> None:
        self._watched[libc("inotify_add_watch", self._events, folder, _MOVED_IN | _CREATED)] = folder

    def _watch_all_of(self, top: str) -> list[str]:
        """Returns the files that it has come across."""
        files, folders = list[str](), [top]
        for folder in folders:
            if len(self._watched) < _MOST_WATCHES and Path(folder).name not in (*PACKAGE_FOLDERS, ".git"):
                with suppress(OSError):
                    self._watch(folder)
                    for entry in os.scandir(folder):
                        (folders if entry.is_dir(follow_symlinks=False) else files).append(entry.path)
        return files

    def _cover_new_entries(self) -> None:
        for watch, kind, name in inotify_events(self._events):
            path = f"{self._watched.get(watch, '')}/{name}"
            if kind & _WATCH_ENDED:
                self._watched.pop(watch, None)
            secrets = self._new_secrets(path, is_folder=bool(kind & IS_FOLDER)) if name else {}
            for each, stand_in in secrets.items():
                self._stand_ins.setdefault(each, stand_in)
                self._found_at[each] = time.monotonic()
            # An event that belongs to no watch says that others were lost.
            for each in self._stand_ins if watch < 0 else self._stand_ins.keys() & {path, *secrets}:
                with suppress(OSError):  # it has been replaced again
                    self._cover(each)

    def _new_secrets(self, path: str, *, is_folder: bool) -> dict[str, str]:
        """What to hide of an entry that has just appeared, with the stand-ins."""
        if any(path.startswith(each) and "/" not in path[len(each) :] for each in self._prefixes):
            return {path: self._for_folder if Path(path).is_dir() else self._for_file}
        if not is_within(path, self._guarded):
            return {}
        named = filter(has_secret_name, self._watch_all_of(path) if is_folder else [path])
        return {each: self._for_file for each in named if not is_within(each, self._readable)}

    def _cover(self, path: str) -> None:
        with pinned(path) as target:
            if target and not os.path.samefile(target, self._stand_ins[path]):  # noqa: PTH121
                libc("mount", self._stand_ins[path], target, None, BIND, None)


def _run_without(holder: str, paths: str, *argv: str) -> None:
    kinds = ("user", "mnt", "net")
    for namespace in [os.open(f"/proc/{holder}/ns/{kind}", os.O_RDONLY) for kind in kinds]:
        libc("setns", namespace, 0)
    libc("unshare", _NEW_MOUNT_NAMESPACE)
    libc("mount", None, "/", None, RECURSIVE | SLAVE, None)
    for exception in json.loads(paths):
        reveal(*exception)
    os.execv(argv[0], argv)


def main(role: str, first: str, *others: str) -> None:
    if role == "serve":
        os.set_inheritable(int(first), False)
        _Holder(*others).serve(socket.socket(fileno=int(first)))
    else:
        _run_without(first, *others)
