"""Which key the cursor is in. It goes by indentation, because half-typed YAML does not parse."""

import re
from typing import NamedTuple

from core.config.schema import Key

_QUOTED = r""""[^"]*+"|'[^']*+'"""
_KEY = rf"""({_QUOTED}|[^\s"'#{{}}\[\],:][^#{{}}\[\],:]*+):(?=\s|$)"""
_TOKEN = re.compile(rf"{_KEY}|{_QUOTED}|\$\{{[^}}]*+\}}|[{{}}\[,]|(?<!\S)#|[^\s{{}}\[,]++")


class Place(NamedTuple):
    key: Key
    # After that key's colon, as against on a line of its section where a new key could go.
    in_value: bool


def locate(before: str) -> Place | None:
    """`before` is all the text ahead of the cursor. None in a comment or a list."""
    *above, line = before.split("\n")
    if line.lstrip().startswith("- "):
        return None
    key, in_value = list(_sections(above, _indent(line))), False
    # For each open `{`, how many keys lead to it.
    braces: list[int] = []
    for token in _TOKEN.finditer(line):
        if token[1]:
            key.append(token[1].strip().strip("\"'"))
            in_value = True
        elif token[0] == "#" or (token[0] == "[" and "]" not in line[token.end() :]):
            return None
        elif token[0] == "{":
            braces.append(len(key))
            in_value = False
        elif token[0] in ",}" and braces:
            del key[braces.pop() if token[0] == "}" else braces[-1] :]
            in_value = False
    return Place(tuple(key), in_value)


def _sections(lines: list[str], indent: int) -> Key:
    sections: Key = ()
    for line in reversed(lines):
        if _indent(line) < indent and (found := re.match(_KEY, line.lstrip())):
            sections, indent = (found[1].strip().strip("\"'"), *sections), _indent(line)
    return sections


def _indent(line: str) -> int:
    return len(line) - len(line.lstrip(" "))
