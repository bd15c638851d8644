"""The work of `search`, as a program: a query on stdin, and its findings on stdout as they come.

A process can be stopped. In a thread, one slow regular expression would hold up every deadline.
"""

import json
import os
import re
import sys
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from core.agent.files.disk import read_bytes
from core.agent.files.ignoring import files_under
from core.config.encoding import TextFile
from core.errors import SaysoError
from core.policy.secrets import is_secret

_FINDINGS = 200
_FILE_BYTES = 4 * 2**20
_LINE_CHARACTERS = 240


def find(
    root: str, cwd: str, pattern: str, glob: str, ignore_case: bool, hidden: Sequence[str]
) -> Iterator[str]:
    """`root` and `cwd` are resolved paths. Nothing inside the `hidden` folders is walked over."""
    wanted = _compile(pattern, ignore_case) if pattern else None
    too_large = 0
    for file in _candidates(Path(root), glob, hidden):
        name = str(file.relative_to(cwd) if file.is_relative_to(cwd) else file)
        if not wanted or wanted.search(file.name):
            yield name
        with suppress(SaysoError):
            data = (wanted and read_bytes(file, _FILE_BYTES + 1)) or b""
            if len(data) > _FILE_BYTES:
                too_large += 1
            elif wanted and "\0" not in (text := TextFile.decode(data).text):
                yield from (f"{name}:{found}" for found in _matching_lines(text, wanted))
    if too_large:
        yield f"[{too_large} file(s) over {_FILE_BYTES >> 20} MiB were not searched]"


def _compile(pattern: str, ignore_case: bool) -> re.Pattern[str]:
    flags = re.MULTILINE | (re.IGNORECASE if ignore_case else 0)
    try:
        return re.compile(pattern, flags)
    except (re.error, OverflowError, RecursionError):  # such as `main(`, which is meant as it is written
        return re.compile(re.escape(pattern), flags)


def _candidates(root: Path, glob: str, hidden: Sequence[str]) -> Iterator[Path]:
    from pathspec import GitIgnoreSpec

    try:
        named = GitIgnoreSpec.from_lines(_without_braces(glob.removeprefix("./")) if glob else ["*"])
    except (ValueError, re.error) as error:
        raise SaysoError(f"The glob is not valid: {error}") from error
    if not os.path.lexists(root):
        raise SaysoError(f"There is no {root}.")
    hidden = [os.path.realpath(folder) for folder in hidden]
    if not root.is_dir():
        yield root
        return
    for entry in files_under(root):
        file = Path(entry.path)
        target = Path(os.path.realpath(file)) if entry.is_symlink() else file
        # Only `root` has passed the gate, so no link may lead out of it.
        if not target.is_relative_to(root) or is_secret(entry.path) or is_secret(str(target)):
            continue
        if not any(map(target.is_relative_to, hidden)) and named.match_file(file.relative_to(root)):
            yield file


def _without_braces(glob: str) -> list[str]:
    """`*.{c,h}` as `*.c` and `*.h`."""
    if not (braces := re.search(r"\{([^{}]*,[^{}]*)\}", glob)):
        return [glob]
    head, tail = glob[: braces.start()], glob[braces.end() :]
    return [each for choice in braces[1].split(",") for each in _without_braces(head + choice + tail)]


def _matching_lines(text: str, wanted: re.Pattern[str]) -> Iterator[str]:
    if not wanted.search(text):
        return
    for number, line in enumerate(text.split("\n"), 1):
        if match := wanted.search(line):
            start = 0 if len(line) <= _LINE_CHARACTERS else max(0, match.start() - _LINE_CHARACTERS // 3)
            end = start + _LINE_CHARACTERS
            yield f"{number}: {'…' * (start > 0)}{line[start:end].rstrip()}{'…' * (end < len(line))}"


def _write(line: str) -> None:
    sys.stdout.buffer.write(line.encode(errors="replace") + b"\n")
    sys.stdout.buffer.flush()


def main() -> None:
    try:
        for count, finding in enumerate(find(**json.load(sys.stdin.buffer))):
            if count == _FINDINGS:
                _write(f"[Stopped at {_FINDINGS} results. Narrow the pattern, the glob or the path.]")
                break
            _write(finding)
    except (SaysoError, OSError) as error:
        _write(str(error))
        sys.exit(1)


if __name__ == "__main__":
    main()
