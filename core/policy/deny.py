"""Matching `approvals.deny`: against the whole command, each call in it, and each database statement."""

import re
import shlex
from collections.abc import Iterable, Iterator
from fnmatch import fnmatchcase
from functools import lru_cache
from itertools import pairwise

from core.policy import databases
from core.policy.patterns import Shape
from core.policy.shell.calls import Analysis, Arg, Call
from core.policy.shell.options import parse_options
from core.policy.shell.tokens import Redirect, Token, Word

_SYNONYMS = {
    "rm": {"-r": "--recursive", "-f": "--force"},
    "git": {"-f": "--force", "-d": "--delete"},
    "chmod": {"-r": "--recursive"},
    "chown": {"-r": "--recursive"},
}
_LEADING_KEYWORDS = ("{", "!", "if", "then", "elif", "else", "while", "until", "do", "time")
_TALKERS = ("echo", "printf", "grep", "egrep", "fgrep", "rg", "ag")
_MESSAGE_FLAGS = {
    "git": "-mSG< --message< --grep<",
    "hg": "-m< --message<",
    "gh": "-tb< --title< --body< --notes< --search<",
    "glab": "-tdm< --title< --description< --message<",
}


def fits(text: str, glob: str) -> bool:
    """fnmatch, except that a last ` *` is optional."""
    return fnmatchcase(text, glob) or (glob.endswith(" *") and fnmatchcase(text, glob[:-2]))


def denying_glob(globs: Iterable[str], analysis: Analysis) -> str | None:
    prose = {id(arg.word) for call in analysis.calls for arg in _prose(call)}
    pipelines = [each for tokens in analysis.scripts for each in _pipelines(tokens)]
    scripts = {_tight(_render(tokens, prose)) for tokens in (*analysis.scripts, *pipelines)}
    statements = [statement for call in analysis.calls for statement in databases.statements(call)]
    for glob in globs:
        pattern = _folded(glob)
        if (
            any(fits(script, _tight(pattern)) for script in scripts)
            or denies_statement(glob, statements)
            or any(_denies_call(pattern, call, prose) for call in analysis.calls if call.args)
        ):
            return glob
    return None


def denies_statement(glob: str, statements: list[str]) -> bool:
    return any(fits(_folded(each) + end, _folded(glob)) for each in statements for end in ("", ";"))


def _folded(text: str) -> str:
    return " ".join(text.lower().split())


def _tight(text: str) -> str:
    """Spaces around operators do not count."""
    return re.sub(" ?([|;&<>]) ?", r"\1", _folded(text))


def _render(tokens: list[Token], prose: set[int]) -> str:
    """The script as written, without its comments, heredocs and the text that it only mentions."""
    shown = (
        ";" if t == "\n" else t if isinstance(t, str) else "…" if id(t) in prose else t.raw for t in tokens
    )
    return " ".join(shown).strip("; ")


def _pipelines(tokens: list[Token]) -> Iterator[list[Token]]:
    """Each command with a pipe or a redirection, which no single call spells out. Also by basename."""
    written: list[Token] = []
    for token in [*tokens, ";"]:
        if token == "\n" and written[-1:] == ["|"]:
            continue
        if isinstance(token, str) and token not in ("|", "|&"):
            if any(isinstance(each, str | Redirect) for each in written):
                yield written
                yield [_basename(t) if before == "|" else t for before, t in pairwise(["|", *written])]
            written = []
        elif written or not (isinstance(token, Word) and token.raw in _LEADING_KEYWORDS):
            written.append(token)


def _basename(token: Token) -> Token:
    return Word(token.raw.rpartition("/")[2], []) if isinstance(token, Word) else token


def _prose(call: Call) -> list[Arg]:
    """Arguments that are text to print, search for or keep as a message."""
    args = call.args[1:]
    if call.program not in _TALKERS and [arg.text for arg in args[:1]] != ["grep"]:
        args = parse_options(args, _MESSAGE_FLAGS.get(call.program, "")).files
    return [arg for arg in args if arg.word and len(arg.text.split(None, 1)) > 1]


def _denies_call(glob: str, call: Call, prose: set[int]) -> bool:
    path = call.args[0].text.lower()
    names = {path, path.rpartition("/")[2], call.program}
    program, *words = _words(glob) or [""]
    if program.isalnum() and program not in names and " " not in path:
        return False
    # A glob such as `echo *secret*` or `git commit *wip*` is about the text, so that counts.
    head = re.split(r"[*?\[]", glob)[0].split()
    is_about_text = len(head) > (call.program in _MESSAGE_FLAGS)
    args = [arg if is_about_text or id(arg.word) not in prose else Arg("…") for arg in call.args]
    tail = [_folded(arg.text) for arg in args[1:]]
    if any(fits(" ".join([name, *tail]), glob) for name in names):
        return True
    if not words or not any(fnmatchcase(name, program) for name in names):
        return False
    return _fits_in_any_order(words, Call(args, {}, call.folders, call.stdin))


@lru_cache(maxsize=256)
def _words(glob: str) -> list[str]:
    try:
        return shlex.split(glob)
    except ValueError:
        return glob.split()


def _fits_in_any_order(words: list[str], call: Call) -> bool:
    shape = Shape(call)
    given = {flag.lower() for flag in shape.flags if flag.startswith("--") or len(flag) > 2}
    given |= {f"-{letter.lower()}" for letter in shape.letters}
    for short, long in _SYNONYMS.get(call.program, {}).items():
        if short in given or shape.has_flag(long):
            given |= {short, long}
    flags = [word for word in words if word.startswith("-") and len(word) > 1]
    if not all(_is_given(flag, given) for flag in flags):
        return False
    is_open = words[-1].endswith("*")
    if shape.flags and not flags and not is_open:
        return False
    operands = [word for word in words if word not in flags]
    if is_open and words[-1] in flags:
        operands.append("*")
    return any(fits(text, " ".join(operands)) for text in _operand_readings(shape))


def _is_given(flag: str, given: set[str]) -> bool:
    letters = flag[1:].rstrip("*")
    is_cluster = letters.isalnum() and all(f"-{letter}" in given for letter in letters)
    return is_cluster or any(fnmatchcase(each, flag) for each in given)


def _operand_readings(shape: Shape) -> Iterator[str]:
    """The operands, with and without those at the start that may be the values of flags."""
    yield " ".join(shape.operands)
    for first in shape.subcommand_places():
        yield " ".join(shape.operands[first:])
        for second in shape.subcommand_places(first + 1):
            yield " ".join([shape.operands[first], *shape.operands[second:]])
