"""Applies the rules to an action of any kind."""

import posixpath
from collections.abc import Iterator

from msgspec.structs import replace

from core.policy import databases, effects, grants, hosts, searches
from core.policy.actions import (
    Action,
    Command,
    Connect,
    Edit,
    Fetch,
    McpCall,
    Read,
    Unknown,
    describe_destination,
)
from core.policy.commands import assess_command
from core.policy.deny import rule_matching_statement
from core.policy.findings import (
    UNCOVERED,
    Assessment,
    Finding,
    finding_for,
    most_severe,
    read_only,
    secret_read,
    unrecognised,
)
from core.policy.repositories import Repository
from core.policy.rules import dangerous, hardline, places
from core.policy.shell.calls import Arg
from core.policy.shell.disk import Disk
from core.policy.shell.files import is_within
from core.policy.verdicts import Grant
from core.text.display import code_span, one_line

_LISTED = "It reads what your sandbox.readable lists."
_PATH_WORDS = ("path", "file", "dir", "folder", "source", "dest", "target", "uri")
_SQL_WORDS = ("sql", "query", "db", "database", "postgres", "statement")


def assess(action: Action, disk: Disk) -> Assessment:
    """Split an action into its parts, and give each a risk."""
    disk.start_over()
    match action:
        case Command():
            return assess_command(action, disk)
        case Read(path, recursive):
            if disk.reaches_secret(Arg(path), [disk.cwd], recursive=recursive):
                if recursive or not disk.is_uncovered(Arg(path), [disk.cwd]):
                    return Assessment([secret_read(path, path)])
                return Assessment([Finding(path, "read-only", UNCOVERED, _LISTED)])
            roots = disk.targets(Arg(path), [disk.cwd]) if recursive else ()
            return Assessment([read_only(path, map(searches.FolderRead, roots))])
        case Edit(paths):
            unnamed = unrecognised("", "edit", "It changes files that it does not name.")
            return Assessment([_edit(path, disk) for path in paths] or [unnamed])
        case Fetch(url, is_confined_server=True):
            reason = "It reads a server that runs in the sandbox."
            return Assessment([Finding(url, "read-only", "sandbox", reason)])
        case Fetch(_, destination) if destination:
            return Assessment([_fetch_from(destination)])
        case Fetch(url):
            return Assessment([unrecognised(url, "fetch", "It fetches a web page.", grants.for_fetch(url))])
        case Connect(destination):
            return Assessment([connection(destination)])
        case McpCall():
            return _mcp_call(action, disk)
        case Unknown(title, suspects=suspects):
            reason = "It is not clear what this step does."
            finding = Finding(title, "unrecognised", "unknown", reason, needs_person=True)
            return _with_suspects(finding, [assess(suspect, disk) for suspect in suspects])


def connection(destination: str) -> Finding:
    """The finding for a connection from the sandbox. Only a person or a rule of theirs opens one."""
    rule = "port" if destination.isdigit() else "host" if hosts.is_public(destination) else "private-address"
    kind = "the private address " if rule == "private-address" else ""
    reason = f"It connects to {kind}{describe_destination(destination)}, and can send data there."
    finding = unrecognised(destination, rule, reason, grants.for_destination(destination))
    return replace(finding, needs_person=True, is_connection=True, is_grantable=bool(finding.grant))


def _fetch_from(destination: str) -> Finding:
    """A fetch is decided on like a connection, but its grant opens nothing to commands."""
    finding, name = connection(destination), describe_destination(destination)
    grant = Grant(f"fetch:{name}", f"fetches from {one_line(name, 60)}")
    return replace(finding, grant=finding.grant and grant)


def without_sandbox(finding: Finding, finder: searches.SecretFinder, disk: Disk) -> Finding:
    """The finding for a part that runs unconfined. A search is then read-only only if it meets no secret."""
    secret = next(filter(None, map(finder.first_in, finding.folder_reads)), None)
    if secret is None:
        return finding
    name = code_span(disk.rules.native(secret.removeprefix(f"{disk.workspace[0]}/")))
    reason = f"It cannot run confined, so its search would show any secrets in {name}."
    grant = grants.SEARCHES if all(disk.in_workspace(each.folder) for each in finding.folder_reads) else None
    return replace(finding, risk="unrecognised", rule="secret-search", reason=reason, grant=grant)


def _edit(path: str, disk: Disk) -> Finding:
    paths, context = disk.paths(Arg(path), [disk.cwd]), disk.context
    if finding := most_severe(path, effects.rules_for_write(paths, disk, "edit")):
        return finding
    target, native = paths[-1], disk.rules.native(paths[-1])
    if context.mode == "auto" and context.temporary and is_within(target, context.temporary):
        return Finding(path, "unrecognised", "edit", "It changes a temporary file.", is_plain_edit=True)
    if not disk.in_workspace(target):
        return unrecognised(path, "edit-outside", f"It changes {code_span(native)}, outside the workspace.")
    if any(map(places.in_git_folder, paths)):
        return unrecognised(path, "edit-git", "It changes git's own files.")
    if context.mode == "auto" and _is_auto_run(paths, disk):
        reason = "It changes a file that makes an editor, an agent or a shell run something."
        return unrecognised(path, "edit-auto-run", reason)
    grant = grants.for_file(native, posixpath.relpath(target, disk.resolve(disk.cwd)))
    return Finding(path, "unrecognised", "edit", "It changes a file.", grant=grant, is_plain_edit=True)


def _is_auto_run(paths: list[str], disk: Disk) -> bool:
    roots = (disk.cwd, *disk.workspace)
    hooks = [each for each in Repository(disk.cwd, disk).hooks_folders() if each not in roots]
    names = (posixpath.relpath(path, root) for path in paths for root in roots if is_within(path, root))
    is_hook = any(is_within(path, folder) for path in paths for folder in hooks)
    return is_hook or any(map(places.is_auto_run, names))


def _mcp_call(call: McpCall, disk: Disk) -> Assessment:
    """What a tool does is up to its server. Arguments that look like commands, SQL or paths are checked."""
    text, approvals = f"{call.tool} on {call.server}", disk.context.settings.approvals
    suspects = []
    for key, value in _strings(call.arguments):
        if key in ("command", "cmd"):
            suspects.append(assess(Command(value), disk))
        elif key in ("sql", "query", "statement") and any(
            word in text.lower() + key.replace("query", "") for word in _SQL_WORDS
        ):
            statements = databases.split_statements(value)
            loses_data = any(map(databases.loses_data, statements))
            findings = [finding_for(dangerous.DROP_DATA, text)] if loses_data else []
            denied_by = rule_matching_statement(approvals.deny, statements)
            asked_by = rule_matching_statement(approvals.ask, statements)
            suspects.append(Assessment(findings, denied_by=denied_by, asked_by=asked_by))
        elif any(word in key for word in _PATH_WORDS):
            paths = disk.paths(Arg(value.removeprefix("file://")), [disk.cwd])
            if any(map(disk.is_own, paths)):
                suspects.append(Assessment([finding_for(hardline.OWN_FILES, text)]))
            elif any(map(disk.is_secret, paths)):
                suspects.append(Assessment([secret_read(text, value)]))
    grant = grants.for_tool(call.server, call.tool)
    return _with_suspects(unrecognised(text, "mcp", "It calls a tool of an MCP server.", grant), suspects)


def _strings(arguments: object) -> Iterator[tuple[str, str]]:
    pending = [("", arguments)]
    while pending:
        key, value = pending.pop()
        if isinstance(value, str):
            yield key, value
        elif isinstance(value, dict):
            pending += ((str(name).lower(), each) for name, each in value.items())
        elif isinstance(value, list):
            pending += ((key, each) for each in value)


def _with_suspects(finding: Finding, suspects: list[Assessment]) -> Assessment:
    """What an action may include can count against it, but never for it."""
    concerns = [
        replace(each, grant=None, spellings=())
        for suspect in suspects
        for each in suspect.findings
        if each.risk == "dangerous" or each.is_hardline or each.rule in ("secret", UNCOVERED)
    ]
    return Assessment(
        [*concerns, finding],
        denied_by=next((each.denied_by for each in suspects if each.denied_by), None),
        asked_by=next((each.asked_by for each in suspects if each.asked_by), None),
    )
