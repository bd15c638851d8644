"""Entries for `command_allowlist`, from what a person keeps approving."""

from collections import Counter
from collections.abc import Iterator

from msgspec.structs import replace

from core.policy.actions import Command
from core.policy.decide import decide
from core.policy.deny import matches_glob
from core.policy.patterns import DANGEROUS, HARDLINE
from core.policy.verdicts import PolicyContext
from core.redaction import MARK


def suggest(approved: list[Command], denied: list[Command], context: PolicyContext) -> Counter[str]:
    """Each entry that would have spared a prompt, with how many. Nothing that was denied would match one."""
    asking = replace(context.settings.approvals, mode="manual")
    context = replace(context, settings=replace(context.settings, approvals=asking))
    counts: Counter[str] = Counter()
    for command, times in Counter(approved).items():
        counts.update(dict.fromkeys(_entries(command, context), times))
    for command in set(denied):
        for entry in _covering(list(counts), command, context):
            del counts[entry]
    return counts


def _entries(command: Command, context: PolicyContext) -> Iterator[str]:
    decision = decide(Command(command.text), replace(context, cwd=command.cwd or context.cwd))
    if decision.risk == "dangerous" or any(part.rule == "secret" for part in decision.parts):
        return
    wide = [f"{grant.label} *" for grant in decision.grants if grant.key.startswith("command:")]
    yield from _covering([entry for entry in wide if not _has_dangerous_uses(entry)], command, context)
    # The record holds the command as it was shown, which may not be quite what ran.
    is_literal = not any(sign in command.text for sign in (*"*?[\\\n", MARK))
    if decision.grants and not wide and is_literal:
        yield command.text


def _has_dangerous_uses(entry: str) -> bool:
    return any(matches_glob(example, entry) for rule in (*HARDLINE, *DANGEROUS) for example in rule.matches)


def _covering(entries: list[str], command: Command, context: PolicyContext) -> list[str]:
    """The entries that cover a part of the command."""

    def covers(entry: str) -> bool:
        settings = replace(context.settings, command_allowlist=(entry,))
        trial = replace(context, settings=settings, grants=frozenset(), cwd=command.cwd or context.cwd)
        return any(part.granted for part in decide(Command(command.text), trial).parts)

    return list(filter(covers, entries))
