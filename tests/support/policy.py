"""Asking the policy about commands, none of which is run."""

from pathlib import Path

from msgspec.structs import replace

from core.config.settings import ApprovalSettings, SandboxSettings, Settings
from core.policy.actions import Command
from core.policy.decide import decide
from core.policy.selfcheck import EXAMPLE_CONTEXT

CASES = Path(__file__).parents[1] / "core" / "policy" / "cases"


def cases(name):
    lines = (CASES / f"{name}.txt").read_text(encoding="utf-8").splitlines()
    return [line.replace("⏎", "\n").replace("⇥", "\t") for line in lines]


def judge(action, *, allowlist=(), approvals=None, deny=(), grants=(), writable=(), readable=(), **context):
    """Decide in /home/user/project on an empty disk, unless `context` says otherwise."""
    settings = Settings(
        approvals=ApprovalSettings(deny=tuple(deny), **approvals or {}),
        command_allowlist=tuple(allowlist),
        sandbox=SandboxSettings(writable=writable, readable=readable),
    )
    return decide(
        Command(action) if isinstance(action, str) else action,
        replace(EXAMPLE_CONTEXT, settings=settings, grants=frozenset(grants), **context),
    )
