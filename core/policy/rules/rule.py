"""A rule, and the notation of its patterns.

A pattern is one line: the program, then conditions that must all hold. `a|b` is either, `*` is a wildcard.

    push        the next subcommand is `push`
    -f|--force  this flag is given, anywhere: also as part of `-fu`, or shortened to `--forc`
    has:+*      some operand matches
    !-n         the opposite of the flag or `has:` that follows the `!`

What depends on paths, pipes or SQL has no pattern, and is applied by `core.policy.effects`.
"""

from msgspec import Struct


class Rule(Struct, frozen=True):
    name: str
    # A sentence for the person who is asked.
    reason: str
    patterns: str = ""
    # Commands that the rule must catch, and near misses that it must not. They are never run.
    catches: tuple[str, ...] = ()
    spares: tuple[str, ...] = ()
