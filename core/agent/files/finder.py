"""The work of `search`, as a program: a query on stdin, and its findings on stdout as they come.

A process can be stopped. In a thread, one slow regular expression would hold up every deadline.
"""

import json
import os
import re
import subprocess
import sys
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path

from core.agent.files.ignoring import files_under
from core.errors import SaysoError
from core.files.no_follow import read_bytes
from core.files.text_file import TextFile
from core.policy.secrets import Secrets
from core.policy.toolchains import local_secrets

_FINDINGS = 200
# So many paths fit on a command line, and are worth starting ripgrep for.
_BATCH = 2000
_FILE_BYTES = 4 * 2**20
_LINE_CHARACTERS = 240


def find(
    root: str,
    cwd: str,
    pattern: str,
    glob: str,
    ignore_case: bool,
    hidden: Sequence[str],
    ripgrep: str | None = None,
    excepted: Sequence[str] = (),
) -> Iterator[str]:
    """`root` and `cwd` are resolved paths. Nothing inside the `hidden` folders is walked over.

    A link from the home folder makes nothing secret in `cwd` or the `excepted` paths.
    """
    wanted = _compile(pattern, ignore_case) if pattern else None
    files, too_large = _candidates(root, _globs(glob, root, cwd), hidden, local_secrets([cwd], excepted)), 0
    while batch := list(islice(files, _BATCH)):
        worth_reading = _matching_files(ripgrep, wanted, [target for _, target in batch]) if wanted else set()
        for file, target in batch:
            name = file.removeprefix(_as_prefix(cwd))
            if not wanted or wanted.search(file.rpartition(os.sep)[2]):
                yield name
            if not (wanted and target in worth_reading):
                continue
            with suppress(SaysoError):
                data = read_bytes(Path(target), _FILE_BYTES + 1) or b""
                if len(data) > _FILE_BYTES:
                    too_large += 1
                elif not (content := TextFile.decode(data)).is_binary:
                    yield from (f"{name}:{found}" for found in _matching_lines(content.text, wanted))
    if too_large:
        yield f"[{too_large} file(s) over {_FILE_BYTES >> 20} MiB were not searched]"


def _matching_files(ripgrep: str | None, wanted: re.Pattern[str], files: list[str]) -> set[str]:
    """Narrow a full batch down with ripgrep. Where that cannot tell, as for a look-ahead, all may match."""
    if ripgrep and len(files) == _BATCH and wanted.pattern.isascii():
        flags = ["--no-config", "--files-with-matches", "--null", "--crlf"]
        flags += ["--ignore-case"] if wanted.flags & re.IGNORECASE else []
        # The second form is for the files that are not UTF-8.
        patterns = ["-e", wanted.pattern, "-e", f"(?-u:{wanted.pattern})"]
        with suppress(OSError, ValueError):
            done = subprocess.run(
                [ripgrep, *flags, *patterns, "--", *files], capture_output=True, check=False
            )
            if done.returncode in (0, 1):
                return set(os.fsdecode(done.stdout).split("\0"))
    return set(files)


def _as_prefix(folder: str) -> str:
    return folder.rstrip(os.sep) + os.sep


def _compile(pattern: str, ignore_case: bool) -> re.Pattern[str]:
    flags = re.MULTILINE | (re.IGNORECASE if ignore_case else 0)
    try:
        return re.compile(pattern, flags)
    except (re.error, OverflowError, RecursionError):  # such as `main(`, which is meant as it is written
        return re.compile(re.escape(pattern), flags)


def _candidates(
    root: str, globs: list[str], hidden: Sequence[str], secrets: Secrets
) -> Iterator[tuple[str, str]]:
    """The files to search, each with where it leads. Making a `Path` of each would be too slow."""
    from pathspec import GitIgnoreSpec

    try:
        named = GitIgnoreSpec.from_lines(globs) if globs else None
    except (ValueError, re.error) as error:
        raise SaysoError(f"The glob is not valid: {error}") from error
    if not os.path.lexists(root):
        raise SaysoError(f"There is no {root}.")
    if not Path(root).is_dir():
        yield root, root
        return
    inside, left_out = _as_prefix(root), tuple(_as_prefix(os.path.realpath(folder)) for folder in hidden)
    # `root` has passed the gate, so it is not private itself.
    is_secret = local_secrets([root]).is_secret
    for entry in files_under(Path(root)):
        target = os.path.realpath(entry.path) if entry.is_symlink() else entry.path
        # Only `root` has passed the gate, so no link may lead out of it.
        if (
            not target.startswith(inside)
            or target.startswith(left_out)
            or any(map(is_secret, {entry.path, target}))
            or secrets.is_linked_secret(target)
        ):
            continue
        is_file = os.path.isfile(target) if entry.is_symlink() else entry.is_file()  # noqa: PTH113
        if is_file and (named is None or named.match_file(entry.path.removeprefix(inside))):
            yield entry.path, target


def _globs(glob: str, root: str, cwd: str) -> list[str]:
    """The patterns for paths below `root`. A glob may also be absolute, or start at `cwd`."""
    globs = _without_braces(glob.removeprefix("./")) if glob else []
    inside = _as_prefix(root)
    starts = [each.replace(os.sep, "/") for each in (inside, inside.removeprefix(_as_prefix(cwd))) if each]
    return globs + [f"/{each.removeprefix(s)}" for each in globs for s in starts if each.startswith(s)]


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
