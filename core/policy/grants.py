"""What "allow for this session" and "always allow" cover. A key is `KIND:SCOPE`, and holds no secret."""

import hashlib
import re

from core.policy.hosts import host_of
from core.policy.rules.programs import (
    OPEN_ENDED,
    OPEN_ENDED_SUBCOMMANDS,
    SUBCOMMAND_GROUPS,
    WITHOUT_SUBCOMMANDS,
)
from core.policy.shell.calls import Call
from core.policy.verdicts import Grant
from core.redaction import redact
from core.text import one_line, valid_unicode, visible

_PREVIEW = 120
_MAX_SCOPE_LENGTH = 60
# Switches that are common before a subcommand. Any other flag there may take the next word as its value.
_QUIET_FLAGS = ("--no-pager", "-q", "--quiet", "-s", "--silent")

# For a session only. It covers what `accept_edits` does.
ALL_EDITS = Grant("edits:workspace", "all edits in the workspace")


def for_exact_text(text: str) -> Grant:
    digest = hashlib.sha256(text.encode(errors="surrogatepass")).hexdigest()
    # Redacted before it is cut, or half a secret would no longer be recognised.
    return Grant(f"exact:{digest}:{one_line(visible(redact(text)), _PREVIEW)}", "this exact command")


def for_file(path: str, name: str) -> Grant | None:
    return _plain(Grant(f"edit:{path}", f"edits to {one_line(visible(name), _MAX_SCOPE_LENGTH)}"))


def for_fetch(url: str) -> Grant | None:
    host = host_of(url)
    is_legible = host and len(host) <= _MAX_SCOPE_LENGTH
    return _plain(Grant(f"fetch:{host}", f"fetches from {host}")) if is_legible else None


def for_tool(server: str, tool: str) -> Grant | None:
    label = one_line(visible(f"{tool} on {server}"), _MAX_SCOPE_LENGTH)
    return _plain(Grant(f"mcp:{server.replace('%', '%25').replace('/', '%2F')}/{tool}", label))


def for_call(call: Call) -> Grant | None:
    """The grant for a program and its subcommand. None if only the exact command can be granted."""
    words = scope_of(call)
    if words is None:
        return None
    inner, wrapper = call, call.wrapper
    while wrapper:
        if wrapper.role == "runner":
            words = [arg.text for arg in wrapper.args[: -len(inner.args)] if arg.text[:1] != "-"] + words
        inner, wrapper = wrapper, wrapper.wrapper
    scope = " ".join(words)
    is_legible = len(scope) <= _MAX_SCOPE_LENGTH and all(
        re.fullmatch(r"[\w@./:+-]+", w, re.ASCII) for w in words
    )
    return _plain(Grant(f"command:{scope}", scope)) if is_legible else None


def scope_of(call: Call) -> list[str] | None:
    """The program and its subcommand. None if they do not narrow down what it does."""
    program = call.program
    words = [arg.text for arg in call.args]
    if program in OPEN_ENDED or call.role == "launcher":
        return None
    scope, rest = words[:1], [word for word in words[1:] if word not in _QUIET_FLAGS]
    if program in WITHOUT_SUBCOMMANDS or not rest:
        return scope
    if program == "git" and rest[0] == "-C":
        rest = rest[2:] or rest
    groups = SUBCOMMAND_GROUPS.get(program, "").split()
    subcommand = rest[: 2 if rest[0] in groups or "*" in groups else 1]
    if rest[0] in OPEN_ENDED_SUBCOMMANDS.get(program, "").split():
        return None
    if any(word.startswith("-") for word in subcommand):
        # A flag stands where the subcommand would. With no operand after it, there is none.
        start = 0 if subcommand[0].startswith("-") else 1
        return scope + rest[:start] if all(word.startswith("-") for word in rest[start:]) else None
    return scope + subcommand


def scope_of_grant(grant: Grant) -> tuple[str, str]:
    """Its kind (`command`, `exact`, `edit`, `fetch` or `mcp`), and what it covers."""
    kind, _, scope = grant.key.partition(":")
    return kind, scope.partition(":")[2] if kind == "exact" else scope


def _plain(grant: Grant) -> Grant | None:
    return grant if redact(valid_unicode(grant.key)) == grant.key else None
