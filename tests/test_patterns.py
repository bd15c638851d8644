"""Regular expressions that every supported Python matches alike."""

import ast
import re
from pathlib import Path
from re import _constants, _parser

TOP = Path(__file__).parent.parent
POSSESSIVE_GROUP = re.compile(r"\)([*+?]|\{[0-9,]+\})\+")


def texts_in(node):
    """The string literals, with a letter for each field of an f-string."""
    if isinstance(node, ast.JoinedStr):
        yield "".join(part.value if isinstance(part, ast.Constant) else "x" for part in node.values)
    elif isinstance(node, ast.Constant) and isinstance(node.value, str | bytes):
        yield node.value if isinstance(node.value, str) else node.value.decode("latin-1")
    else:
        for child in ast.iter_child_nodes(node):
            yield from texts_in(child)


def has_unsafe_repeat(parsed):
    if not isinstance(parsed, tuple | list | _parser.SubPattern):
        return False
    if isinstance(parsed, tuple) and parsed[0] is _constants.POSSESSIVE_REPEAT:
        body = parsed[1][2]
        if body.getwidth() != (1, 1) and [kind for kind, _ in body] != [_constants.ATOMIC_GROUP]:
            return True
    return any(map(has_unsafe_repeat, parsed))


def test_a_possessive_group_is_atomic():
    """Before 3.11.5, `(?:ab?c)*+` keeps part of a failed round, and so matches "aca". `(?>` does not."""
    files = [
        file for name in ("core", "acp_server", "transport_plugins") for file in (TOP / name).rglob("*.py")
    ]
    sources = (file.read_text("utf-8") for file in files)
    texts = (
        text for source in sources if re.search(r"[*+?}]\+", source) for text in texts_in(ast.parse(source))
    )
    patterns = list(filter(POSSESSIVE_GROUP.search, texts))
    assert patterns
    assert [pattern for pattern in patterns if has_unsafe_repeat(_parser.parse(pattern))] == []
