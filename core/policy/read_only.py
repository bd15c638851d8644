"""Whether a call only reads: a whitelist of programs, flags and operands."""

import math
import posixpath
import re

from msgspec import Struct

from core.policy import github, scripts, searches
from core.policy.rules import read_only, read_only_git, read_only_tools
from core.policy.rules.rule import Reader
from core.policy.secrets import in_secret_folder
from core.policy.shell import find
from core.policy.shell.calls import Arg, Call
from core.policy.shell.disk import Disk, embedded_paths
from core.policy.shell.options import Options, parse_options

READERS = read_only.READERS | read_only_git.READERS | read_only_tools.READERS
_WITH_SUBCOMMANDS = {name.partition(" ")[0] for name in READERS if " " in name}


class Reading(Struct, frozen=True):
    """A call that changes nothing."""

    # A secret that it would show.
    secret: Arg | None = None
    # The folders whose files it would show without naming them.
    folder_reads: list[searches.FolderRead] = []


def as_reading(call: Call, disk: Disk) -> Reading | None:
    """None unless the call is known to change nothing. Its variables are not considered."""
    if not call.is_standard or any("environment" in arg.taints for arg in call.args):
        return None
    program, args = call.program, call.args[1:]
    has_argument_file = any(arg.text.startswith(read_only.ARGUMENT_FILES.get(program, ())) for arg in args)
    if has_argument_file or _may_fill_memory(program, args):
        return None
    if program == "printenv" and any(disk.context.inherits_secret(arg.text) for arg in args):
        return None
    if program in ("test", "[", "[["):
        return Reading() if scripts.condition_only_reads(call.args) else None
    if program == "printf":
        return Reading() if scripts.printf_only_reads(call.args) else None
    if program == "find":
        search = find.parse(args)
        is_plain = not (search.unlisted or search.deletes) and _is_fixed(args, call.folders, disk)
        return Reading(_secret_folder(search.roots, call.folders, disk)) if is_plain else None
    if asks_version(call):
        return Reading()
    folders = call.folders
    if program == "gh":
        args = github.with_verb_first(args)
    if program == "git":
        options = parse_options(args, read_only_git.GIT_OPTIONS, leading=True)
        if options.unlisted or not _is_fixed(args[: len(args) - len(options.operands)], folders, disk):
            return None
        for folder in options.values("-C"):
            if len(options.flags) > 8 or (folder.glob and len(folders) > 1):
                return None
            folders = tuple(disk.spellings(folder, folders))
        args = options.operands
    for length in (2, 1, 0) if program in _WITH_SUBCOMMANDS else (0,):
        name = " ".join([program, *(arg.text for arg in args[:length])])
        if name in READERS and all(arg.known and " " not in arg.text for arg in args[:length]):
            reading = _read(call, name, args[length:], folders, disk)
            if reading and not reading.secret and _order_matters(name, args):
                on_bsd = _read(call, name, args, folders, disk, bsd_order=True)
                return on_bsd and Reading(on_bsd.secret, reading.folder_reads + on_bsd.folder_reads)
            return reading
    return None


def _may_fill_memory(program: str, args: list[Arg]) -> bool:
    """Whether it prints gigabytes out of nothing, which `$(...)`, `sort` or `tail` would hold in memory."""
    text = " ".join(arg.text for arg in args)
    return re.search(read_only.HUGE_OUTPUT.get(program, read_only.ENDLESS_DEVICES), text) is not None


def _order_matters(name: str, args: list[Arg]) -> bool:
    """Whether a flag follows an operand. GNU's tools take it for a flag, and BSD's for another operand."""
    if name not in read_only.READERS or name in read_only.WITH_OWN_ORDER:
        return False
    operands = parse_options(args, READERS[name].flags, leading=True).operands
    return any(arg.text.startswith("-") for arg in operands[1:])


def asks_version(call: Call) -> bool:
    if len(call.args) > 3 or not all(arg.known for arg in call.args):
        return False
    program, texts = call.program, [arg.text for arg in call.args[1:]]
    if texts in (["--version"], ["--help"]):
        # With `--help`, pytest loads the project's conftest.py.
        is_listed = program in read_only_tools.VERSIONED or program in READERS
        return is_listed and (program, texts) != ("pytest", ["--help"])
    return " ".join([program, *texts]) in read_only_tools.VERSION_QUERIES


def _read(
    call: Call, name: str, args: list[Arg], folders: tuple[str, ...], disk: Disk, *, bsd_order: bool = False
) -> Reading | None:
    """Judge the arguments of the reader called `name`, such as `git diff`."""
    program, reader = call.program, READERS[name]
    if reader.any_flag:
        args = [each for arg in args for each in find.files_in(arg, program)]
        if reader.shows == "contents" and not all(arg.known for arg in args):
            return None
    options = parse_options(args, reader.flags, leading=bsd_order)
    if not reader.any_flag and not (
        _is_fixed(args, folders, disk)
        and (bsd_order or _has_only_listed_flags(reader, options, args))
        and _has_harmless_operands(reader, options, args)
    ):
        return None
    files = options.operands
    if reader.script_flags is not None:
        texts = options.values("-e", "--expression")
        if not options.has(*reader.script_flags.split()) and not options.unlisted and files:
            texts, files = files[:1], files if files[0].glob else files[1:]
        if program in ("jq", "yq"):
            # `--arg NAME VALUE` and `yq eval` come before the script.
            texts = options.operands
        if not all(_script_only_reads(program, text) for text in texts):
            return None
    if program == "gh" and not github.only_reads(options, is_api=reader is READERS["gh api"]):
        return None
    if not scripts.operands_only_read(program, options):
        return None
    if bsd_order:
        # `--exclude=.env` is then the name of a file, and of no secret.
        files = [arg for arg in files if not arg.text.startswith("-")]
    if reader.shows == "names":
        return Reading(_secret_folder(files, folders, disk))
    of_git = searches.of_git(name, options, files, folders, disk)
    if reader.shows == "nothing":
        return Reading(None, of_git)
    if options.unlisted:
        # An unlisted flag may have a file attached to it.
        files = [
            *files,
            *(path for arg in args if arg.text.startswith("-") for path in embedded_paths(arg)[1:]),
        ]
    reads = [*of_git, *searches.of_globs(files, folders, disk)]
    if program != "git" and _is_recursive(reader, options) and not options.has("--files", "--type-list"):
        # Unlike `grep -r`, ripgrep searches its input, unless that is empty or may hold the patterns.
        has_input = call.stdin.piped and call.stdin.text != "" and not options.has("-f", "--file")
        here = [] if program == "rg" and has_input else [Arg(".")]
        reads += searches.of_paths(files or here, options, folders, disk)
    return Reading(_secret(program, reader, options, files, folders, disk), reads)


def _script_only_reads(program: str, script: Arg) -> bool:
    is_pattern = program in ("grep", "egrep", "fgrep", "rg", "git")
    return is_pattern or (
        (not script.glob or program in ("jq", "yq")) and scripts.script_only_reads(program, script.text)
    )


def _is_fixed(args: list[Arg], folders: tuple[str, ...], disk: Disk) -> bool:
    """Whether no argument can turn into a flag. A glob can, given a file with a name like `-delete`."""
    if not all(
        arg.known and not (arg.glob and arg.text.startswith("-") and "=" not in arg.text) for arg in args
    ):
        return False
    globs = [arg for arg in args if arg.glob and not arg.text.startswith("-")]
    for folder in folders:
        for match in (match for arg in globs for match in disk.matches(arg, folder)):
            if re.search(r"(?:^|\s)-", match.removeprefix(posixpath.join(folder, ""))):
                return False
    return True


def _has_only_listed_flags(reader: Reader, options: Options, args: list[Arg]) -> bool:
    operands = options.operands
    # Should the program take `--` or a value differently than described, no flag may come to light.
    values = [value for flag, value in options.flags if value and flag not in ("-e", "--regexp")]
    detached = {id(arg) for arg in args}
    after_script = operands if reader.script_flags is None else operands[1:]
    hidden = [*after_script, *(v for v in values if id(v) in detached)]
    if options.unlisted or any(
        re.match(r"--?[a-zA-Z]", arg.text) and not _is_sort_key(arg) for arg in hidden
    ):
        return False
    return not any(_is_clustered(arg.text, letter) for letter in reader.unclustered for arg in args)


def _has_harmless_operands(reader: Reader, options: Options, args: list[Arg]) -> bool:
    operands = options.operands
    # A glob may stand for any number of operands.
    count = math.inf if any(arg.glob for arg in args) else len(operands)
    if reader.max_operands is not None and count > reader.max_operands:
        return False
    if reader.needs and not options.has(*reader.needs.split()) and count > reader.max_operands_without:
        return False
    return not reader.operands or all(not a.glob and re.fullmatch(reader.operands, a.text) for a in operands)


def _is_clustered(text: str, letter: str) -> bool:
    is_short = text.startswith("-") and not text.startswith("--")
    return is_short and letter in text and text.rstrip("0123456789") != f"-{letter}"


def _is_sort_key(arg: Arg) -> bool:
    return arg.text in ("-committerdate", "-creatordate", "-authordate", "-v:refname", "-version:refname")


def _is_recursive(reader: Reader, options: Options) -> bool:
    # An unlisted flag may be a shortened `--recursive`.
    flags = [*reader.recursive.split(), "--no-index", *(options.unlisted if reader.recursive else ())]
    return reader.recursive == "*" or options.has(*flags)


def _secret(
    program: str, reader: Reader, options: Options, files: list[Arg], folders: tuple[str, ...], disk: Disk
) -> Arg | None:
    """The first argument that names a secret, or a folder in which secrets are usually kept."""
    recursive = _is_recursive(reader, options)
    if recursive and not files:
        files = [Arg(".")]
    # The program itself matches these against names.
    filters = [arg for arg in options.files if not arg.text.startswith("!")]
    if program == "git":
        filters = [path for arg in (*files, *filters) if ":!" not in arg.text for path in embedded_paths(arg)]
        files = files if recursive else []
    filters = [Arg(arg.text, glob=arg.text if "*" in arg.text else arg.glob) for arg in filters]
    return next(
        (
            arg
            for paths, recursive in ((files, recursive), (filters, False))
            for arg in paths
            if disk.reaches_hidden(arg, folders, recursive=recursive)
        ),
        None,
    )


def _secret_folder(args: list[Arg], folders: tuple[str, ...], disk: Disk) -> Arg | None:
    """The first argument inside a secret folder. Listing `.env` is harmless, but listing `~/.ssh` is not."""
    plain = (arg for arg in args if arg.known)
    return next((a for a in plain if any(map(in_secret_folder, disk.paths(Arg(a.text), folders)))), None)
