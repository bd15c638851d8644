"""Entries for `command_allowlist`, from what a person keeps approving."""

from collections import Counter
from collections.abc import Iterator

from msgspec.structs import replace

from core.config.settings import is_in_folder
from core.policy.actions import Command
from core.policy.decide import decide
from core.policy.deny import matches_glob
from core.policy.grants import REQUESTERS, scope_of_grant
from core.policy.patterns import DANGEROUS, HARDLINE
from core.policy.verdicts import PolicyContext
from core.text.redaction import MARK


def suggest(approved: list[Command], denied: list[Command], context: PolicyContext) -> Counter[str]:
    """Each entry that would have spared a prompt, with how many. Nothing that was denied would match one."""
    counts: Counter[str] = Counter()
    for command, times in Counter(approved).items():
        counts.update(dict.fromkeys(_entries(command, context), times))
    for command in set(denied):
        for entry in _covering(list(counts), command, context):
            del counts[entry]
    return counts


def _entries(command: Command, context: PolicyContext) -> Iterator[str]:
    cwd = command.cwd or context.cwd
    settings = context.settings.for_folder(cwd)
    settings = replace(settings, approvals=replace(settings.approvals, mode="manual"))
    grants = frozenset(each for each in context.grants if not each.folder or is_in_folder(cwd, each.folder))
    decision = decide(Command(command.text), replace(context, cwd=cwd, settings=settings, grants=grants))
    if decision.risk == "dangerous" or any(part.rule == "secret" for part in decision.parts):
        return
    wide = [_entry(scope) for kind, scope in map(scope_of_grant, decision.grants) if kind == "command"]
    yield from _covering([entry for entry in wide if not _has_dangerous_uses(entry)], command, context)
    # The record holds the command as it was shown, which may not be quite what ran.
    is_literal = not any(sign in command.text for sign in (*"*?[\\\n", MARK))
    if decision.grants and not wide and is_literal:
        yield command.text


def _entry(scope: str) -> str:
    if "git push " in scope:  # a wildcard would stand for more branches
        return scope
    head, _, host = scope.rpartition(" ")
    return f"{head} *://{host}*" if head.endswith(REQUESTERS) else f"{scope} *"


def _has_dangerous_uses(entry: str) -> bool:
    return any(matches_glob(example, entry) for rule in (*HARDLINE, *DANGEROUS) for example in rule.matches)


def _covering(entries: list[str], command: Command, context: PolicyContext) -> list[str]:
    """The entries that cover a part of the command."""

    def covers(entry: str) -> bool:
        settings = replace(context.settings, command_allowlist=(entry,))
        trial = replace(context, settings=settings, grants=frozenset(), cwd=command.cwd or context.cwd)
        return any(part.granted for part in decide(Command(command.text), trial).parts)

    return list(filter(covers, entries))
