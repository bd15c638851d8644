"""Matches `approvals.deny` and `approvals.ask` against a command, its calls and its database statements."""

import posixpath
import re
import shlex
from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase
from functools import lru_cache
from itertools import pairwise

from core.config.command_rules import globs_of
from core.policy import databases
from core.policy.patterns import ArgumentSummary
from core.policy.shell import guesses
from core.policy.shell.calls import Analysis, Arg, Call, program_name
from core.policy.shell.files import normalise
from core.policy.shell.options import parse_options
from core.policy.shell.tokens import Redirect, Token, Word

_SYNONYMS = {
    "rm": {"-r": "--recursive", "-f": "--force"},
    "git": {"-f": "--force", "-d": "--delete"},
    "chmod": {"-r": "--recursive"},
    "chown": {"-r": "--recursive"},
}
_LEADING_KEYWORDS = ("{", "!", "if", "then", "elif", "else", "while", "until", "do", "time")
_TEXT_PROGRAMS = ("echo", "printf", "grep", "egrep", "fgrep", "rg", "ag")
_MESSAGE_FLAGS = {
    "git": "-mSG< --message< --grep<",
    "hg": "-m< --message<",
    "gh": "-tb< --title< --body< --notes< --search<",
    "glab": "-tdm< --title< --description< --message<",
}


def matches_glob(text: str, glob: str) -> bool:
    """fnmatch, except that a last ` *` is optional."""
    return fnmatchcase(text, glob) or (glob.endswith(" *") and fnmatchcase(text, glob[:-2]))


def matching_rule(rules: Sequence[str], analysis: Analysis) -> str | None:
    """The first of the user's `rules` that matches anything in the command."""
    if not rules:
        return None
    prose = {id(arg.word) for call in analysis.calls for arg in _text_arguments(call)}
    pipelines = [each for tokens in analysis.scripts for each in _pipelines(tokens)]
    scripts = {_without_operator_spaces(_render(tokens, prose)) for tokens in (*analysis.scripts, *pipelines)}
    statements = [
        statement
        for call in (*analysis.calls, *analysis.guessed_calls)
        for statement in databases.statements(call)
    ]
    calls = [*analysis.calls, *analysis.guessed_calls]
    calls += [_script_of(call) for call in calls if call.script]
    patterns = {_normalised(glob): rule for rule in rules for glob in globs_of(rule)}
    for pattern, rule in patterns.items():
        if (
            any(matches_glob(script, _without_operator_spaces(pattern)) for script in scripts)
            or rule_matching_statement([rule], statements)
            or any(_matches_call(pattern, call, prose) for call in calls if call.args)
            or any(_matches_call(pattern, call, prose) for call in _passed_on(pattern, analysis))
        ):
            return rule
    return None


def _script_of(call: Call) -> Call:
    """The call of the file that a shell or an interpreter is given: `./a.sh` for `bash a.sh`."""
    file, *args = call.script
    return Call([Arg(posixpath.join(".", file.text)), *args], {}, call.folders, call.stdin)


def _passed_on(glob: str, analysis: Analysis) -> Iterator[Call]:
    """The program that a glob names, wherever one that is not understood may pass it on."""
    program = glob.partition(" ")[0].rstrip("*")
    for call in analysis.calls:
        for tail in guesses.tails(call) if any(program in arg.text.lower() for arg in call.args[1:]) else ():
            args = [*map(Arg, tail[0].text.split()), *tail[1:]]
            if program_name(args[0].text) == program_name(program):
                yield Call(args, {}, call.folders, call.stdin)


def rule_matching_statement(rules: Sequence[str], statements: list[str]) -> str | None:
    """The first of the user's `rules` that matches one of a database client's statements."""
    texts = [_normalised(each) + end for each in statements for end in ("", ";")]
    for rule in rules:
        if any(matches_glob(text, _normalised(glob)) for glob in globs_of(rule) for text in texts):
            return rule
    return None


def _normalised(text: str) -> str:
    return " ".join(text.lower().split())


def _without_operator_spaces(text: str) -> str:
    """Spaces around operators do not count."""
    return re.sub(" ?([|;&<>]) ?", r"\1", _normalised(text))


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


def _text_arguments(call: Call) -> list[Arg]:
    """Arguments that are text to print, search for or keep as a message."""
    args = call.args[1:]
    if call.program not in _TEXT_PROGRAMS and [arg.text for arg in args[:1]] != ["grep"]:
        args = parse_options(args, _MESSAGE_FLAGS.get(call.program, "")).files
    return [arg for arg in args if arg.word and len(arg.text.split(None, 1)) > 1]


def _matches_call(glob: str, call: Call, prose: set[int]) -> bool:
    path = call.args[0].text.lower()
    names = {path, path.rpartition("/")[2], call.program}
    program, *words = _words(glob) or [""]
    if "/" in program and "/" in path:
        # A rule's path is any that ends in the same way, since a command may start in another folder.
        ending = normalise(f"/{program.removeprefix('~/')}")
        paths = (normalise(posixpath.join(folder.lower(), path)) for folder in call.folders)
        names.update(program for each in paths if each.endswith(ending))
    if program.isalnum() and program not in names and " " not in path:
        return False
    # A glob such as `echo *secret*` or `git commit *wip*` is about the text, so that counts.
    head = re.split(r"[*?\[]", glob)[0].split()
    is_about_text = len(head) > (1 if call.program in _MESSAGE_FLAGS else 0)
    args = [arg if is_about_text or id(arg.word) not in prose else Arg("…") for arg in call.args]
    tail = [_normalised(arg.text) for arg in args[1:]]
    if any(matches_glob(" ".join([name, *tail]), glob) for name in names):
        return True
    if not words or not any(fnmatchcase(name, program) for name in names):
        return False
    return _matches_in_any_order(words, Call(args, {}, call.folders, call.stdin))


@lru_cache(maxsize=256)
def _words(glob: str) -> list[str]:
    try:
        return shlex.split(glob)
    except ValueError:
        return glob.split()


def _matches_in_any_order(words: list[str], call: Call) -> bool:
    summary = ArgumentSummary(call)
    given = {flag.lower() for flag in summary.flags if flag.startswith("--") or len(flag) > 2}
    given |= {f"-{letter.lower()}" for letter in summary.letters}
    for short, long in _SYNONYMS.get(call.program, {}).items():
        if short in given or summary.has_flag(long):
            given |= {short, long}
    flags = [word for word in words if word.startswith("-") and len(word) > 1]
    if not all(_is_given(flag, given) for flag in flags):
        return False
    is_open = words[-1].endswith("*")
    if summary.flags and not flags and not is_open:
        return False
    operands = [word for word in words if word not in flags]
    if is_open and words[-1] in flags:
        operands.append("*")
    return any(matches_glob(text, " ".join(operands)) for text in _operand_readings(summary))


def _is_given(flag: str, given: set[str]) -> bool:
    letters = flag[1:].rstrip("*")
    is_cluster = letters.isalnum() and all(f"-{letter}" in given for letter in letters)
    return is_cluster or any(fnmatchcase(each, flag) for each in given)


def _operand_readings(summary: ArgumentSummary) -> Iterator[str]:
    """The operands, with and without those at the start that may be the values of flags."""
    yield " ".join(summary.operands)
    for first in summary.subcommand_places():
        yield " ".join(summary.operands[first:])
        for second in summary.subcommand_places(first + 1):
            yield " ".join([summary.operands[first], *summary.operands[second:]])
