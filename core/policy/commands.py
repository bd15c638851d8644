"""Assesses a shell command, part by part."""

import posixpath
import shlex

from msgspec.structs import replace

from core.policy import effects, grants, hosts, searches, targets
from core.policy.actions import Command
from core.policy.deny import matching_rule
from core.policy.findings import (
    UNCOVERED,
    Assessment,
    Finding,
    finding_for,
    most_severe,
    read_only,
    secret_read,
    shows_secret,
    unrecognised,
)
from core.policy.patterns import matches, matching_rules
from core.policy.read_only import READERS, as_reading
from core.policy.rules import hardline, places
from core.policy.rules.variables import is_harmless_assignment
from core.policy.shell.calls import Access, Analysis, Arg, Call, significant_variables
from core.policy.shell.disk import Disk
from core.policy.shell.files import normalise
from core.policy.shell.limits import LimitError
from core.policy.shell.streams import prints_secrets
from core.policy.shell.walker import analyse
from core.policy.verdicts import PolicyContext
from core.text.display import code_span, one_line

_UNRESOLVED = "Part of it is not known until it runs."
_LONGEST_PART = 2000


def assess_command(command: Command, disk: Disk) -> Assessment:
    folder = normalise(posixpath.join(disk.cwd, disk.canonical(command.cwd or "")))
    summary = one_line(command.text, _LONGEST_PART)
    try:
        analysis = analyse(command.text, folder, disk)
    except LimitError as error:
        return Assessment([Finding("", "unrecognised", error.rule.name, error.rule.reason, is_hardline=True)])
    calls = _distinct(analysis.calls)
    may_be_redirected = targets.may_redirect_push(calls)
    findings = [
        targets.limited_to_target(replace(finding, call=call), call, disk, may_be_redirected)
        for call in calls
        if (finding := _assess_call(_as_it_leaves(call, disk.context), disk))
    ]
    findings += filter(None, (_assess_access(access, disk) for access in analysis.accesses))
    findings += _passed_on(analysis, disk)
    if disk.uncovered_secrets:
        findings.append(replace(secret_read(summary, disk.uncovered_secrets[0].text), rule=UNCOVERED))
    if analysis.has_fork_bomb:
        findings.append(finding_for(hardline.FORK_BOMB, summary))
    if disk.gave_up:
        analysis.doubts.append("its globs match too many files")
    if analysis.doubts:
        reason = f"There is no telling all that it does: {analysis.doubts[0]}."
        doubt = unrecognised(summary, "unresolved", reason)
        findings.append(replace(doubt, is_grantable=False, needs_person=True))
    approvals = disk.context.settings.approvals
    is_elsewhere = folder != normalise(disk.cwd)
    return Assessment(
        findings or [read_only(summary)],
        f"cd {shlex.quote(folder)} && {command.text}" if is_elsewhere else command.text,
        denied_by=matching_rule(approvals.deny, analysis),
        asked_by=matching_rule(approvals.ask, analysis),
        analysis=analysis,
    )


def _as_it_leaves(call: Call, context: PolicyContext) -> Call:
    """A push leaves the sandbox of `auto` without its variables. One that steers it rules out a grant."""
    leaves_alone = context.mode == "auto" and context.has_proxy and matches(call, "git push")
    is_known = all(value.known for value in call.variables.values())
    return replace(call, variables={}) if call.variables and leaves_alone and is_known else call


def _passed_on(analysis: Analysis, disk: Disk) -> list[Finding]:
    """The dangers in what unknown programs may pass on. A guess counts against a command, never for it."""
    findings = [_assess_call(call, disk) for call in _distinct(analysis.guessed_calls)]
    findings += (_assess_access(access, disk) for access in analysis.guessed_accesses)
    return [replace(each, spellings=()) for each in findings if each and each.risk == "dangerous"]


def _distinct(calls: list[Call]) -> list[Call]:
    """Drop repeated calls, which loops and long scripts are full of."""

    def key(call: Call) -> object:
        if call.wrapper or call.variables or call.role:
            return call
        args = tuple((a.text, a.known, a.glob, a.taints, a.stream, a.word and a.word.raw) for a in call.args)
        return args, call.folders, call.stdin, call.remote, call.in_bulk

    return list({key(call): call for call in calls}.values())


def _assess_call(call: Call, disk: Disk) -> Finding | None:
    """The finding for one call. None for a wrapper or runner: the call that it starts stands for both."""
    if not call.args:
        return _assess_assignment(call, disk)
    if call.role in ("wrapper", "runner"):
        return None
    text = _written(call)
    is_resolved = all(arg.known for arg in (*call.args, *call.variables.values())) and not call.args[0].glob
    reading = as_reading(call, disk)
    if reading and reading.secret:
        finding = secret_read(text, reading.secret.text)
    elif reading and not significant_variables(call) and not _has_runner(call):
        finding = read_only(text, reading.folder_reads)
        return replace(finding, spellings=_spellings(call)) if reading.folder_reads else finding
    else:
        rules = [] if reading else [*matching_rules(call), *effects.rules_for_call(call, disk)]
        changed = (path for arg in effects.changed_paths(call) for path in disk.paths(arg, call.folders))
        writes_outside = not all(disk.is_scratch(path) and not places.in_git_folder(path) for path in changed)
        finding = most_severe(text, rules, is_remote=call.remote) or _ordinary(
            call, text, disk, writes_outside=writes_outside
        )
        finding = replace(finding, writes_outside=writes_outside)
        if call.program in grants.REQUESTERS:
            finding = replace(finding, hosts=tuple(hosts.certain_hosts(call) or "?"))
    if not call.args[0].known or call.args[0].glob or "environment" in call.taints:
        finding = replace(finding, needs_person=True)
    if not is_resolved:
        if finding.rule == "unrecognised":
            finding = replace(finding, rule="unresolved", reason=_UNRESOLVED)
        return replace(finding, is_grantable=False, grant=None)
    if finding.rule == "secret" or _left_workspace(call, finding, disk):
        return finding
    return replace(finding, spellings=_spellings(call))


def _left_workspace(call: Call, finding: Finding, disk: Disk) -> bool:
    """Whether a `cd` took a dangerous call out of the workspace, so that its paths mean other files."""
    is_relative = any(not disk.canonical(arg.text).startswith("/") for arg in effects.changed_paths(call))
    has_left = not all(disk.in_workspace(disk.resolve(folder)) for folder in call.folders)
    return finding.risk == "dangerous" and finding.writes_outside and is_relative and has_left


def _ordinary(call: Call, text: str, disk: Disk, *, writes_outside: bool) -> Finding:
    if secret := disk.named_secret(call.possible_paths, call.folders, hidden=True):
        return shows_secret(text, f"It is given {code_span(secret.text)}, which may hold secrets.")
    if prints_secrets(call):
        return shows_secret(text, "What it prints may hold secrets.")
    # Allowing `sort -o a` or `cp a b` is not meant to allow `sort --compress-program` or `cp a ~/b`.
    is_unusual = call.program in (*READERS, "find", "printf", "test", "[", "[[") or _nearly_reads(call)
    scope = (
        None if is_unusual or writes_outside or significant_variables(call) else grants.scope_of_call(call)
    )
    grant = grants.for_scope(call, scope)
    return unrecognised(text, "unrecognised", "It is not known to be read-only.", grant)


def _nearly_reads(call: Call) -> bool:
    """Whether it is a git command that only reads but for a flag, or a `go env` that may show a login."""
    reader = READERS.get(" ".join(grants.short_scope(call) or []))
    shows_contents = call.program == "git" and reader is not None and reader.shows == "contents"
    return shows_contents or matches(call, "go env !-w|-u")


def _assess_assignment(call: Call, disk: Disk) -> Finding | None:
    text = _written(call)
    if all(
        is_harmless_assignment(name, disk.context.inherited) and "environment" not in value.taints
        for name, value in call.variables.items()
    ):
        return None
    is_resolved = all(value.known for value in call.variables.values())
    reason = "It sets a variable that may change what later commands do or show."
    return Finding(text, "unrecognised", "sets-variable", reason, is_grantable=is_resolved)


def _assess_access(access: Access, disk: Disk) -> Finding | None:
    path, text = access.path, access.text
    paths = disk.paths(path, access.folders)
    finding: Finding | None
    if access.writes or places.is_socket(paths[0]):
        if path.known and path.text in places.NULL_DEVICES:
            return None
        finding = most_severe(text, effects.rules_for_write(paths, disk), is_remote=access.remote)
        finding = finding or unrecognised(text, "writes-file", "It writes a file.")
    elif disk.reaches_hidden(path, access.folders):
        finding = secret_read(text, path.text)
    elif path.known:
        reads = searches.of_globs([path], access.folders, disk)
        return read_only(text, reads) if reads else None
    else:
        finding = unrecognised(text, "unresolved", _UNRESOLVED)
    return replace(finding, is_grantable=path.known)


def _has_runner(call: Call) -> bool:
    return call.wrapper is not None and (call.wrapper.role == "runner" or _has_runner(call.wrapper))


def _written(call: Call) -> str:
    while call.wrapper and call.wrapper.role in ("wrapper", "runner") and _has_runner(call):
        call = call.wrapper
    settings = [f"{name}={_quoted(value)}" for name, value in call.variables.items()]
    return " ".join([*settings, *map(_quoted, call.args)])


def _quoted(arg: Arg) -> str:
    return shlex.quote(arg.text) if arg.known and not arg.glob and arg.text not in "[[]]" else arg.text


def _spellings(call: Call) -> tuple[str, ...]:
    """The call with and without quotes, and with each wrapper. Behind a runner it is another program."""
    spellings: list[str] = []
    layer: Call | None = call
    while layer:
        if not _has_runner(layer):
            significant = significant_variables(layer)
            program, *args = layer.args
            written = [arg.word.raw if arg.word else arg.text for arg in args]
            for variables in (significant, layer.variables):
                head = [*(f"{name}={_quoted(value)}" for name, value in variables.items()), _quoted(program)]
                spellings += (" ".join([*head, *tail]) for tail in ([a.text for a in args], written))
        layer = layer.wrapper
    return tuple(dict.fromkeys(spellings))
