"""What the rules make of an action, before settings and grants come into it."""

from collections.abc import Iterable

from msgspec import Struct

from core.policy.patterns import DANGEROUS, HARDLINE
from core.policy.rules import hardline, remote
from core.policy.rules.rule import Rule
from core.policy.searches import FolderRead
from core.policy.shell.calls import Analysis, Call
from core.policy.verdicts import Grant, Risk
from core.text.display import code_span

_LOCAL_BLOCKS = {hardline.WIPE, hardline.FORMAT_DISK, hardline.SHUTDOWN}
# The rule for a secret that `sandbox.readable` lists.
UNCOVERED = "secret-readable"


class Finding(Struct, frozen=True):
    """One part of an action."""

    text: str
    risk: Risk
    rule: str
    reason: str
    is_hardline: bool = False
    # An allowlist entry or a grant may cover it: its own `grant`, or else one for the exact command.
    is_grantable: bool = True
    grant: Grant | None = None
    # The branch that a push sends without naming it. A grant for the exact text holds only on that branch.
    implied_branch: str = ""
    # The folders whose files it reads without naming them.
    folder_reads: tuple[FolderRead, ...] = ()
    # The hosts that a request goes to. One that cannot be told is `?`.
    hosts: tuple[str, ...] = ()
    # It is a connection from the sandbox, and `text` is the host or port.
    is_connection: bool = False
    # The ways to write it that an entry of `command_allowlist` may match.
    spellings: tuple[str, ...] = ()
    # It changes files outside the workspace.
    writes_outside: bool = False
    # Only a person may judge it, never the reviewer.
    needs_person: bool = False
    # `accept_edits` covers it.
    is_plain_edit: bool = False
    # The call that it is about, if it is about one that is certain.
    call: Call | None = None


class Assessment(Struct, frozen=True):
    """The findings for a whole action."""

    findings: list[Finding]
    # What a grant for exactly this action is made from.
    exact_text: str = ""
    # The entry of `approvals.deny` that matches.
    denied_by: str | None = None
    # What a command would run.
    analysis: Analysis | None = None
    # The entry of `approvals.ask` that matches.
    asked_by: str | None = None

    @property
    def is_read_only(self) -> bool:
        return all(finding.risk == "read-only" for finding in self.findings)


def read_only(text: str, folder_reads: Iterable[FolderRead] = ()) -> Finding:
    return Finding(text, "read-only", "read-only", "It only reads.", folder_reads=tuple(folder_reads))


def unrecognised(text: str, rule: str, reason: str, grant: Grant | None = None) -> Finding:
    return Finding(text, "unrecognised", rule, reason, grant=grant)


def shows_secret(text: str, reason: str) -> Finding:
    return Finding(text, "unrecognised", "secret", reason, needs_person=True)


def secret_read(text: str, path: str) -> Finding:
    return shows_secret(text, f"It reads {code_span(path)}, which may hold secrets.")


def finding_for(rule: Rule, text: str) -> Finding:
    return Finding(text, "dangerous", rule.name, rule.reason, is_hardline=rule in HARDLINE)


def most_severe(text: str, rules: Iterable[Rule], *, is_remote: bool = False) -> Finding | None:
    """The finding for the most severe of `rules`, if there are any."""
    matched = set(rules)
    if is_remote and matched & _LOCAL_BLOCKS:
        matched = matched - _LOCAL_BLOCKS | {remote.ELSEWHERE}
    return next((finding_for(rule, text) for rule in (*HARDLINE, *DANGEROUS) if rule in matched), None)
