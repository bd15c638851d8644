"""Gives tokens their structure: lists, pipelines, subshells, branches, loops and functions.

tree-sitter-bash parses an outline of the script, in which each run of words is one placeholder:
`cd src && ls -l | wc` becomes `c && c | c`.
"""

from functools import cache, lru_cache
from itertools import pairwise
from typing import TYPE_CHECKING

from msgspec import Struct

from core.policy.shell.limits import Limits
from core.policy.shell.tokens import Redirect, Text, Token, Word

if TYPE_CHECKING:
    from tree_sitter import Language, Node

_OPENERS = frozenset(["(", "{", "if", "for", "select", "while", "until", "case"])
_CLOSERS = frozenset([")", "}", "fi", "done", "esac"])
_KEYWORDS = _OPENERS | _CLOSERS | {"then", "elif", "else", "do", "function"}
_CASE_ENDS = (";;", ";&", ";;&")
# A command must follow each of these, which tree-sitter-bash does not always insist on.
_NEED_A_COMMAND = frozenset(
    ["(", "{", "if", "then", "elif", "else", "while", "until", "do", "&&", "||", "|", "|&"]
)
_ENDS = _CLOSERS | {"then", "elif", "else", "do", ";", "&", *_CASE_ENDS}


class Phrase(Struct):
    """A simple command, the head of a `for` or `case`, a pattern, or a function's name."""

    words: list[Word] = []
    redirects: list[Redirect] = []
    # Set as it is followed, so that none can be overlooked.
    followed: bool = False


class Script(Struct):
    """A parsed script: its phrases, and the tree that arranges them."""

    # Phrases, operators and keywords, in order.
    items: list[Phrase | str]
    # None if there is no structure to speak of, or if it does not parse.
    tree: "Node | None" = None
    # By their offset in the outline.
    phrases: dict[int, Phrase] = {}
    # The redirections that follow a compound command, by the offset at which it ends.
    redirects: dict[int, Phrase] = {}


def parse(tokens: list[Token], limits: Limits, doubts: list[str]) -> Script:
    script = Script(_group(tokens, doubts))
    if all(isinstance(item, Phrase) or item == "\n" for item in script.items):
        return script
    tree = _parse_outline(_outline(script, limits))
    marks = [item if isinstance(item, str) else "c" for item in script.items if item != "\n"]
    has_empty_body = any(a in _NEED_A_COMMAND and b in _ENDS and a + b != "()" for a, b in pairwise(marks))
    if tree.has_error or has_empty_body:
        doubts.append("it is not valid bash")
    else:
        script.tree = tree
    return script


def _group(tokens: list[Token], doubts: list[str]) -> list[Phrase | str]:
    items: list[Phrase | str] = []
    phrase: Phrase | None = None
    in_test = False
    for token, following in pairwise([*tokens, "\n"]):
        if phrase and in_test:
            phrase.words += _test_words(token)
            in_test = not (isinstance(token, Word) and token.raw == "]]")
            continue
        if isinstance(token, str):
            items.append(token)
            phrase = None
            continue
        raw = token.raw.replace("\\\n", "") if isinstance(token, Word) else ""
        if phrase and _ends_head(items, phrase, raw):
            phrase = None
            if raw == "in":
                items.append(raw)
                continue
        if phrase is None:
            if raw in _KEYWORDS:
                items.append(raw)
                continue
            if _is_prefix(raw, following):
                if raw == "coproc" or (items and items[-1] in ("|", "|&")):
                    doubts.append(f"it uses `{raw}` in an unusual way")
                continue
            if raw in ("in", "]]", "!"):
                doubts.append("it is not valid bash")
            phrase = Phrase()
            items.append(phrase)
            in_test = raw == "[["
        if isinstance(token, Word):
            phrase.words.append(token)
        else:
            phrase.redirects.append(token)
    if in_test:
        doubts.append("a [[ is never closed")
    return items


def _ends_head(items: list[Phrase | str], phrase: Phrase, raw: str) -> bool:
    """Whether this word is a keyword although no separator comes before it."""
    if len(items) < 2 or len(phrase.words) != 1:
        return False
    return (items[-2], raw) in (("case", "in"), ("for", "do"), ("select", "do"), ("function", "{"))


def _is_prefix(raw: str, following: Token) -> bool:
    """Whether this keyword only modifies the command that follows it."""
    after = following if isinstance(following, str) else following.raw
    if raw == "time":
        return after in _OPENERS or after in ("!", "[[")
    return raw in ("!", "coproc") and (after == "(" or not isinstance(following, str))


def _test_words(token: Token) -> list[Word]:
    """Inside `[[ ]]`, operators are words."""
    if isinstance(token, Word):
        return [token]
    if isinstance(token, Redirect):
        return [*_test_words(token.descriptor + token.operator), token.target]
    return [Word(token, [Text(token, quoted=True)])]


def _outline(script: Script, limits: Limits) -> bytes:
    outline = bytearray()
    unclosed: list[str] = []
    after_compound = False
    for item in script.items:
        if isinstance(item, str):
            outline += item.encode() + b" "
            # In a `case`, a parenthesis ends a pattern.
            after_compound = item in _CLOSERS and not (item == ")" and unclosed[-1:] == ["case"])
            if item in _OPENERS:
                unclosed.append(item)
                limits.check_depth(len(unclosed))
            elif after_compound and unclosed:
                unclosed.pop()
        elif after_compound and not item.words:
            script.redirects[len(outline) - 1] = item
        else:
            script.phrases[len(outline)] = item
            outline += b"c "
    return bytes(outline + b"\n")


@lru_cache(maxsize=16)
def _parse_outline(outline: bytes) -> "Node":
    from tree_sitter import Parser

    # A parser belongs to one thread, and costs next to nothing.
    return Parser(_bash()).parse(outline).root_node


@cache
def _bash() -> "Language":
    import tree_sitter_bash
    from tree_sitter import Language

    return Language(tree_sitter_bash.language())
