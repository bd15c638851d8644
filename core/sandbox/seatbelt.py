"""Confines commands on macOS, with `sandbox-exec`. It has never been run: only the self-test vouches for it.

macOS has no network namespaces, so a confined command gets no loopback at all.
"""

import json
import os
from collections.abc import Iterable

from msgspec.structs import replace

from core.processes.spec import CommandSpec
from core.sandbox.backend import CACHES, Backend
from core.sandbox.layout import Layout

_PROGRAM = "/usr/bin/sandbox-exec"
_BASE = """\
(version 1)
(deny default)
(allow process-exec process-fork sysctl-read file-read* ipc-posix-sem ipc-posix-shm pseudo-tty)
(allow signal process-info* (target same-sandbox))
(allow file-write-data file-ioctl (literal "/dev/null") (literal "/dev/zero") (regex #"^/dev/(fd/|ttys)"))
(allow mach-lookup (global-name "com.apple.system.opendirectoryd.libinfo"))"""
_NETWORK = """\
(allow system-socket)
(allow network-outbound (remote ip) (literal "/private/var/run/mDNSResponder"))
(allow mach-lookup (global-name "com.apple.trustd.agent"))
(allow mach-lookup (global-name "com.apple.SystemConfiguration.configd"))"""
# Unlike a mount, a rule also covers a repository that does not exist yet.
_ANY_GIT = '(deny file-write* (regex #"/\\.[gG][iI][tT](/|$)"))'


class Seatbelt(Backend):
    cure = f"macOS provides {_PROGRAM}. It cannot run inside another program's sandbox."

    def confine(self, spec: CommandSpec, layout: Layout) -> CommandSpec:
        temporary = os.path.realpath(self._folder / "tmp")
        # Of the rules that match, the last one decides.
        rules = [
            _BASE,
            _rule("allow file-write*", layout.writable),
            _rule("deny file-write-unlink", layout.pinned, "literal"),
            _rule("deny file-write*", layout.read_only),
            _rule("deny file-read* file-write*", layout.hidden),
            _rule("allow file-read*", layout.readable),
            _ANY_GIT,
            "(allow file-read-metadata)",
            _rule("allow file-read* file-write*", [temporary]),
            _NETWORK if layout.network else "",
        ]
        env = {**spec.env, **self._caches_in(temporary, list(CACHES)), "TMPDIR": temporary}
        return replace(spec, argv=(_PROGRAM, "-p", "\n".join(filter(None, rules)), *spec.argv), env=env)


def _rule(action: str, paths: Iterable[str], extent: str = "subpath") -> str:
    filters = " ".join(f"({extent} {json.dumps(path, ensure_ascii=False)})" for path in paths)
    return f"({action} {filters})" if filters else ""
