"""The statements handed to a database client, and which of them lose data."""

import re

from core.policy.rules.programs import DATABASE_CLIENTS
from core.policy.shell.calls import Call
from core.policy.shell.options import parse_options

_STRING_OR_COMMENT = r"(?s)'[^']*+'|--[^\n]*+|/\*(?!!)(?>[^*]|\*(?!/))*+(?:\*/)?"
_DESTRUCTIVE = (
    r"(?i)(?:^|\b(?:begin|then|analyze) |\$ ?|/\*!\d* ?)(?:drop|truncate) \S|^alter .* drop (?!default|not )"
    r"|^flush(?:all|db)\b|\.drop(?:Database)?\(|\.(?:deleteMany|remove)\( ?(?:\{ ?\} ?)?\)|\bdetach delete\b"
)
_CHANGES_ROWS = r"(?i)(?:^|[()] ?)(?:delete |update \S++ )"
_NARROWED = r"(?i)\bwhere\b(?! ?(?:1 ?= ?1|true|1|'' ?= ?'')$)"


def statements(call: Call) -> list[str]:
    if call.program not in DATABASE_CLIENTS:
        return []
    piped = call.stdin.text or ""
    if call.program in ("redis-cli", "valkey-cli"):
        words = parse_options(call.args[1:], "-hpsanu= --user= --pass=", leading=True).operands
        texts = [" ".join(word.text for word in words), *piped.splitlines()]
    else:
        # A line may hold a command of the client's own, which needs no semicolon.
        piped = re.sub(r"(?m)^[\\.].*|^(?i:go)$", r";\g<0>;", piped)
        texts = [*(_without_flag(arg.text) for arg in call.args[1:]), piped]
    return [statement for text in texts for statement in split_statements(text)]


def split_statements(text: str) -> list[str]:
    """Each statement on one line, without comments and with its strings emptied."""
    bare = re.sub(_STRING_OR_COMMENT, lambda match: "''" if match[0][0] == "'" else " ", text)
    return [" ".join(statement.split()) for statement in bare.split(";") if statement.strip()]


def loses_data(statement: str) -> bool:
    if re.search(_DESTRUCTIVE, statement):
        return True
    return bool(re.search(_CHANGES_ROWS, statement) and not re.search(_NARROWED, statement))


def _without_flag(text: str) -> str:
    return re.sub(r"^(?:--[\w-]+=|-[a-zA-Z]{0,3}?[ceqQ](?=.))", "", text)
