"""How a command that only reads is described. `core.policy.shell.options` explains how flags are written."""

from typing import Literal

from msgspec import Struct


class Reader(Struct, frozen=True):
    # The only flags that are allowed. Those with `<` name a file whose contents are read.
    flags: str = ""
    # What it shows of the files that are its operands.
    shows: Literal["contents", "names", "nothing"] = "nothing"
    # It has no flag that writes or runs anything, so one that is not in `flags` is allowed too.
    any_flag: bool = False
    # Operands past this many are written to, or set something.
    most: int | None = None
    # It only reads if one of these flags is given...
    needs: str = ""
    # ...or when it has at most this many operands.
    or_most: int = -1
    # Its first operand is a pattern or a script, unless one of these flags supplies that.
    script_flags: str | None = None
    # With one of these flags it goes through folders. `*` is always.
    descends: str = ""
    # The letters of flags that must stand alone, because the program reads clusters in its own way.
    unclustered: str = ""
    # Every operand must match this regular expression.
    operands: str = ""
