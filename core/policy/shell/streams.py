"""What a call prints, as far as can be told: the text itself, where it came from, or a list of files."""

import re

from core.policy.rules.places import NEW_TEMP_FOLDER
from core.policy.rules.programs import DECODERS, DELETERS, DOWNLOADERS, GIT_FLAGS, SECRET_PRINTERS
from core.policy.shell import find
from core.policy.shell.calls import Arg, Call, Stream, Taint
from core.policy.shell.disk import Disk
from core.policy.shell.lexer import unescape
from core.policy.shell.options import parse_options

# These pass on whole lines, so a list of files stays one.
_LINE_FILTERS = {"sort": "-rzufV", "uniq": "", "head": "-# -n=", "tail": "-# -n=", "grep": "-viEFzw"}
_SHOW_NO_CONTENTS = DELETERS | {"echo", "printf", "ls", "cd", "touch", "mkdir", "test", "["}


def output_of(call: Call, disk: Disk) -> Stream:
    if not call.args:
        return Stream("")
    taints = call.taints | _own_taints(call, disk)
    is_known = call.is_standard and not call.variables and all(a.known and not a.glob for a in call.args)
    text, is_exact = _text(call, disk)
    return Stream(text, is_known and is_exact, taints, _files(call) if is_known else ())


def saved_files(call: Call) -> list[str]:
    """The files in which a call leaves what it would otherwise print."""
    if call.program not in ("curl", "wget", "tee"):
        return []
    options = parse_options(call.args[1:], "-o= --output=" if call.program == "curl" else "-O=")
    named = options.values("-o", "-O", "--output", "--output-document")
    return [arg.text.partition("?")[0] for arg in named or options.operands]


def prints_secrets(call: Call) -> bool:
    """Whether it prints the environment or a stored token."""
    words = [call.program, *(arg.text for arg in call.args[1:4])]
    if words[0] in ("env", "set", "export", "declare"):
        return all(word in ("-p", "-x", "-0") for word in words[1:])
    return f"{' '.join(words)} ".startswith(SECRET_PRINTERS)


def _own_taints(call: Call, disk: Disk) -> set[Taint]:
    program = call.program
    if program in DOWNLOADERS:
        return {"download"}
    taints: set[Taint] = {"decoded"} if program in DECODERS else set()
    if prints_secrets(call) or (
        program not in _SHOW_NO_CONTENTS and disk.named_secret(call.args[1:], call.folders)
    ):
        taints.add("secret")
    if program in ("printf", "echo") and any(re.search(r"\\(?:x\w\w|[0-7]{3})", a.text) for a in call.args):
        taints.add("decoded")
    return taints


def _text(call: Call, disk: Disk) -> tuple[str | None, bool]:
    """The text, and whether that is more than a guess."""
    words = [arg.text for arg in call.args[1:]]
    match call.program, words:
        case "echo", _:
            flags = next((n for n, word in enumerate(words) if not re.fullmatch("-[neE]+", word)), len(words))
            text = " ".join(words[flags:])
            return unescape(text) + "\n", not flags and "\\" not in text
        case "printf", [template, *values]:
            return _printed(template, values), not re.search(r"[%\\]|^-", template) and not values
        case ("cat", [] | ["-"]) | ("tee", _):
            return call.stdin.text, call.stdin.known
        case "pwd", []:
            return call.folders[0], len(call.folders) == 1
        case "git", ["rev-parse", "--show-toplevel"]:
            root = disk.repository(call.folders[0])
            return root or call.folders[0], len(call.folders) == 1
        case "mktemp", ["-d"] | ["-d", "-t", _]:
            return NEW_TEMP_FOLDER, False
        case "sayso", ["config", "path"] if disk.sayso_home:
            return f"{disk.sayso_home}/config.yaml", False
        case ("which" | "realpath", [name]) | ("command", ["-v", name]) | ("type", ["-p" | "-P", name]):
            return name, False
    return None, False


def _printed(template: str, values: list[str]) -> str:
    gaps = re.split("%[sb]", unescape(template))
    if len(gaps) == 2 and len(template) < 64:
        return "".join(unescape(value).join(gaps) for value in values)
    filling = [*values, *[""] * len(gaps)]
    return "".join(gap + unescape(value) for gap, value in zip(gaps, filling, strict=False))


def _files(call: Call) -> tuple[Arg, ...]:
    program, args = call.program, call.args[1:]
    if program == "find":
        search = find.parse(args)
        is_plain = not (search.unlisted or search.commands or {"-printf", "-ls"} & {*search.terms})
        return search.results() if is_plain else ()
    if program == "git" and [arg.text for arg in args[:2]] == ["diff", "--name-only"]:
        return (Arg("." + find.ANY_FILE, glob="." + find.ANY_FILE),)
    if program == "git":
        options = parse_options(args, GIT_FLAGS + " -z")
        match options.operands:
            case [Arg("ls-files"), *patterns] if all(name == "-z" for name, _ in options.flags):
                # In git's patterns, `*` also matches a slash.
                globs = [
                    f"**/{p.text.rpartition('/')[2]}" if "*" in p.text else p.text + find.ANY_FILE
                    for p in patterns or [Arg(".")]
                ]
                return tuple(Arg(f"./{glob}", glob=f"./{glob}") for glob in globs)
    if program in ("grep", "rg"):
        options = parse_options(args, "-rRlLiEFwsIZ0 --include= --exclude= --exclude-dir=")
        if options.has("-l", "-L") and not options.unlisted:
            roots = [root.text + find.ANY_FILE for root in options.operands[1:] or [Arg(".")]]
            return tuple(Arg(root, glob=root) for root in roots)
    if program in _LINE_FILTERS:
        options = parse_options(args, _LINE_FILTERS[program])
        if not options.unlisted and len(options.operands) == (1 if program == "grep" else 0):
            return call.stdin.files
    return ()
