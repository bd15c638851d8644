"""JSON with comments and trailing commas, read with positions so that one member can change in place."""

import json
import re
from typing import Any, NamedTuple

from core.errors import SaysoError

Key = tuple[str, ...]

_MAX_DEPTH = 100
_COMMENT = r"//[^\r\n]*+|/\*(?s:.*?)\*/"
_GAP = re.compile(rf"(?>\s++|{_COMMENT})*+")
_REST_OF_LINE = re.compile(rf"(?>[ \t]++|{_COMMENT})*+(?=\r?\n)")
_STRING = re.compile(r'"(?>[^"\\\n]++|\\["\\/bfnrt]|\\u[0-9a-fA-F]{4})*+"')
_SCALAR = re.compile(
    rf"{_STRING.pattern}|true|false|null|-?(?:0|[1-9][0-9]{{0,99}})(?:\.[0-9]+)?(?:[eE][+-]?[0-9]+)?"
)


class JsoncError(SaysoError):
    def __init__(self, text: str, offset: int, message: str) -> None:
        line = text.count("\n", 0, offset) + 1
        super().__init__(f"line {line}: {message}")


class Value(NamedTuple):
    """A parsed value and its span in the text."""

    data: Any
    start: int
    end: int
    members: tuple["Member", ...] = ()


class Member(NamedTuple):
    """A member of an object or array, with the offsets of its start and of the comma after it."""

    name: str
    start: int
    value: Value
    comma: int | None


def loads(text: str) -> Any:
    """The data of the whole text, which must be an object."""
    return _descend(_with_object(text), ())[0].data


def get(text: str, key: Key) -> Any:
    """The data at `key`, or None. Raises `JsoncError`, as the other functions do."""
    parent, rest = _descend(text := _with_object(text), key)
    member = _member(text, parent, rest[0])
    return member.value.data if member and len(rest) == 1 else None


def put(text: str, key: Key, data: object) -> str:
    """Set the member at `key`, creating the objects on the way to it."""
    parent, (name, *below) = _descend(text := _with_object(text), key)
    for inner in reversed(below):
        data = {inner: data}
    if not (member := _member(text, parent, name)):
        return _insert(text, parent, name, data)
    if member.value.data == data:
        return text
    start, end = member.value.start, member.value.end
    return text[:start] + _render(data, _indent_at(text, member.start), _indent_unit(text)) + text[end:]


def drop(text: str, key: Key) -> str:
    """Remove a member, and any object that this leaves with nothing in it, not even a comment."""
    if get(text, key) is None:
        return text
    parent, (name,) = _descend(text, key)
    index = [member.name for member in parent.members].index(name)
    member = parent.members[index]
    start, end = member.start, member.value.end
    if member.comma is not None:
        text = text[: member.comma] + text[member.comma + 1 :]
    # Its line goes with it, unless something else is on that line.
    before, after = re.search(r"\r?\n[ \t]*\Z", text[:start]), re.match(r"[ \t]*", text[end:])
    end += after.end() if after else 0
    text = text[: before.start() if before and text[end] in "\r\n" else start] + text[end:]
    if member.comma is None and index and (comma := parent.members[index - 1].comma):
        text = text[:comma] + text[comma + 1 :]
    if len(key) > 1 and re.match(r"\{\s*\}", text[parent.start :]):
        return drop(text, key[:-1])
    return text


def _with_object(text: str) -> str:
    if not _GAP.fullmatch(text):
        return text
    return text + ("\n" if text and not text.endswith("\n") else "") + "{}\n"


def _descend(text: str, key: Key) -> tuple[Value, Key]:
    """The deepest object that exists on the way to `key`, and what is left of the key."""
    parent = _value(text, _skip(text, 0), 0)
    if (end := _skip(text, parent.end)) < len(text):
        raise JsoncError(text, end, "there is more text after the closing bracket")
    if not isinstance(parent.data, dict):
        raise JsoncError(text, parent.start, "the settings must be an object, in `{}`")
    while len(key) > 1 and (member := _member(text, parent, key[0])) and member.value.data is not None:
        if not isinstance(member.value.data, dict):
            raise JsoncError(text, member.start, f'"{member.name}" must be an object, in `{{}}`')
        parent, key = member.value, key[1:]
    return parent, key


def _member(text: str, parent: Value, name: str) -> Member | None:
    found = [member for member in parent.members if member.name == name]
    if len(found) > 1:
        raise JsoncError(text, found[1].start, f'"{name}" is there twice; merge the two')
    return found[0] if found else None


def _insert(text: str, parent: Value, name: str, data: object) -> str:
    """The new member goes first, where it needs no comma on someone else's line."""
    at, unit = parent.start + 1, _indent_unit(text)
    outer = _indent_at(text, parent.start)
    comma = "," if parent.members else ""
    rest_of_line = _REST_OF_LINE.match(text, at)
    if parent.members and not rest_of_line:
        return f"{text[:at]}{_dump(name)}: {_dump(data)}, {text[at:].lstrip(' ')}"
    indent = _indent_at(text, parent.members[0].start) if parent.members else outer + unit
    at, closing = (rest_of_line.end(), "") if rest_of_line else (at, "\n" + outer)
    return f"{text[:at]}\n{indent}{_dump(name)}: {_render(data, indent, unit)}{comma}{closing}{text[at:]}"


def _render(data: object, indent: str, unit: str) -> str:
    if not isinstance(data, dict) or not data:
        return _dump(data)
    inner = indent + unit
    lines = ",\n".join(f"{inner}{_dump(name)}: {_render(item, inner, unit)}" for name, item in data.items())
    return f"{{\n{lines}\n{indent}}}"


def _dump(data: object) -> str:
    return json.dumps(data, ensure_ascii=False)


def _indent_at(text: str, offset: int) -> str:
    line = text[text.rfind("\n", 0, offset) + 1 : offset]
    return line.removesuffix(line.lstrip(" \t"))


def _indent_unit(text: str) -> str:
    first = re.search(r'(?m)^([ \t]+)"', text)
    return first[1] if first else "  "


def _skip(text: str, at: int) -> int:
    gap = _GAP.match(text, at)
    return gap.end() if gap else at


def _value(text: str, start: int, depth: int) -> Value:
    if scalar := _SCALAR.match(text, start):
        return Value(json.loads(scalar[0], strict=False), start, scalar.end())
    if not (closer := {"{": "}", "[": "]"}.get(text[start : start + 1])):
        raise JsoncError(text, start, "expected a value, such as text in double quotes")
    if depth > _MAX_DEPTH:
        raise JsoncError(text, start, "this is nested too deeply")
    members: list[Member] = []
    at = _skip(text, start + 1)
    while not text.startswith(closer, at):
        if at == len(text):
            raise JsoncError(text, start, f"this `{text[start]}` is never closed")
        name, value_start = _name(text, at) if closer == "}" else ("", at)
        value = _value(text, value_start, depth + 1)
        after = _skip(text, value.end)
        has_comma = text.startswith(",", after)
        if not has_comma and text[after : after + 1] not in (closer, ""):
            raise JsoncError(text, after, f"expected `{closer}` here, or a comma before this")
        members.append(Member(name, at, value, after if has_comma else None))
        at = _skip(text, after + 1) if has_comma else after
    if closer == "]":
        return Value([member.value.data for member in members], start, at + 1)
    return Value({member.name: member.value.data for member in members}, start, at + 1, tuple(members))


def _name(text: str, start: int) -> tuple[str, int]:
    if not (name := _STRING.match(text, start)):
        raise JsoncError(text, start, "expected a name in double quotes")
    if not text.startswith(":", colon := _skip(text, name.end())):
        raise JsoncError(text, start, "expected `:` after the name")
    return json.loads(name[0], strict=False), _skip(text, colon + 1)
