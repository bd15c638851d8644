"""The one decision function, which the live gate and the dry run share."""

import hashlib

from core.policy.actions import Action, Command, Edit, McpCall, Read
from core.policy.secrets import is_secret
from core.policy.verdicts import Decision, Grant, Part, Situation, Verdict


def decide(action: Action, situation: Situation) -> Decision:
    """Whether `action` may go ahead."""
    approvals = situation.settings.approvals
    part, grants = _assess(action, situation)

    def conclude(verdict: Verdict, rule: str, reason: str, reviewable: bool = False) -> Decision:
        offered = grants if verdict == "ask-approval" else ()
        return Decision(
            verdict=verdict,
            risk=part.risk,
            rule=rule,
            reason=reason,
            parts=(part,),
            grants=offered,
            reviewable=reviewable,
        )

    if situation.mode == "plan" and part.risk != "read-only":
        return conclude("plan-deny", "plan", "Plan mode allows only reading.")
    if situation.yolo or approvals.mode == "off":
        return conclude("allow", "yolo" if situation.yolo else "approvals.mode", "Approvals are off.")
    if part.risk == "read-only":
        return conclude("allow", part.rule, part.reason)
    if grants and situation.grants.issuperset(grants):
        return conclude("allow", "grant", "You allowed this earlier.")
    if isinstance(action, Edit) and situation.mode == "accept_edits":
        return conclude("allow", "accept_edits", "This session accepts edits in the workspace.")
    reviewable = isinstance(action, Command)
    if situation.surface != "interactive":
        key = f"{situation.surface}_mode"
        mode = getattr(approvals, key)
        if mode == "approve":
            return conclude("allow", f"approvals.{key}", "Nobody is present, and the setting approves.")
        reason = "Nobody is present to approve it."
        return conclude("unattended-deny", f"approvals.{key}", reason, reviewable and mode == "smart")
    return conclude("ask-approval", part.rule, part.reason, reviewable and approvals.mode == "smart")


def _assess(action: Action, situation: Situation) -> tuple[Part, tuple[Grant, ...]]:
    match action:
        case Read(path) if not is_secret(situation.resolve(f"{situation.cwd}/{path}")):
            return Part(path, "read-only", "read-only", "It only reads."), ()
        case Command(text):
            grant = Grant("exact:" + hashlib.sha256(ascii(text).encode()).hexdigest(), "this exact command")
            return Part(text, "unrecognised", "unrecognised", "No rule knows this command."), (grant,)
        case McpCall(server, tool):
            grant = Grant(f"mcp:{server}/{tool}", f"{tool} on {server}")
            return Part(grant.label, "unrecognised", "mcp", "It calls an MCP tool."), (grant,)
    return Part(type(action).__name__, "unrecognised", "unrecognised", "It needs your approval."), ()
