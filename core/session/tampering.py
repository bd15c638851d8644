"""Finds the changes of a turn that could make its check pass without mending anything."""

import posixpath
import re
from collections import Counter
from collections.abc import Iterable, Mapping
from itertools import pairwise

from core.gate.describe import name_paths

# The files that say what a program in a check does.
_SCRIPTS_OF = {
    "make": ("Makefile", "makefile", "GNUmakefile"),
    "just": ("justfile", "Justfile"),
    "tox": ("tox.ini",),
    "nox": ("noxfile.py",),
    "rake": ("Rakefile",),
    "pytest": ("conftest.py", "pytest.ini"),
    **dict.fromkeys(("npm", "pnpm", "yarn", "bun"), ("package.json",)),
}
# The programs that run the file or command which follows them.
_RUNNER = r"\w*sh|python[\d.]*|node|ruby|perl|php|source|\.|env|exec|run|timeout"
_FILE_TESTS = ("test", "[", "[[", "ls", "stat")
_TEST_FILE = r"(^|/)(tests?|specs?|__tests__)/|(^|[/_.-])(test|spec)s?[_.-][^/]*$|[a-z]Tests?\.\w+$"
# How a test begins in Python, Go, JavaScript, Ruby, Rust, Java and C#.
_TEST = (
    r"""(?:async )?(?:def|func) [Tt]est\w*|(?:it|test)[( ]\s*["'`][^"'`\n]*"""
    r"|#\[(?:\w+::)?test\b|@Test\b|\[(?:Fact|Test)\]"
)
_SKIP = r"\b(?:mark|pytest|unittest|it|test|describe|t)\.(?:[Ss]kip|xfail)|#\[ignore|@Disabled\b"


def tampering_warning(check: str, cwd: str, kinds: Mapping[str, str], diffs: Mapping[str, str]) -> str:
    """Name the changes that need a look, if there are any.

    `kinds` says of each path whether it was added, changed or deleted. `diffs` are unified, by path.
    """
    scripts = changed_scripts(check, cwd, kinds)
    # A check that looks for a file, as `test -e` does, is meant to pass once that changes.
    inputs = [word for program, *words in _commands(check) if program not in _FILE_TESTS for word in words]
    found = {
        "changed the check's own script,": scripts,
        "changed a file that the check names,": _named(inputs, cwd, sorted(kinds.keys() - scripts)),
        "deleted or skipped tests in": weakened_tests(kinds, diffs),
    }
    return " ".join(f"This turn {what} {name_paths(paths)}." for what, paths in found.items() if paths)


def changed_scripts(check: str, cwd: str, paths: Iterable[str]) -> list[str]:
    """The paths that the check runs, or that tell one of its programs what to do."""
    pairs = [pair for words in _commands(check) for pair in pairwise(["sh", *words])]
    scripts = [word for before, word in pairs if re.fullmatch(_RUNNER, posixpath.basename(before))]
    scripts += [script for _, word in pairs for script in _SCRIPTS_OF.get(posixpath.basename(word), ())]
    return _named(scripts, cwd, paths)


def weakened_tests(kinds: Mapping[str, str], diffs: Mapping[str, str]) -> list[str]:
    """The files that lost a test which no other file gained, or that now skip one."""
    whole = "\n".join(diffs.values())
    lost = _count("-", _TEST, whole) - _count(r"\+", _TEST, whole)
    added_names = {posixpath.basename(path) for path, kind in kinds.items() if kind == "added"}

    def is_weakened(path: str) -> bool:
        diff = diffs.get(path, "")
        if kinds[path] == "deleted" and re.search(_TEST_FILE, path):
            return posixpath.basename(path) not in added_names
        more_skips = _count(r"\+.{0,200}?", _SKIP, diff) - _count("-.{0,200}?", _SKIP, diff)
        return bool(_count("-", _TEST, diff) & lost or (kinds[path] == "changed" and more_skips))

    return list(filter(is_weakened, kinds))


def _commands(check: str) -> list[list[str]]:
    """The words of each command, without its options and the files that it writes its output to."""
    commands = re.split(r"[;&|()\n]", re.sub(r">[>&]?\s*[^\s;&|()]+", "", check))
    words = (re.findall(r"""[^\s"'<=]+""", command) for command in commands)
    return [kept for each in words if (kept := [word for word in each if not word.startswith("-")])]


def _named(words: Iterable[str], cwd: str, paths: Iterable[str]) -> list[str]:
    endings = tuple(f"/{posixpath.normpath(word).lstrip('/')}" for word in words)
    return [path for path in paths if posixpath.join(cwd, path).endswith(endings)]


def _count(sign: str, pattern: str, diff: str) -> Counter[str]:
    return Counter(re.findall(rf"(?m)^{sign}[ \t]*+({pattern})", diff))
