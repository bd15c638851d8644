"""What "allow for this session" and "always allow" cover. A key is `KIND:SCOPE`, and holds no secret.

A call's scope is the words that say what it does, such as `op item list`.
"""

import hashlib
import re

from msgspec.structs import replace

from core.policy.actions import describe_destination
from core.policy.hosts import certain_hosts, host_of
from core.policy.rules import verbs
from core.policy.rules.programs import (
    OPEN_ENDED,
    OPEN_ENDED_SUBCOMMANDS,
    SUBCOMMAND_GROUPS,
    WITHOUT_SUBCOMMANDS,
)
from core.policy.shell.calls import Call
from core.policy.shell.disk import Disk
from core.policy.shell.options import Options, parse_options
from core.policy.shell.walker import analyse
from core.policy.verdicts import Grant
from core.text.display import one_line, valid_unicode, visible
from core.text.redaction import redact

_PREVIEW = 120
_MAX_SCOPE_LENGTH = 60
REQUESTERS = ("curl", "wget")
_MAX_WORDS = 4
# Switches that are common before a subcommand. Any other flag there may take the next word as its value.
_QUIET_FLAGS = ("--no-pager", "-q", "--quiet", "-s", "--silent")
_WORD = r"[a-z][a-z0-9:_-]*"
# For a session only. It covers what `accept_edits` does.
ALL_EDITS = Grant("edits:workspace", "all edits in the workspace")
SEARCHES = Grant("search:workspace", "searches that show the workspace's secrets")


def for_exact_text(text: str, branch: str = "") -> Grant:
    """The grant for one command. With `branch`, it holds only while that branch is checked out."""
    text = f"{text}  # on {branch}" if branch else text
    digest = hashlib.sha256(text.encode(errors="surrogatepass")).hexdigest()
    # Redacted before it is cut, or half a secret would no longer be recognised.
    return Grant(f"exact:{digest}:{one_line(visible(redact(text)), _PREVIEW)}", "this exact command")


def for_file(path: str, name: str) -> Grant | None:
    return _plain(Grant(f"edit:{path}", f"edits to {one_line(visible(name), _MAX_SCOPE_LENGTH)}"))


def for_fetch(url: str) -> Grant | None:
    host = host_of(url)
    is_legible = host and len(host) <= _MAX_SCOPE_LENGTH
    return _plain(Grant(f"fetch:{host}", f"fetches from {host}")) if is_legible else None


def for_destination(destination: str) -> Grant | None:
    label = f"connections to {one_line(describe_destination(destination), _MAX_SCOPE_LENGTH)}"
    return _plain(Grant(f"{'port' if destination.isdigit() else 'host'}:{destination}", label))


def for_tool(server: str, tool: str) -> Grant | None:
    label = one_line(visible(f"{tool} on {server}"), _MAX_SCOPE_LENGTH)
    return _plain(Grant(f"mcp:{server.replace('%', '%25').replace('/', '%2F')}/{tool}", label))


def for_github(scope: str) -> Grant | None:
    is_legible = len(scope) <= _PREVIEW and re.fullmatch(r"[\w./{} -]+", scope, re.ASCII)
    return _plain(Grant(f"command:{scope}", scope)) if is_legible else None


def for_scope(call: Call, words: list[str] | None) -> Grant | None:
    """The grant for the calls that share `words`. None if only the exact command can be granted."""
    if words is None:
        return None
    inner, wrapper = call, call.wrapper
    while wrapper:
        if wrapper.role == "runner":
            own = [arg.text for arg in wrapper.args[: -len(inner.args)] if arg.text[:1] != "-"]
            words = [*own, *(["-m"] if wrapper.program in ("python", "pypy") else []), *words]
        inner, wrapper = wrapper, wrapper.wrapper
    scope = " ".join(words)
    is_legible = len(scope) <= _MAX_SCOPE_LENGTH and all(
        re.fullmatch(r"[\w@./:+\[\]-]+", w, re.ASCII) for w in words
    )
    kind = "command" if _has_short_scope(call.program) else "verb"
    return _plain(Grant(f"{kind}:{scope}", scope)) if is_legible else None


def has_lapsed(grant: Grant, disk: Disk) -> bool:
    """Whether a stored grant is wider than any that Sayso offers. It then covers nothing."""
    kind, _, scope = grant.key.partition(":")
    if kind in ("command", "verb") and _hides_target(scope):
        return True
    if kind != "command":
        return False
    # It was given for a program and its subcommand. See whether one more word now leads to another grant.
    for call in analyse(f"{scope} other", disk.cwd, disk).calls:
        given, offered = (for_scope(call, words(call)) for words in (short_scope, scope_of_call))
        if given and given.label == scope and given != offered:
            return True
    return False


def scope_of_grant(grant: Grant) -> tuple[str, str]:
    """Its kind, such as `command`, `exact`, `edit` or `host`, and what it covers."""
    kind, _, scope = grant.key.partition(":")
    return "command" if kind == "verb" else kind, scope.partition(":")[2] if kind == "exact" else scope


def _plain(grant: Grant) -> Grant | None:
    return grant if redact(valid_unicode(grant.key)) == grant.key else None


def _has_short_scope(program: str) -> bool:
    """Whether the program and its subcommand say all that a call does."""
    return program not in REQUESTERS and (program in verbs.WITH_ONE_VERB or program in WITHOUT_SUBCOMMANDS)


def short_scope(call: Call) -> list[str] | None:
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


def scope_of_call(call: Call) -> list[str] | None:
    """The program with its verb, its tasks or its hosts. None if only the exact command can be granted."""
    program, name = call.program, call.args[0].text
    if program in REQUESTERS:
        hosts = certain_hosts(call)
        return [name, *hosts] if hosts else None
    leading = parse_options(call.args[1:], verbs.PACKAGE_FLAGS.get(program, ""), leading=True)
    if leading.flags and leading.operands and not leading.unlisted:
        return _in_package(call, leading)
    if program in verbs.TASK_RUNNERS:
        options = parse_options(call.args[1:], verbs.TASK_RUNNERS[program])
        return None if options.unlisted else [name, *(arg.text for arg in options.operands)]
    scope = short_scope(call)
    if scope is None or _has_short_scope(program):
        return scope
    rest = [arg.text for arg in call.args[1:] if arg.text not in _QUIET_FLAGS]
    is_module = call.wrapper is not None and call.wrapper.program == "python"
    if len(scope) == 1 or (is_module and not re.fullmatch(_WORD, rest[0])):
        return [name]
    scope = None if ":::" in rest else _up_to_verb([name, rest[0]], rest[1:])
    return None if scope and _hides_target(" ".join(scope)) else scope


def _hides_target(scope: str) -> bool:
    """Whether a scope, such as `sometool git push`, would cover any branch or any workflow."""
    return re.search(r"\b(?:(?:git|hub) push|gh workflow run|gh run rerun)\Z", scope) is not None


def _in_package(call: Call, leading: Options) -> list[str] | None:
    """The scope of a call such as `pnpm --filter api test`, which names the package as well as the task."""
    name, first = call.args[0], leading.operands[0].text
    if first.startswith("-") or first in verbs.RUNNING - {"run", "run-script"}:
        return None
    package = [word for flag, value in leading.flags for word in ([flag, value.text] if value else [flag])]
    task = scope_of_call(replace(call, args=[name, *leading.operands]))
    return task and [name.text, *package, *task[1:]]


def _up_to_verb(scope: list[str], rest: list[str]) -> list[str] | None:
    for index, word in enumerate(rest):
        if scope[-1] in verbs.RUNNING:
            if word.startswith("-"):
                return None
        elif scope[-1] in verbs.ORDINARY:
            break
        elif len(scope) > _MAX_WORDS or not re.fullmatch(_WORD, word):
            # The verb may still come, after a flag or a name.
            later = (each for each in rest[index:] if each in verbs.ORDINARY or each in verbs.RUNNING)
            verb = next(later, "")
            return None if verb in verbs.RUNNING else [*scope, verb] if verb else scope
        scope.append(word)
    return scope
