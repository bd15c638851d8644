"""The rules that depend on more than a call's words: on the paths that it changes, its input, or its SQL."""

import posixpath
import re
from collections.abc import Iterator

from core.policy import databases
from core.policy.patterns import ArgumentSummary
from core.policy.repositories import GitCommand
from core.policy.rules import dangerous, hardline, places, remote, verbs
from core.policy.rules.programs import DELETERS, INTERPRETERS, SENDERS, UPLOADERS
from core.policy.rules.rule import Rule
from core.policy.rules.writers import WRITERS
from core.policy.secrets import has_secret_name
from core.policy.shell import find
from core.policy.shell.calls import Analysis, Arg, Call, Taint
from core.policy.shell.disk import Disk, embedded_paths
from core.policy.shell.guesses import TAKE_ONLY_DATA
from core.policy.shell.options import parse_options, part_of

_DELETING_CODE = r"\brmtree\b|\brm_rf?\b|\bremove_tree\b|\brm(?:dir)?(?:Sync)?\([^)]{0,200}recursive"
_SOURCES: dict[Taint, str] = {
    "download": r"urlopen|requests\.get|\bfetch\(",
    "decoded": r"base64|b64decode|\batob\(|fromhex",
}
# Their values serve to log in or to save the reply.
_LOCAL_FILE_FLAGS = {
    "curl": "-oEHu< --header< --user< --output< --cert< --key< --cacert< --netrc-file<",
    "wget": "-O< --certificate< --private-key< --ca-certificate<",
    "rsync": "-e< --exclude< --rsh<",
    "aws": "--exclude<",
    **dict.fromkeys(("ssh", "scp", "sftp"), "-iFo<"),
}


def rules_for_call(call: Call, disk: Disk) -> Iterator[Rule]:
    """What a call that is not read-only runs into."""
    yield from _deletion(call, disk)
    for target in changed_paths(call):
        yield from rules_for_write(disk.paths(target, call.folders), disk, call.program)
    if _touches_own_files(call, disk):
        yield hardline.OWN_FILES
    if _checks_out_files(call, disk):
        yield dangerous.GIT_DISCARD
    if _has_destroying_verb(call):
        yield remote.DESTROYING_VERB
    code = call.code or Arg("")
    taints = call.args[0].taints | code.taints
    if call.program in INTERPRETERS and re.search(r"(?<!\.)\b(?:exec|eval)\b", code.text):
        taints |= call.stdin.taints | {
            taint for taint, signs in _SOURCES.items() if re.search(signs, code.text)
        }
    if "download" in taints:
        yield dangerous.RUN_DOWNLOAD
    if "decoded" in taints:
        yield dangerous.RUN_DECODED
    if call.program in INTERPRETERS and re.search(_DELETING_CODE, code.text):
        yield dangerous.RECURSIVE_DELETE
    if any(map(databases.loses_data, databases.statements(call))):
        yield dangerous.DROP_DATA
    if _sends_secret(call, disk):
        yield dangerous.SEND_SECRET


def rules_for_write(paths: list[str], disk: Disk, program: str = "") -> Iterator[Rule]:
    """`paths` are the forms of one path, the one as written first."""
    if paths[0] in places.NULL_DEVICES and program not in ("rm", "mv", "ln", "chmod"):
        return
    for path in paths:
        if disk.is_own(path):
            yield hardline.OWN_FILES
        elif places.is_disk(path) and program in ("", "dd", "tee", "cp", "shred"):
            yield hardline.FORMAT_DISK
        elif path == "/proc/sysrq-trigger":
            yield hardline.SHUTDOWN
        elif places.is_socket(path):
            yield dangerous.REMOTE_SHELL
        elif disk.is_startup(path):
            yield dangerous.WRITE_STARTUP
        elif disk.is_system(path) and paths[0] != "/dev/tty":
            yield dangerous.WRITE_SYSTEM
        elif has_secret_name(path):
            yield dangerous.WRITE_CREDENTIALS


def written(analysis: Analysis) -> Iterator[tuple[Arg, tuple[str, ...], Call | None]]:
    """The paths that a command is known to change on this machine, each with its folders and its call."""
    for access in analysis.accesses:
        if access.writes and not access.remote:
            yield access.path, access.folders, None
    for call in analysis.calls:
        yield from ((path, call.folders, call) for path in changed_paths(call) if not call.remote)


def changed_paths(call: Call) -> list[Arg]:
    """The files that a call is known to write, replace or remove."""
    args = call.args[1:]
    if call.program == "dd":
        return [part_of(arg, arg.text[3:]) for arg in args if arg.text.startswith("of=")]
    if call.program == "find":
        search = find.parse(args)
        return [*search.outputs, *(search.results() if "-delete" in search.terms else ())]
    writer = WRITERS.get(call.program)
    if writer is None:
        return []
    options = parse_options(args, writer.flags)
    operands = options.operands
    if writer.in_place:
        if not options.has(*writer.in_place.split()):
            return []
        # The first operand is the script.
        operands = operands if options.has("-e", "-E", "-f", "--expression") else operands[1:]
    changed = [*options.files, *(operands if writer.changes == "all" else [])]
    if (writer.changes == "last" or call.program == "mv") and (options.files or len(operands) > 1):
        target = (options.files or operands)[-1]
        sources = operands if options.files else operands[:-1]
        inside = [posixpath.join(target.text, _last_name(source)) for source in sources]
        changed += [target, *(Arg(path, target.known) for path in inside if _may_be_folder(target))]
    return changed


def _may_be_folder(target: Arg) -> bool:
    """Whether a copy to `target` seems to go into it. `cp ~/.zshrc backup` does not write `backup/.zshrc`."""
    name = _last_name(target)
    return not name or name.startswith(".") or re.match("/|[a-zA-Z]:", target.text) is not None


def _last_name(path: Arg) -> str:
    return re.split(r"[/\\]", path.text)[-1]


def _deletion(call: Call, disk: Disk) -> Iterator[Rule]:
    args = call.args[1:]
    trees: list[Arg] = []
    if call.program == "find":
        search = find.parse(args)
        if search.deletes:
            yield dangerous.BULK_DELETE
            trees = [] if search.is_filtered else search.roots
    elif call.program in DELETERS:
        options = parse_options(args)
        if call.in_bulk or any(arg.glob or arg.text == "$(…)" for arg in options.operands):
            yield dangerous.BULK_DELETE
        if call.program == "rimraf" or any(
            f in ("-r", "-R") or f.startswith("--r") for f, _ in options.flags
        ):
            trees = [arg for arg in options.operands if not (call.in_bulk and find.ANY_FILE in arg.text)]
    elif call.program == "rsync" and any(arg.text.startswith("--del") for arg in args):
        trees = changed_paths(call)[:1]
    elif call.program == "mv":
        trees = parse_options(args, WRITERS["mv"].flags).operands[:-1]
    for tree in trees:
        paths = disk.entries(tree, call.folders[0]) if tree.text else []
        if any(map(disk.is_critical, paths)):
            yield hardline.WIPE
        elif any(map(disk.holds_own, paths)):
            yield hardline.OWN_FILES


def _checks_out_files(call: Call, disk: Disk) -> bool:
    """Only the disk tells `git checkout src`, which drops the changes in it, from a change of branch."""
    if call.program != "git":
        return False
    command = GitCommand(call, disk)
    names = [arg.text for arg in command.args if arg.text not in ("-q", "--quiet")]
    paths = (posixpath.join(folder, name) for folder in command.folders for name in names)
    return command.verb == "checkout" and len(names) == 1 and any(map(disk.exists, paths))


def _touches_own_files(call: Call, disk: Disk) -> bool:
    """A program that is not understood may change any file that it is pointed at."""
    args = call.args[1:]
    writer = WRITERS.get(call.program)
    if call.program in ("echo", "printf", "cd", "ls", "cat", "grep") or call.role in ("wrapper", "runner"):
        return False
    if call.program in ("cp", "rsync", "scp") and writer:
        # A copy leaves its source alone, but a link opens a way to it.
        options = parse_options(args, writer.flags)
        if not any(flag.startswith(("-l", "-s", "--l", "--sy", "--rem")) for flag, _ in options.flags):
            return False
    # A shell's script is analysed in its own right.
    code = call.code.text if call.code and call.program in INTERPRETERS else ""
    if disk.spells_own(code + " ") or "SAYSO_HOME" in code:
        return True
    paths = [Arg("."), *(path for arg in args for path in embedded_paths(arg))]
    return any(disk.is_own(each) for path in paths for each in disk.paths(path, call.folders))


def _sends_secret(call: Call, disk: Disk) -> bool:
    program, args = call.program, call.args[1:]
    uploads = program in UPLOADERS and any(arg.text in UPLOADERS[program].split() for arg in args)
    if not (program in SENDERS or uploads):
        return False
    if program == "rsync" and not any(":" in arg.text for arg in args):
        return False
    local = parse_options(args, _LOCAL_FILE_FLAGS.get(program, "")).files
    # A token in a header is how one logs in. A file's contents there are not.
    kept = {id(value.word) for value in local if not value.taints or "environment" in value.taints}
    sent = [arg for arg in args if id(arg.word) not in kept]
    is_tainted = "secret" in call.stdin.taints or any("secret" in arg.taints for arg in sent)
    return is_tainted or disk.named_secret(sent, call.folders) is not None


def _has_destroying_verb(call: Call) -> bool:
    """Whether a tool is told to `delete`, `purge` or the like, before any other verb."""
    if call.role or call.program in TAKE_ONLY_DATA:
        return False
    summary = ArgumentSummary(call)
    if summary.flags & {"--dry-run", "--help"} and not any("--dry-run=" in flag for flag in summary.flags):
        return False
    is_known = call.program in verbs.WITH_ONE_VERB
    for index, word in enumerate(summary.operands):
        # `delete-bucket` and `db:drop` count, and `test-delete` does not.
        if word.partition("-")[0] in verbs.DESTROYING or word.rpartition(":")[2] in verbs.DESTROYING:
            return " " not in word and "." not in word and "/" not in word
        is_verb = word in verbs.ORDINARY or (is_known and word in verbs.RUNNING)
        if is_verb and not summary.may_be_value(index) and call.program not in verbs.TASK_RUNNERS:
            return False
    return False
