"""Matches calls against the patterns of rules. `rules.rule` explains the notation."""

from collections.abc import Iterator
from fnmatch import fnmatchcase
from functools import cache

from core.policy.rules import dangerous, hardline, machine, remote
from core.policy.rules.programs import GIT_FLAGS, VALUED_LETTERS
from core.policy.rules.rule import Rule
from core.policy.shell.calls import Call
from core.policy.shell.options import parse_options

# Every rule that has examples, the most severe first.
HARDLINE = hardline.RULES
DANGEROUS = (*dangerous.RULES, *remote.RULES, *machine.RULES, remote.DESTROYING_VERB)

_MAX_SKIPPED = 16


class ArgumentSummary:
    """A call's arguments as flags and operands, for a program whose flags are not all known."""

    def __init__(self, call: Call) -> None:
        self.flags: set[str] = set()
        self.letters: set[str] = set()
        self.operands: list[str] = []
        # The operands that follow a flag, and so may be its value.
        self._maybe_values: set[int] = set()
        args = call.args[1:]
        if call.program == "git":
            args = parse_options(args, GIT_FLAGS, leading=True).operands
        follows_flag = False
        for text in (arg.text for arg in args):
            is_flag = text.startswith("-") and len(text) > 1 and "--" not in self.flags
            if is_flag:
                self.flags |= {text, text.partition("=")[0]}
                self.letters.update("" if text.startswith("--") else self._cluster(call.program, text))
            elif not (text.startswith("+") and call.program in ("cargo", "rustup")):
                if follows_flag:
                    self._maybe_values.add(len(self.operands))
                self.operands.append(text.lower())
            follows_flag = is_flag and "=" not in text and text != "--"

    def _cluster(self, program: str, text: str) -> str:
        """The letters of `-qbfix` that are flags: `fix` is the value of `-b`."""
        valued = VALUED_LETTERS.get(" ".join([program, *self.operands[:1]]), "")
        end = next((n for n, letter in enumerate(text) if letter in valued), len(text))
        return text[1 : end + 1]

    def may_be_value(self, index: int) -> bool:
        return index in self._maybe_values

    def subcommand_places(self, start: int = 0) -> Iterator[int]:
        """Where among the operands the next subcommand may be."""
        for index in range(start, min(len(self.operands), start + _MAX_SKIPPED)):
            yield index
            if index not in self._maybe_values:
                return

    def has_flag(self, flag: str) -> bool:
        if len(flag) == 2 and flag != "--":
            return flag[1] in self.letters
        if "*" in flag:
            return any(fnmatchcase(given, flag) for given in self.flags)
        shortenings = range(3 if flag.startswith("--") and "=" not in flag else len(flag), len(flag))
        return flag in self.flags or any(flag[:length] in self.flags for length in shortenings)


def matching_rules(call: Call) -> list[Rule]:
    """The rules with a pattern that the call matches."""
    patterns = _patterns_by_program().get(call.program)
    if not patterns:
        return []
    summary = ArgumentSummary(call)
    if summary.flags == {"--help"} and call.args[-1].text == "--help" and len(summary.operands) < 3:
        return []
    return [rule for rule, conditions in patterns if _satisfies(conditions, summary)]


def matches(call: Call, patterns: str) -> bool:
    """Whether the call matches one of the lines of `patterns`."""
    candidates = _by_program(patterns).get(call.program)
    if not candidates:
        return False
    summary = ArgumentSummary(call)
    return any(_satisfies(conditions, summary) for conditions in candidates)


@cache
def _by_program(patterns: str) -> dict[str, list[list[str]]]:
    index: dict[str, list[list[str]]] = {}
    for programs, *conditions in map(str.split, patterns.strip().splitlines()):
        for program in programs.split("|"):
            index.setdefault(program, []).append(conditions)
    return index


@cache
def _patterns_by_program() -> dict[str, list[tuple[Rule, list[str]]]]:
    index: dict[str, list[tuple[Rule, list[str]]]] = {}
    for rule in (*HARDLINE, *DANGEROUS):
        for program, lines in _by_program(rule.patterns).items():
            index.setdefault(program, []).extend((rule, conditions) for conditions in lines)
    return index


def _satisfies(conditions: list[str], summary: ArgumentSummary, start: int = 0) -> bool:
    if not conditions:
        return True
    condition, *rest = conditions
    if not condition.startswith(("-", "has:", "!")):
        places = (n for n in summary.subcommand_places(start) if _is_any(summary.operands[n], condition))
        return any(_satisfies(rest, summary, place + 1) for place in places)
    positive = condition.removeprefix("!")
    if positive.startswith("has:"):
        is_met = any(_is_any(operand, positive.removeprefix("has:")) for operand in summary.operands)
    else:
        is_met = any(map(summary.has_flag, positive.split("|")))
    return is_met == (positive == condition) and _satisfies(rest, summary, start)


def _is_any(text: str, alternatives: str) -> bool:
    return any(
        fnmatchcase(text, each) if "*" in each or "[" in each else text == each
        for each in alternatives.split("|")
    )
