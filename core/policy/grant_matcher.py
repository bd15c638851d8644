"""Standing consent: which parts of an action it already covers, and what more could be granted."""

import re
from fnmatch import fnmatchcase
from functools import cached_property

from core.policy import grants, hosts
from core.policy.actions import Command
from core.policy.assess import assess
from core.policy.deny import matches_glob
from core.policy.findings import Assessment, Finding
from core.policy.repositories import GitCommand
from core.policy.shell.disk import Disk
from core.policy.shell.files import is_within
from core.policy.verdicts import Grant

# More would not fit on a button.
_MAX_GRANTS = 4


class GrantMatcher:
    """Matches the findings of one action against the allowlist, the grants and the session's mode."""

    def __init__(self, assessment: Assessment, disk: Disk) -> None:
        self._assessment = assessment
        self._disk, self._context = disk, disk.context
        self._keys = {grant.key for grant in disk.context.grants}
        self._entry_rules: dict[str, set[str]] = {}

    def source(self, finding: Finding) -> str | None:
        """What covers this finding: `accept_edits`, `grant`, or `SETTING: ENTRY`."""
        if finding.is_connection:
            return self._source_of_connection(finding)
        if finding.is_plain_edit and self._context.mode in ("accept_edits", "auto"):
            return "accept_edits"
        if finding.is_plain_edit and grants.ALL_EDITS.key in self._keys:
            return "grant"
        if finding.risk == "read-only" or not finding.is_grantable or finding.is_hardline:
            return None
        text = self._assessment.exact_text
        for entry in self._context.settings.command_allowlist if text else ():
            if entry == text or self._allows(entry, finding):
                return f"command_allowlist: {entry}"
        is_held = finding.grant and self._is_held(finding.grant, finding)
        return "grant" if is_held or (self._keys and text and self._exact.key in self._keys) else None

    def offer(self, uncovered: list[Finding]) -> tuple[Grant, ...]:
        """The grants that would cover the rest. Empty if no grant can."""
        if not all(finding.is_grantable for finding in uncovered):
            return ()
        if connections := [each.grant for each in uncovered if each.is_connection and each.grant]:
            rest = [each for each in uncovered if not each.is_connection]
            offered = self.offer(rest) if rest else ()
            return (*offered, *connections) if offered or not rest else ()
        narrow = tuple(dict.fromkeys(finding.grant for finding in uncovered if finding.grant))
        is_global = self._context.settings.approvals.grant_scope == "everywhere"
        fits = all(each.grant and (is_global or self._stays_in_project(each)) for each in uncovered)
        if fits and len(narrow) <= _MAX_GRANTS:
            return narrow
        return (self._exact,) if self._assessment.exact_text else ()

    def _source_of_connection(self, finding: Finding) -> str | None:
        destination = finding.text
        if entry := hosts.listed_as(destination, self._context.settings.sandbox):
            return f"sandbox.{'ports' if finding.rule == 'port' else 'hosts'}: {entry}"
        if any(
            each and each.key in self._keys for each in (finding.grant, grants.for_destination(destination))
        ):
            return "grant"
        # What covers a request covers the host that it names, but no wildcard stands for a private address.
        sources = (self.source(each) for each in self._assessment.findings if destination in each.hosts)
        return next(
            (s for s in sources if s and (finding.rule == "host" or s == "grant" or f"/{destination}" in s)),
            None,
        )

    @cached_property
    def _exact(self) -> Grant:
        branches = dict.fromkeys(filter(None, (each.implied_branch for each in self._assessment.findings)))
        return grants.for_exact_text(self._assessment.exact_text, " ".join(branches))

    def _is_held(self, grant: Grant, finding: Finding) -> bool:
        scope = grants.scope_of_grant(grant)
        held = (each for each in self._context.grants if grants.scope_of_grant(each) == scope)
        held = (each for each in held if not each.folder or self._stays_in_project(finding, each.folder))
        return any(not grants.has_lapsed(each, self._disk) for each in held)

    def _stays_in_project(self, finding: Finding, project: str = "") -> bool:
        """Whether a part runs in the workspace, its repository or `project`. Elsewhere it runs other code."""
        disk, call = self._disk, finding.call
        if call is None or finding.hosts:
            return True
        folders = GitCommand(call, disk).folders if call.program == "git" else call.folders
        tops = (*disk.workspace, disk.repository(disk.workspace[0]), project and disk.canonical(project))
        return all(any(top and is_within(disk.resolve(each), top) for top in tops) for each in folders)

    def _allows(self, entry: str, finding: Finding) -> bool:
        if not any(matches_glob(spelling, entry) for spelling in finding.spellings):
            return False
        if entry in finding.spellings:
            return True
        if not _keeps_to_hosts(entry, finding.hosts):
            return False
        if finding.risk != "dangerous":
            return True
        # A wildcard never stands for the danger: it takes `git push -f *`, not `git *`, to force a push.
        return not finding.writes_outside and finding.rule in self._rules_of(entry)

    def _rules_of(self, entry: str) -> set[str]:
        if entry not in self._entry_rules:
            spelled = assess(Command(entry.replace(" *", " x").replace("*", "")), self._disk)
            self._entry_rules[entry] = {finding.rule for finding in spelled.findings}
        return self._entry_rules[entry]


def _keeps_to_hosts(entry: str, hosts: tuple[str, ...]) -> bool:
    """In an entry that names a host, such as `curl http://localhost*`, no wildcard stands for another."""
    named = re.findall(r"://([\w.*-]*\w)", entry) or re.findall(r"localhost|127\.0\.0\.1", entry)
    return not named or all(any(fnmatchcase(host, each.lower()) for each in named) for host in hosts)
