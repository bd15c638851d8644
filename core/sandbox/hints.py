"""Explains a confined command's failure, where its output points to something that the sandbox keeps back."""

import os
import re
from collections.abc import Collection, Iterator, Sequence
from itertools import islice
from pathlib import Path

from core.config.settings import SandboxSettings
from core.policy.rules.places import USUAL_OWN_FOLDERS
from core.policy.toolchains import local_secrets
from core.sandbox.backend import Backend
from core.sandbox.command import ConfinedCommand
from core.sandbox.paths import existing, is_within
from core.text.display import code_span, visible

_MOST_CANDIDATES, _MOST_NAMED = 200, 3
_NAMESPACE_REFUSED = r"(?i)(?:unshare|clone|namespace).{0,80}(?:no space left|ENOSPC)|no usable sandbox"
_ABOUT_NAMESPACES = (
    "The sandbox lets no command create a user namespace, which is how a container or a browser starts a "
    "sandbox of its own. Turn that one off, as with Chromium's `--no-sandbox`, or ask to run it unconfined."
)
_SOCKET_REFUSED = r"(?is)(?:sock|listen).{0,200}(?:not permitted|EPERM)|(?:not permitted|EPERM).{0,80}sock"
_ABOUT_SOCKETS = (
    "On this system the sandbox lets no command open a Unix socket, since it could not keep the user's own "
    "out of reach. Use a port on localhost or, for Python's multiprocessing, the `fork` or `spawn` start "
    "method. Otherwise ask to run it unconfined."
)
_ABOUT_PROCESSES = (
    "A confined command cannot see or signal another's processes, so your background commands still run. "
    "Stop one with the tool for that."
)
_ABOUT_OPEN_FILES = (
    "A confined command cannot see which files and ports another's processes have open. Find a background "
    "command with `pgrep` or `ps`, or stop it with the tool for that."
)
_NOT_LISTENING = r"connection refused|\bECONNREFUSED\b|could(?: not|n't) connect"
_ABOUT_PORTS = (
    "The sandbox has a localhost of its own. If this needs a service of the user's, ask for its port: the "
    "user can send `/allow PORT`, or list it under `sandbox.ports`."
)
LIKE_A_REFUSAL = re.compile(
    r"(?i)read-only file|permission denied|not permitted|network is unreachable|resource busy"
    r"|resolve (?:host|proxy|address)|name resolution|name or service|getaddrinfo|dns error"
    rf"|gh auth login|could not read Username|{_NOT_LISTENING}|cannot connect"
    r"|\b(?:EROFS|EACCES|EPERM|EBUSY|ENOTFOUND|EAI_AGAIN)\b|^bwrap: |^Sayso's sandbox |sandbox hides"
)
_SANDBOX_HINT = (
    "This ran in the sandbox, which may be why it failed: it limits the network, hides secrets, and can "
    "write only to the workspace and /tmp, and never to git's config or hooks. If the command needs more, "
    "ask to run it unconfined, and say why."
)


def hints_for(
    command: ConfinedCommand,
    workspace: Sequence[str],
    settings: SandboxSettings,
    strays: Collection[str],
    backend: Backend,
    *,
    has_jobs: bool,
) -> Iterator[str]:
    """Notes that name a cause and its cure. `strays` are what it has left in the sandbox's home folder."""
    if strays:
        named = _listed([f"~/{name}" for name in sorted(strays)])
        yield (
            f"Only the sandbox's own home folder has {named}, and it ends with the session. "
            "Put what the user needs in the workspace."
        )
    if has_jobs and backend.shares_processes:
        if re.search(r"\b(?:lsof|fuser)\b", command.text):
            yield _ABOUT_OPEN_FILES
    elif has_jobs and re.search(r"\b(?:p?kill|killall|pgrep|ps|lsof|fuser)\b", command.text):
        yield _ABOUT_PROCESSES
    if command.exit_code == 0:
        return
    output = "\n".join(line for line in command.output.splitlines() if line not in command.printed_outside)
    if hidden := _hidden_paths_in(output, workspace, settings):
        yield (
            f"The sandbox hides {_listed(hidden)}. If the command needs that, the user can list it, or its "
            "folder, under `sandbox.readable` in Sayso's config."
        )
    elif re.search(_NAMESPACE_REFUSED, output):
        yield _ABOUT_NAMESPACES
    elif not backend.has_unix_sockets and re.search(_SOCKET_REFUSED, output):
        yield _ABOUT_SOCKETS
    elif backend.loopback and re.search(_NOT_LISTENING, output, re.IGNORECASE):
        yield _ABOUT_PORTS
    elif LIKE_A_REFUSAL.search(output):
        yield _SANDBOX_HINT


def _listed(paths: Sequence[str]) -> str:
    return ", ".join(code_span(visible(path)) for path in paths[:_MOST_NAMED])


def _hidden_paths_in(output: str, workspace: Sequence[str], settings: SandboxSettings) -> list[str]:
    home, secrets = Path.home(), local_secrets(workspace, (*settings.readable, *settings.writable))
    pattern = rf"(?:{re.escape(str(home))}|~|\$HOME)/([^\s'\"`‘’:,;()<>\0]{{1,500}})"  # noqa: RUF001
    names = dict.fromkeys(match[1].rstrip(".") for match in re.finditer(pattern, output))
    # No setting uncovers Sayso's own folders.
    skipped = existing(
        [
            *(Path(workspace[0], each) for each in settings.readable),
            *(home / each for each in USUAL_OWN_FOLDERS),
        ]
    )
    return [
        f"~/{name}"
        for name in islice(names, _MOST_CANDIDATES)
        if os.path.exists(path := os.path.realpath(home / name))  # noqa: PTH110
        and secrets.is_secret(path)
        and not secrets.leads_to_readable(path)
        and not is_within(path, skipped)
    ]
