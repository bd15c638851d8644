"""Scripts for cmd and PowerShell, put into the bash that would do the same, so that the rules apply to them.

The translation is rough. It can show that a script is dangerous, and never that it is harmless.
"""

import re
import shlex

from core.policy.shell.calls import Arg, Call, program_name

_EQUIVALENTS = {
    "rm": "rd rmdir del erase remove-item ri",
    "cp": "copy xcopy robocopy copy-item cpi",
    "mv": "move ren rename move-item rename-item mi",
    "tee": "set-content add-content clear-content out-file new-item ni",
    "cat": "type get-content gc",
    "cd": "chdir set-location sl",
    "curl": "invoke-webrequest invoke-restmethod iwr irm",
    "sh": "invoke-expression iex",
    "kill": "stop-process",
    "mkfs": "format format-volume clear-disk initialize-disk",
    "reboot": "stop-computer restart-computer",
}
_IN_BASH = {name: program for program, names in _EQUIVALENTS.items() for name in names.split()}
_TOKEN = r"""[;&|\n(){}]|[0-9]?>>?|(?>"[^"]*+"|'[^']*+'|[^\s;&|(){}>])++"""
_VARIABLE = r"(?i)%(\w+)%|\$env:(\w+)|\$(home)\b"
_FOLDERS = {
    "home": "~",
    "userprofile": "~",
    "homepath": "~",
    "appdata": "~/AppData/Roaming",
    "localappdata": "~/AppData/Local",
    "systemdrive": "C:",
    "systemroot": "C:/Windows",
    "windir": "C:/Windows",
    "programfiles": "C:/Program Files",
}
_POWERSHELL_VALUED = ("-ex", "-ep", "-w", "-inp", "-o", "-v", "-conf")


def script_of(call: Call) -> Arg | None:
    """What `cmd /c` or `powershell -Command` is told to run, as bash."""
    texts = [arg.text for arg in call.args[1:]]
    if call.program == "cmd":
        found = re.search(r"(?is)(?:^| )//?[ckr] ?(.*)", _line(texts))
        line = found[1] if found else ""
    else:
        while texts and texts[0].startswith("-"):
            texts = texts[2:] if texts[0].lower().startswith(_POWERSHELL_VALUED) else texts[1:]
        line = _line(texts)
    if re.fullmatch(r'(?s)".*"', line):
        line = line[1:-1]
    line = line or call.stdin.text or ""
    return Arg(_translated(line), all(arg.known for arg in call.args), taints=call.taints) if line else None


def _line(texts: list[str]) -> str:
    """The command line that Windows builds from arguments."""
    return " ".join(f'"{text}"' if " " in text else text for text in texts)


def _translated(line: str) -> str:
    commands: list[list[str]] = [[]]
    script = ""
    # `^` and a backtick only escape the next character.
    for token in [*re.findall(_TOKEN, re.sub("[`^]", "", line).replace("||", ";")), ";"]:
        if token not in ";&|\n(){}":
            commands[-1].append(token)
        elif commands[-1]:
            script += _command(commands[-1]) + (" | " if token == "|" else "\n")
            commands.append([])
    return script.removesuffix(" | ")


def _command(tokens: list[str]) -> str:
    name, *words = (re.sub(_VARIABLE, _folder, re.sub("[\"']", "", token)) for token in tokens)
    name = name.lstrip("@")
    program = _IN_BASH.get(program_name(name), name)
    if program in _EQUIVALENTS:
        # Switches are `/s` or `-Recurse`, in any case.
        switches = [word for word in words if re.fullmatch(r"//?[a-zA-Z](?::.*)?|-[a-zA-Z].*", word)]
        is_recursive = program == "rm" and any(re.match("(?i)/+s|-r", switch) for switch in switches)
        operands = [part for word in words if word not in switches for part in word.split(",") if part]
        words = ["-r", *operands] if is_recursive else operands
    quoted = (word if re.fullmatch("[0-9]?>>?", word) else shlex.quote(word) for word in (program, *words))
    return re.sub(r"(?i)> nul\b", "> /dev/null", " ".join(quoted))


def _folder(variable: re.Match[str]) -> str:
    return _FOLDERS.get("".join(variable.groups("")).lower(), variable[0])
