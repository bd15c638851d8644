"""The one decision function, which the live gate and the dry run share."""

from functools import partial
from typing import TYPE_CHECKING

from msgspec.structs import replace

from core.policy.actions import Action, Command, describe_destination
from core.policy.verdicts import Decision, Part, PolicyContext
from core.text.display import code_span

if TYPE_CHECKING:
    from core.policy.findings import Finding
    from core.policy.placement import Placement

_RISKS = ("read-only", "unrecognised", "dangerous")


def decide(action: Action, context: PolicyContext) -> Decision:
    """Whether `action` may go ahead. The first step that applies gives the verdict."""
    # The rules and the shell analysis load on the first decision, not when Sayso starts.
    from core.policy.assess import assess, connection, without_sandbox
    from core.policy.findings import UNCOVERED
    from core.policy.grant_matcher import GrantMatcher
    from core.policy.grants import ALL_EDITS
    from core.policy.irreversible import UNSAVED, irreversible
    from core.policy.placement import Placement
    from core.policy.searches import SecretFinder
    from core.policy.shell.disk import Disk

    approvals = context.settings.approvals
    disk = Disk(context)
    assessment, finder = assess(action, disk), SecretFinder(disk)
    placement = Placement(action, assessment, finder, disk) if isinstance(action, Command) else None
    confinement = placement.confinement if placement else None
    findings = list(dict.fromkeys([*irreversible(action, assessment, disk), *assessment.findings]))
    if confinement and (unsaved := tuple(each.text for each in findings if each.rule == UNSAVED)):
        confinement = replace(confinement, overwrites=unsaved)
    if confinement is None:
        findings = [without_sandbox(finding, finder, disk) for finding in findings]
    connections = list(map(connection, confinement.destinations)) if confinement else []
    own, findings = findings, [*findings, *connections]
    matcher = GrantMatcher(assessment, disk)
    sources = {finding: matcher.source(finding) for finding in findings}
    uncovered = [finding for finding in findings if finding.risk != "read-only" and not sources[finding]]
    worst = max(uncovered or own, key=_severity)
    risk = max(findings, key=_severity).risk
    parts = tuple(Part(f.text, f.risk, f.rule, f.reason, granted=bool(sources[f])) for f in findings)
    decision = partial(Decision, risk=risk, parts=parts)

    if worst.is_hardline:
        return decision(verdict="hardline-deny", rule=worst.rule, reason=worst.reason)
    if glob := assessment.denied_by:
        reason = f"It matches {code_span(glob)} in your approvals.deny."
        return decision(verdict="user-deny", rule=f"approvals.deny: {glob}", reason=reason)
    if context.mode == "plan" and not assessment.is_read_only:
        return decision(verdict="plan-deny", rule="plan", reason="Plan mode allows only reading.")

    unlisted = [finding for finding in uncovered if finding.is_connection]
    if refused := [each.text for each in unlisted if each.text in context.refused_destinations]:
        reason = f"A connection to {describe_destination(refused[0])} got no yes earlier in this turn."
        return decision(verdict="user-deny", rule="refused-earlier", reason=reason)

    decision = partial(decision, confinement=confinement, unlisted=tuple(each.text for each in unlisted))
    if glob := assessment.asked_by:
        reason = f"It matches {code_span(glob)} in your approvals.ask."
        asked = decision(verdict="ask-approval", rule=f"approvals.ask: {glob}", reason=reason)
        return _for_surface(asked, placement, context)
    if action.ask_reason:
        asked = decision(verdict="ask-approval", rule="agent-rule", reason=action.ask_reason)
        return _for_surface(asked, placement, context)
    if placement and (needing := [finding for finding in own if not placement.covers(finding)]) != own:
        if not (needing or unlisted):
            return decision(verdict="allow", rule="sandbox", reason=placement.why_allowed)
        uncovered = [finding for finding in uncovered if not placement.covers(finding)]
        worst = max(uncovered or needing, key=_severity)

    objection = placement.objection if placement else None
    grants = () if objection or not uncovered else matcher.offer(uncovered)
    is_covered = not uncovered and not objection
    # A setting that approves everything lets a command out, or opens a public host, only where a grant could.
    stays_in = not (unlisted or (placement and placement.leaves_sandbox))
    may_approve = is_covered or stays_in or (bool(grants) and all(each.rule == "host" for each in unlisted))
    if may_approve and (context.yolo or approvals.mode == "off"):
        rule = "yolo" if context.yolo else "approvals.mode"
        return decision(verdict="allow", rule=rule, reason="Approvals are turned off.")
    if is_covered and (source := sources[worst]):
        return decision(verdict="allow", rule=source, reason=_why_covered(source))
    if is_covered:
        return decision(verdict="allow", rule=worst.rule, reason=worst.reason)
    key = "mode" if context.surface == "interactive" else f"{context.surface}_mode"
    if may_approve and getattr(approvals, key) == "approve":
        rule = f"approvals.{key}"
        return decision(verdict="allow", rule=rule, reason=f"Nobody is present, and {rule} approves.")

    rule, reason = worst.rule, worst.reason
    if placement and rule == "unrecognised":  # that alone is no cause to ask in `auto`
        reason = placement.cause or reason
    if objection:
        is_grave = worst.risk == "dangerous" or worst.rule in ("secret", UNCOVERED)
        rule, reason = (rule, f"{reason} {objection[1]}") if is_grave else objection
    if context.surface != "interactive":
        rule = f"approvals.{key}"
    all_edits = ALL_EDITS if uncovered and all(each.is_plain_edit for each in uncovered) else None
    asked = decision(verdict="ask-approval", rule=rule, reason=reason, grants=grants, all_edits=all_edits)
    if placement and getattr(approvals, key) == "smart":
        asked = _with_review(asked, uncovered, placement, context)
    return _for_surface(asked, placement, context)


def _with_review(
    asked: Decision, uncovered: list["Finding"], placement: "Placement", context: PolicyContext
) -> Decision:
    """Let the reviewer see a command first, if its yes is safe to act on."""
    has_policy = bool(context.settings.approvals.smart_policy.strip())
    if any(each.needs_person or (each.risk == "dangerous" and not has_policy) for each in uncovered):
        return asked
    # A `smart_policy` is a rule of the user's, so what it clears runs as an allowlisted command would.
    if has_policy and context.mode != "auto" and all(each.rule != "secret-search" for each in uncovered):
        return replace(asked, reviewable=True)
    confinement = placement.if_cleared
    return replace(asked, reviewable=confinement is not None, if_cleared=confinement)


def _for_surface(asked: Decision, placement: "Placement | None", context: PolicyContext) -> Decision:
    """Tell the person where a command will run or, if nobody is present, turn the prompt into a denial."""
    if context.surface == "interactive":
        return replace(asked, reason=f"{asked.reason} {placement.notice if placement else ''}".rstrip())
    reason = f"{asked.reason} Nobody is present to approve it."
    return replace(asked, verdict="unattended-deny", reason=reason, grants=(), all_edits=None)


def warm_up(context: PolicyContext) -> None:
    """Load what the first decision needs. Call it while waiting for something else, such as the model."""
    decide(Command("ls | touch a; rm -r b"), context)


def _severity(finding: "Finding") -> tuple[bool, int, bool, bool]:
    return finding.is_hardline, _RISKS.index(finding.risk), finding.needs_person, bool(finding.folder_reads)


def _why_covered(source: str) -> str:
    setting, _, entry = source.partition(": ")
    if entry:
        return f"It matches {code_span(entry)} in your {setting}."
    return (
        "You allowed this earlier." if source == "grant" else "This session accepts edits in the workspace."
    )
