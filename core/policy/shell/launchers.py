"""What a call starts in turn: the tail of a wrapper, the script of a shell, the command of `find -exec`."""

import re
from collections.abc import Callable

from msgspec import Struct
from msgspec.structs import replace

from core.policy.rules.programs import GIT_FLAGS, INTERPRETERS, SHELLS
from core.policy.rules.wrappers import SCRIPT_FLAGS, WRAPPERS, Wrapper
from core.policy.shell import find, windows
from core.policy.shell.calls import CLEAN, Arg, Call
from core.policy.shell.lexer import unescape
from core.policy.shell.options import Options, parse_options, part_of

_STDIN = ("-", "/dev/stdin", "/dev/fd/0", "/proc/self/fd/0")
_LITERAL = r"""(?:"(?>[^"\\]|\\.){0,999}+"|'(?>[^'\\]|\\.){0,999}+')"""
_STRING = r'"(?>[^"\\]|\\.){0,999}+"'
_SPAWN = (
    r"\b(?:system|popen|Popen|run|call|check_call|check_output|getoutput|(?:exec|spawn)(?:File)?(?:Sync)?)"
    rf"[( ] ?((?>\[? ?{_LITERAL},? ?)++)"
)
_AWK_SPAWN = rf"(?:\bsystem\s*+\(|(?<!\|)\|&?)\s*+({_STRING})|({_STRING})\s*+\|&?\s*+getline"


class Launch(Struct):
    """Either a program with its `args`, or a `script` for a shell."""

    args: list[Arg] = []
    script: Arg | None = None
    variables: dict[str, Arg] = {}
    folder: Arg | None = None
    # `args` are the end of the launcher's own.
    is_tail: bool = False
    in_same_shell: bool = False
    remote: bool = False
    in_bulk: bool = False


def launches(call: Call) -> list[Launch]:
    """What `call` starts. This also fills in its `role`, `code` and `script`."""
    program = call.program
    if program in SHELLS or program in ("source", "."):
        found = _shell(call)
    elif program in _SPECIAL:
        found = _SPECIAL[program](call)
    elif program in INTERPRETERS:
        found = _interpreter(call)
    else:
        found = _flag_scripts(call) or _wrapped(call)
    if found and not call.role:
        call.role = "launcher"
    return found


def _wrapped(call: Call) -> list[Launch]:
    for wrapper in WRAPPERS.get(call.program, ()):
        args: list[Arg] | None = call.args[1:]
        is_plain = True
        for word in wrapper.subcommand:
            before = parse_options(args or [], wrapper.flags, leading=True)
            is_plain &= not before.flags
            args = before.operands[1:] if [arg.text for arg in before.operands[:1]] == [word] else None
        if args:
            return _tail(call, wrapper, parse_options(args, wrapper.flags, leading=True), is_plain=is_plain)
    return []


def _tail(call: Call, wrapper: Wrapper, options: Options, *, is_plain: bool) -> list[Launch]:
    if options.has(*wrapper.query_flags.split()):
        return []
    call.has_unknown_flag = bool(options.unlisted)
    tail = options.operands[wrapper.operands :]
    if wrapper.operands and wrapper.kind != "wrapper":
        tail = parse_options(tail, wrapper.flags, leading=True).operands
    if call.program == "mise" and "--" in (texts := [arg.text for arg in tail]):
        # The tools to use come first: `mise x node@22 -- node`.
        tail = tail[texts.index("--") + 1 :] if "@" in texts[0] or texts[1:2] == ["--"] else tail
    own = call.args[: len(call.args) - len(tail)]
    count = next((n for n, arg in enumerate(tail) if "=" not in arg.text and arg.text != "-"), len(tail))
    settings, tail = (tail[:count], tail[count:]) if wrapper.takes_variables else ([], tail)
    if not tail:
        return []
    launch = Launch(
        variables={arg.text.partition("=")[0]: part_of(arg, arg.text.partition("=")[2]) for arg in settings},
        folder=next(iter(options.values(*wrapper.chdir.split())), None),
        in_same_shell=call.program in ("command", "builtin", "time"),
        remote=wrapper.kind == "remote",
    )
    if wrapper.joins:
        return _joined_and_as_written(launch, tail)
    launch.args, launch.is_tail = tail, True
    is_plain &= call.is_standard and all(arg.known and not arg.glob for arg in own + settings)
    if is_plain and wrapper.kind == "wrapper" and not options.unlisted and not options.files:
        call.role = "wrapper"
    elif is_plain and wrapper.kind == "runner" and not any(value for _, value in options.flags):
        call.role = "runner"
    return [launch]


def _flag_scripts(call: Call) -> list[Launch]:
    """Commands given as the value of a flag, as in `su -c` or `env -S`."""
    names = SCRIPT_FLAGS.get(call.program, "").split()
    if not names:
        return []
    flags = " ".join([*(each.flags for each in WRAPPERS.get(call.program, ())), *(f"{n}=" for n in names)])
    options = parse_options(call.args[1:], flags, leading=call.program in ("env", "npx"))
    rest = options.operands if call.program == "env" else []
    return [Launch(script=_joined([script, *rest])) for script in options.values(*names)]


def _shell(call: Call) -> list[Launch]:
    # `+o name` is the opposite of `-o name`.
    args = [replace(a, text="-" + a.text[1:]) if a.text.startswith("+") else a for a in call.args[1:]]
    options = parse_options(args, "-oO= --rcfile= --init-file=", leading=True)
    operands = options.operands
    variables = {}
    if options.has("-c", "--command") and operands:
        call.code = operands[0]
        variables = {str(number): arg for number, arg in enumerate(operands[1:11])}
        variables |= dict.fromkeys("@*", _joined(operands[2:])) if operands[2:] else {}
    else:
        call.code = _code_from_file(call, [] if options.has("-s") else operands)
    if call.code is None or not (call.code.text or call.stdin.piped):
        return []
    return [Launch(script=call.code, variables=variables, in_same_shell=call.program not in SHELLS)]


def _code_from_file(call: Call, operands: list[Arg]) -> Arg | None:
    """The code in the file that is the first operand, or else on stdin. Its text is empty if unknown."""
    if operands and operands[0].text not in _STDIN:
        if not operands[0].stream:
            call.script = operands
            return Arg("", taints=operands[0].taints)
        source = operands[0].stream
    elif call.stdin.piped:
        source = call.stdin
    else:
        return Arg("", taints=call.stdin.taints)
    return Arg(source.text or " ", source.known, taints=source.taints)


def _interpreter(call: Call) -> list[Launch]:
    code_flags = INTERPRETERS[call.program].split()
    is_python = call.program in ("python", "pypy")
    args = call.args[1:]
    valued = " ".join(f"{flag}=" for flag in code_flags) + (" -WX=" if is_python else "")
    options = parse_options(args, valued, leading=True)
    if is_python:
        for index, arg in enumerate(args[: len(args) - len(options.operands)]):
            if module := re.fullmatch(r"-[BEIOPSbsu]*m(.*)", arg.text):
                name = [Arg(module[1])] if module[1] else []
                tail = name + args[index + 1 :]
                is_plain = all(re.fullmatch("-[BEIOPSbsu]+", each.text) for each in args[:index])
                if tail and is_plain and all(a.known and not a.glob for a in call.args[: index + 2]):
                    call.role = "runner"
                return [Launch(tail, is_tail=True)] if tail else []
    if inline := options.values(*code_flags):
        call.code = _joined(inline)
    else:
        call.code = _code_from_file(call, options.operands)
        if options.operands and re.search(
            r"(?:sayso(?:-acp)?|acp_server(?:/.*)?)\Z", options.operands[0].text
        ):
            return [Launch([Arg("sayso"), *options.operands[1:]], is_tail=True)]
    return _wrapped(call) or _spawned(call.code)


def _spawned(code: Arg | None) -> list[Launch]:
    """The commands that code in another language plainly spells out, as in `os.system("...")`."""
    spawns = re.findall(_SPAWN, code.text) if code and code.text else []
    scripts = [" ".join(literal[1:-1] for literal in re.findall(_LITERAL, spawn)) for spawn in spawns]
    return [Launch(script=Arg(script)) for script in scripts]


def _eval(call: Call) -> list[Launch]:
    args = call.args[2:] if [arg.text for arg in call.args[1:2]] == ["--"] else call.args[1:]
    call.code = _joined(args)
    return [Launch(script=call.code, in_same_shell=True)]


def _trap(call: Call) -> list[Launch]:
    return [Launch(script=script) for script in parse_options(call.args[1:]).operands[:1]]


def _alias(call: Call) -> list[Launch]:
    return [Launch(script=part_of(a, a.text.partition("=")[2])) for a in call.args[1:] if "=" in a.text]


def _find(call: Call) -> list[Launch]:
    search = find.parse(call.args[1:])
    filled = (_filled(each, "{}", find.files_for(each[0].text, search.results())) for each in search.commands)
    return [Launch(command, in_bulk=True) for command in filled]


def _xargs(call: Call) -> list[Launch]:
    flags = "-0rtx -ILnPsdE= -aJRS< -i? --null --no-run-if-empty --max-args= --max-procs= --delimiter="
    options = parse_options(call.args[1:], f"{flags} --replace", leading=True)
    call.has_unknown_flag = bool(options.unlisted)
    command = options.operands or [Arg("echo")]
    stdin = call.stdin
    items = [Arg(text, known=False, taints=stdin.taints) for text in (stdin.text or "").split()[:64] or ["…"]]
    if stdin.files and not options.has("-a", "-d", "--delimiter"):
        items = find.files_for(command[0].text, stdin.files)
    if call.is_standard and not options.unlisted and not options.files:
        is_known = all(arg.known and not arg.glob for arg in call.args[: len(call.args) - len(command)])
        call.role = "wrapper" if is_known else ""
    if not options.has("-I", "-J", "-i", "--replace"):
        return [Launch([*command, *items], in_bulk=True)]
    marks = options.values("-I", "-J", "-i", "--replace")
    return [Launch(_filled(command, marks[-1].text if marks else "{}", items), in_bulk=True)]


def _filled(command: list[Arg], mark: str, items: list[Arg]) -> list[Arg]:
    filled: list[Arg] = []
    for arg in command:
        if arg.text == mark:
            filled += items
        elif mark in arg.text:
            filled.append(replace(arg, known=False, taints=arg.taints | items[0].taints))
        else:
            filled.append(arg)
    return filled


def _fd(call: Call) -> list[Launch]:
    for index, arg in enumerate(call.args[:-1]):
        if arg.text in ("-x", "-X", "--exec", "--exec-batch"):
            return [Launch([*call.args[index + 1 :], Arg("…", known=False)], in_bulk=True)]
    return []


def _git(call: Call) -> list[Launch]:
    options = parse_options(call.args[1:], GIT_FLAGS, leading=True)
    scripts = []
    for setting in options.values("-c"):
        key, _, value = setting.text.partition("=")
        if key.lower().startswith("alias.") and not value.startswith("!"):
            scripts.append(_joined([Arg("git"), part_of(setting, value), *options.operands[1:]]))
        elif re.search(r"(?i)^alias\.|pager|editor|command|fsmonitor|external|helper|textconv", key):
            scripts.append(part_of(setting, value.removeprefix("!")))
    match [arg.text for arg in options.operands[:2]]:
        case ["bisect", "run"] | ["submodule", "foreach"]:
            scripts.append(_joined(parse_options(options.operands[2:], leading=True).operands))
        case ["rebase" | "difftool", _]:
            names = ("-x", "--exec", "--extcmd")
            scripts += parse_options(options.operands, "-x= --exec= --extcmd=").values(*names)
        case [_, _]:
            names = ("--upload-pack", "--receive-pack", "--exec")
            scripts += parse_options(options.operands, "= ".join([*names, ""])).values(*names)
    return [Launch(script=script) for script in scripts]


def _windows_shell(call: Call) -> list[Launch]:
    call.code = windows.script_of(call)
    return [Launch(script=call.code)] if call.code else []


def _awk(call: Call) -> list[Launch]:
    """The commands in `system("...")`, `print | "..."` and `"..." | getline`."""
    texts = [arg.text for arg in call.args[1:] if "system" in arg.text or "|" in arg.text]
    found = (match for text in texts for match in re.findall(_AWK_SPAWN, text))
    return [Launch(script=Arg(unescape("".join(match)[1:-1]))) for match in found]


def _sed(call: Call) -> list[Launch]:
    """The commands after GNU sed's `e`."""
    options = parse_options(call.args[1:], "-ef= --expression= -i?")
    scripts = options.values("-e", "--expression") or options.operands[:1]
    found = (text for script in scripts for text in re.findall(r"(?m)^[0-9$,]{0,20}e (.+)", script.text))
    return [Launch(script=Arg(text)) for text in found]


def _parallel(call: Call) -> list[Launch]:
    """Each word after `:::` is added to the command. With no command, it is one."""
    options = parse_options(call.args[1:], "-jnNIS= --jobs=", leading=True)
    call.has_unknown_flag = bool(options.unlisted)
    words = options.operands
    split = next((n for n, arg in enumerate(words) if arg.text.startswith(":::")), len(words))
    command, items = words[:split], [arg for arg in words[split:] if not arg.text.startswith(":::")]
    if not command:
        return [Launch(script=item) for item in items or filter(None, [_code_from_file(call, [])])]
    is_marked = any(arg.text == "{}" for arg in command)
    return _joined_and_as_written(
        Launch(), _filled(command, "{}", items) if is_marked and items else command + items
    )


def _joined_and_as_written(launch: Launch, words: list[Arg]) -> list[Launch]:
    """Words that a program joins into a script, which drops the quotes of `sh -c 'rm -r a'`.

    A flag such as `watch -x` or `parallel -q` keeps them, so the words as written count too.
    """
    is_quoted = [any(map(str.isspace, word.text)) for word in words]
    as_written = [replace(launch, args=words)] if any(is_quoted) and not is_quoted[0] else []
    return [replace(launch, script=_joined(words)), *as_written]


def _joined(args: list[Arg]) -> Arg:
    return Arg(
        " ".join(arg.text for arg in args),
        all(arg.known and not arg.glob for arg in args),
        taints=CLEAN.union(*(arg.taints for arg in args)),
    )


_SPECIAL: dict[str, Callable[[Call], list[Launch]]] = {
    "eval": _eval,
    "trap": _trap,
    "alias": _alias,
    "find": _find,
    "xargs": _xargs,
    "fd": _fd,
    "fdfind": _fd,
    "git": _git,
    "sed": _sed,
    **dict.fromkeys(("cmd", "powershell", "pwsh"), _windows_shell),
    "parallel": _parallel,
    **dict.fromkeys(("awk", "gawk", "mawk", "nawk"), _awk),
}
