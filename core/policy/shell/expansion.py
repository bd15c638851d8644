"""Turns words into arguments: braces, `~`, variables, substitutions, splitting and quotes."""

import re
from collections.abc import Callable
from functools import reduce
from itertools import groupby, product
from math import prod

from msgspec import Struct

from core.policy.rules.variables import is_harmless_to_show, sounds_secret
from core.policy.shell.calls import CLEAN, Arg, Stream, Taints
from core.policy.shell.limits import Limits
from core.policy.shell.tokens import Computed, Piece, Substitution, Text, Variable, Word

_SPECIAL = frozenset("{~*?[")
_MAX_ALTERNATIVES = 128
_BRACES = r"\{([^{},]*+(?>,[^{},]*+)++|[0-9]{1,4}\.\.[0-9]{1,4}|[a-z]\.\.[a-z]|[A-Z]\.\.[A-Z])\}"
_NUMBER = "[-+]?[0-9]{1,4000}+"
_SEQUENCE = rf"\{{({_NUMBER}|[a-zA-Z])\.\.({_NUMBER}|[a-zA-Z])(?:\.\.({_NUMBER}))?\}}"
_TOO_MANY = 10**12
# Stands for a piece that is not bare text while braces are matched. No command can hold it.
_PLACEHOLDER = "\0"


class Expander(Struct):
    """Expands words with the variables that are known at one point of a script."""

    variables: dict[str, Arg]
    substitute: Callable[[Substitution], Stream]
    limits: Limits
    inherits_secret: Callable[[str], bool]

    def fields(self, word: Word) -> list[Arg]:
        """The arguments that a word becomes."""
        match word.pieces:
            case [Text(text)] if _SPECIAL.isdisjoint(text):
                return [Arg(text, word=word)]
        alternatives = _expand_braces(word.pieces)
        if alternatives is None:
            self.limits.spend_on_braces(_count_spellings(_shape(word.pieces)) * len(word.raw))
            return [Arg(word.raw, known=False, taints=self.value(word).taints, word=word)]
        self.limits.spend(len(word.raw) * (len(alternatives) - 1))
        return [_join(field, word) for pieces in alternatives for field in self._split(pieces)]

    def value(self, word: Word) -> Arg:
        """A word as one string, as in an assignment or a heredoc."""
        parts = [self._piece(piece) for piece in self._tilde(word.pieces)]
        return _join([(part, False) for part in parts], word)

    def _split(self, pieces: list[Piece | Arg]) -> list[list[tuple[Arg, bool]]]:
        """Each field as its parts, and whether wildcards work in them."""
        fields: list[list[tuple[Arg, bool]]] = [[]]
        for piece in self._tilde(pieces):
            part = self._piece(piece)
            is_bare = not (isinstance(piece, Arg) or piece.quoted)
            if not is_bare or isinstance(piece, Text) or part.glob or not (part.text or part.known):
                fields[-1].append((part, is_bare))
                continue
            for index, text in enumerate(re.split("[ \t\n]+", part.text)):
                if index:
                    fields.append([])
                if text or not part.known:
                    known = part.known and "\\" not in text
                    fields[-1].append((Arg(text, known, "", part.taints, stream=part.stream), True))
        return [field for field in fields if field]

    def _tilde(self, pieces: list[Piece | Arg] | list[Piece]) -> list[Piece | Arg]:
        match pieces:
            case [Text(text, quoted=False), *rest] if text.startswith("~") and ("/" in text or not rest):
                user, slash, path = text[1:].partition("/")
                guess = Arg("/root" if user == "root" else f"/home/{user}", known=False)
                home = guess if user else self._variable(Variable("HOME", quoted=True))
                return [home, Text(slash + path, quoted=False), *rest]
        return list(pieces)

    def _piece(self, piece: Piece | Arg) -> Arg:
        match piece:
            case Text(text):
                return Arg(text)
            case Variable():
                value = self._variable(piece)
            case Substitution():
                value = _substituted(piece, self.substitute(piece))
            case Computed(inner):
                taints = CLEAN.union(*(self._piece(each).taints for each in inner))
                value = Arg("$((…))", known=False, taints=taints)
            case _:
                value = piece
        self.limits.spend(len(value.text))
        return value

    def _variable(self, variable: Variable) -> Arg:
        name, modifier = variable.name, variable.modifier
        value = self.variables.get(name)
        if value is None:
            is_harmless = is_harmless_to_show(name) and not self.inherits_secret(name)
            taints: Taints = CLEAN if is_harmless else frozenset(["environment"])
            if sounds_secret(name):
                taints |= {"secret"}
            default = modifier.lstrip(":")[1:] if modifier.startswith(("-", ":-")) else ""
            return Arg(default or f"${name}", known=False, taints=taints)
        if not modifier or (value.text and modifier.startswith((":?", "?", ":-", "-"))):
            return value
        return Arg(value.text if modifier == "%/" else f"${name}", known=False, taints=value.taints)


def _substituted(substitution: Substitution, output: Stream) -> Arg:
    if substitution.is_file:
        return Arg("/dev/fd/63", taints=output.taints, stream=output)
    text = "$(…)" if output.text is None else output.text.rstrip("\n")
    return Arg(text, output.known, taints=output.taints, stream=output if output.files else None)


def _join(parts: list[tuple[Arg, bool]], word: Word) -> Arg:
    is_glob = any(part.glob or (active and _has_any(part.text, "*?[")) for part, active in parts)
    text = "".join(part.text for part, _ in parts)
    glob = ""
    if is_glob and text not in ("[", "[["):
        glob = "".join(part.glob or (part.text if active else _escape(part.text)) for part, active in parts)
    return Arg(
        text,
        all(part.known for part, _ in parts),
        glob,
        CLEAN.union(*(part.taints for part, _ in parts)),
        word,
        parts[0][0].stream if len(parts) == 1 else None,
    )


def _escape(text: str) -> str:
    return re.sub(r"[*?\[]", r"[\g<0>]", text)


def _has_any(text: str, characters: str) -> bool:
    return any(character in text for character in characters)


def _is_bare(piece: Piece) -> bool:
    return isinstance(piece, Text) and not piece.quoted


def _shape(pieces: list[Piece]) -> str:
    return "".join(
        piece.text if isinstance(piece, Text) and not piece.quoted else _PLACEHOLDER for piece in pieces
    )


def _count_spellings(shape: str) -> int:
    """How many words bash makes of a word's braces, without making them. It stops at `_TOO_MANY`."""
    # For the word and each open brace: the words of its finished alternatives, and those of its current one.
    levels = [[0, 1]]
    for token in re.finditer(rf"{_SEQUENCE}|[{{,}}]", shape):
        count = 1
        if token[0] == "{":
            levels.append([0, 1])
        elif token[0] == "," and len(levels) > 1:
            levels[-1] = [sum(levels[-1]), 1]
        elif token[0] == "}" and len(levels) > 1:
            count = sum(levels.pop())
        elif token[1]:
            first, last = (ord(end) if end.isalpha() else int(end) for end in token.group(1, 2))
            count = abs(last - first) // (abs(int(token[3] or 1)) or 1) + 1
        levels[-1][1] = min(levels[-1][1] * count, _TOO_MANY)
    return reduce(lambda total, level: min(total * sum(level), _TOO_MANY), levels, 1)


def _expand_braces(pieces: list[Piece]) -> list[list[Piece | Arg]] | None:
    """Every spelling of `a{b,c}` or `{1..3}`. None for nested, huge or irregular braces."""
    shape = _shape(pieces)
    inside = shape.partition("{")[2].rpartition("}")[0]
    if "," not in inside and ".." not in inside:
        return [list(pieces)]
    chunks = re.split(_BRACES, shape)
    leftover = "".join(chunks[::2])
    if _has_any(leftover, "{}"):
        # `HEAD@{1}..HEAD@{0}` is plain text.
        is_plain = len(chunks) == 1 and re.fullmatch(r"(?>[^{},]|\{\w*+\})*+", shape)
        return [list(pieces)] if is_plain else None
    choices = [_alternatives(chunk) if index % 2 else [chunk] for index, chunk in enumerate(chunks)]
    # Braces come first, so they can put together the name of a variable.
    splices = "$" in shape or re.search(r"\$\w*+\{", _spelling(pieces))
    if splices or len(choices) > 32 or prod(map(len, choices)) > _MAX_ALTERNATIVES:
        return None
    holes = iter([piece for piece in pieces if not _is_bare(piece)])
    filled = [
        [[next(holes) if c == _PLACEHOLDER else c for c in text] for text in texts] for texts in choices
    ]
    return [_pieces([atom for atoms in spelling for atom in atoms]) for spelling in product(*filled)]


def _spelling(pieces: list[Piece]) -> str:
    return "".join("$" if isinstance(p, Variable) else p.text if isinstance(p, Text) else "." for p in pieces)


def _alternatives(body: str) -> list[str]:
    if "," in body:
        return body.split(",")
    first, last = body.split("..")
    low, high = (int(first), int(last)) if first.isdigit() else (ord(first), ord(last))
    steps = range(low, high + 1) if low <= high else range(low, high - 1, -1)
    width = max((len(end) for end in (first, last) if len(end) > 1 and end.startswith("0")), default=0)
    return [str(step).zfill(width) if first.isdigit() else chr(step) for step in steps]


def _pieces(atoms: list[Piece | str]) -> list[Piece | Arg]:
    pieces: list[Piece | Arg] = []
    for is_text, run in groupby(atoms, lambda atom: isinstance(atom, str)):
        if is_text:
            pieces.append(Text("".join(map(str, run)), quoted=False))
        else:
            pieces += (atom for atom in run if not isinstance(atom, str))
    return pieces
