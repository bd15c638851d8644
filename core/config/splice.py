"""Changing one key in YAML text. Every comment stays, and so does each character outside that key."""

import re
import sys
from collections.abc import Iterator

import yaml

from core.config import tree
from core.config.errors import ConfigError, UnreadableError
from core.config.schema import Key
from core.config.tree import Entry, Mapping, Node, Scalar, Sequence

_INDENT = 2
# YAML takes it for a line end, so it is written as the line end that the rest of this module looks for.
_LONE_CR = re.compile(r"\r(?!\n)")


def put(text: str, key: Key, value: object) -> str:
    """Raises `ConfigError` rather than change anything else."""
    text = _LONE_CR.sub("\n", text)
    document = tree.parse(text)
    wanted = _leaves_outside(document, key) | dict(_leaves(tree.parse(_flow(value)), key))
    return _checked(_put(text, document, key, value), wanted, key)


def drop(text: str, key: Key) -> str:
    text = _LONE_CR.sub("\n", text)
    document = tree.parse(text)
    parent = tree.find(document, key[:-1])
    if not isinstance(parent, Mapping) or key[-1] not in parent.entries:
        return text
    entry = parent.entries[key[-1]]
    start, end = entry.key.span.start, _end(text, entry.value)
    if not parent.flow:
        start, end = _line_start(text, start), _line_end(text, end) + 1
    elif comma := re.match(r"(?>\s|#.*)*+, *", text[end:]):
        end += comma.end()
    elif comma := re.search(r", *\Z", text[:start]):
        start = comma.start()
    return _checked(_replace(text, document, start, end, ""), _leaves_outside(document, key), key)


def _put(text: str, document: Node, key: Key, value: object) -> str:
    node, holder, in_flow = document, None, False
    for depth, name in enumerate(key):
        if not isinstance(node, Mapping):
            if not tree.is_null(node):
                place = ".".join(key[:depth]) or "The file"
                raise ConfigError(f"{place} is not a section (line {node.span.line + 1}). Mend or unset it.")
            value = _nested(key[depth:], value)
            break
        entry = node.entries.get(name)
        if entry is None or not _is_written_in(node, entry):
            return _add_entry(text, node, name, _nested(key[depth + 1 :], value))
        in_flow = node.flow
        node, holder = entry.value, entry
    if holder is None:
        return (text.removesuffix("\n") + "\n" if text else "") + _block(value, 0).lstrip("\n") + "\n"
    return _replace_value(text, document, holder, value, in_flow)


def _add_entry(text: str, mapping: Mapping, name: str, value: object) -> str:
    own = [entry for entry in mapping.entries.values() if _is_written_in(mapping, entry)]
    if mapping.flow:
        at = _end(text, own[-1].value) if own else mapping.span.end - 1
        return f"{text[:at]}{', ' if own else ''}{_flow(name)}: {_flow(value)}{text[at:]}"
    column = _column(text, (own[0].key if own else mapping).span.start)
    return _after_line(text, _end(text, mapping), _block({name: value}, column))


def _replace_value(text: str, document: Node, entry: Entry, value: object, in_flow: bool) -> str:
    old, start, end = entry.value, entry.key.span.end, _end(text, entry.value)
    column = _column(text, entry.key.span.start) + _INDENT
    if isinstance(old, Sequence) and not old.flow and isinstance(value, list):
        column = _column(text, old.span.start)
        kept = [item.text if isinstance(item, Scalar) else None for item in old.items]
        if value[: len(kept)] == kept:
            return _after_line(text, end, _block(value[len(kept) :], column) if value != kept else "")
    written_inline = in_flow or (not isinstance(old, Scalar) and old.flow and not _is_empty(old))
    new = " " + _flow(value) if written_inline else _block(value, column)
    if new.startswith("\n"):
        # The rest of the line is a comment at most, and it stays beside the key.
        text, new = _after_line(text, end, new), ""
    return _replace(text, document, start, end, ":" + new)


def _replace(text: str, document: Node, start: int, end: int, new: str) -> str:
    """Comments from the replaced stretch move to the lines above it."""
    outside_scalars = list(text[:end])
    for scalar in _scalars(document):
        if start <= scalar.span.start < end:
            outside_scalars[scalar.span.start : scalar.span.end] = " " * (scalar.span.end - scalar.span.start)
    line = _line_start(text, start)
    indent = " " * (len(text[line:]) - len(text[line:].lstrip(" ")))
    comments = re.findall("#.*", "".join(outside_scalars[start:]))
    rescued = "".join(f"{indent}{comment}\n" for comment in comments)
    return text[:line] + rescued + text[line:start] + new + text[end:]


def _checked(text: str, wanted: dict[Key, str], key: Key) -> str:
    try:
        if dict(_leaves(tree.parse(text), ())) == wanted:
            return text
    except UnreadableError:
        pass
    raise ConfigError(
        f"{'.'.join(key)} cannot be changed without changing something else, as happens with YAML "
        "anchors. Nothing was written. Edit the file by hand."
    )


def _leaves(node: Node, key: Key) -> Iterator[tuple[Key, str]]:
    if isinstance(node, Mapping):
        for name, entry in node.entries.items():
            yield from _leaves(entry.value, (*key, name))
    elif isinstance(node, Sequence):
        for index, item in enumerate(node.items):
            yield from _leaves(item, (*key, str(index)))
    elif not node.is_null:
        yield key, node.text


def _leaves_outside(document: Node, key: Key) -> dict[Key, str]:
    return {path: text for path, text in _leaves(document, ()) if path[: len(key)] != key}


def _scalars(node: Node) -> Iterator[Scalar]:
    if isinstance(node, Scalar):
        yield node
    elif isinstance(node, Sequence):
        for item in node.items:
            yield from _scalars(item)
    else:
        for entry in node.entries.values():
            yield entry.key
            yield from _scalars(entry.value)


def _flow(value: object) -> str:
    if isinstance(value, dict):
        return "{" + ", ".join(f"{_flow(name)}: {_flow(item)}" for name, item in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(_flow, value)) + "]"
    if not isinstance(value, str):
        return "null" if value is None else str(value).lower()
    if re.fullmatch(r"[A-Za-z_][\w./-]*|[0-9]+[a-z]\w*", value, re.ASCII) and yaml.safe_load(value) == value:
        return value
    return yaml.safe_dump(value, default_style='"', allow_unicode=True, width=sys.maxsize).strip()


def _block(value: object, column: int) -> str:
    """What follows a key's colon."""
    newline = "\n" + " " * column
    if isinstance(value, dict) and value:
        return "".join(
            f"{newline}{_flow(name)}:{_block(item, column + _INDENT)}" for name, item in value.items()
        )
    if isinstance(value, list) and value:
        return "".join(f"{newline}- {_flow(item)}" for item in value)
    return " " + _flow(value)


def _nested(key: Key, value: object) -> object:
    return {key[0]: _nested(key[1:], value)} if key else value


def _is_empty(node: Mapping | Sequence) -> bool:
    return not (node.entries if isinstance(node, Mapping) else node.items)


def _is_written_in(mapping: Mapping, entry: Entry) -> bool:
    """False for an entry that came from an anchor."""
    return mapping.span.start <= entry.key.span.start < mapping.span.end


def _end(text: str, node: Node) -> int:
    # The span of a `|` block takes in the line breaks after it.
    return len(text[: node.span.end].rstrip())


def _after_line(text: str, offset: int, addition: str) -> str:
    at = _line_end(text, offset)
    return text[:at] + addition + text[at:]


def _line_start(text: str, offset: int) -> int:
    return text.rfind("\n", 0, offset) + 1


def _line_end(text: str, offset: int) -> int:
    return (text + "\n").index("\n", offset)


def _column(text: str, offset: int) -> int:
    return offset - _line_start(text, offset)
