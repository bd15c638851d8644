"""The types that rules are written in, and the notation of their patterns.

A pattern is one line: the program, then conditions that must all hold. `a|b` is either, `*` is a wildcard.

    push        the next subcommand is `push`
    -f|--force  this flag is given, anywhere: also as part of `-fu`, or shortened to `--forc`
    has:+*      some operand matches
    !-n         the opposite of the flag or `has:` that follows the `!`

What depends on paths, pipes or SQL has no pattern, and is applied by `core.policy.effects`.
"""

from typing import Literal

from msgspec import Struct


class Rule(Struct, frozen=True):
    """A kind of dangerous or blocked command, with its own examples."""

    name: str
    # A sentence for the person who is asked.
    reason: str
    patterns: str = ""
    # Commands that the rule must match, and near misses that it must not. They are never run.
    matches: tuple[str, ...] = ()
    not_matches: tuple[str, ...] = ()


class Reader(Struct, frozen=True):
    """The uses of a program that only read. `core.policy.shell.options` explains how flags are written."""

    # The only flags that are allowed. Those with `<` name a file whose contents are read.
    flags: str = ""
    # What it shows of the files that are its operands.
    shows: Literal["contents", "names", "nothing"] = "nothing"
    # It has no flag that writes or runs anything, so one that is not in `flags` is allowed too.
    any_flag: bool = False
    # Operands past this many are written to, or set something.
    max_operands: int | None = None
    # It only reads if one of these flags is given...
    needs: str = ""
    # ...or when it has at most this many operands.
    max_operands_without: int = -1
    # Its first operand is a pattern or a script, unless one of these flags supplies that.
    script_flags: str | None = None
    # With one of these flags it goes through folders. `*` is always.
    recursive: str = ""
    # The letters of flags that must stand alone, because the program reads clusters in its own way.
    unclustered: str = ""
    # Every operand must match this regular expression.
    operands: str = ""
