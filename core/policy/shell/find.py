"""`find`, whose arguments are a small language of their own."""

import re
from itertools import takewhile

from msgspec import Struct
from msgspec.structs import replace

from core.policy.rules.programs import DELETERS
from core.policy.shell.calls import Arg, program_name

_SWITCHES = (
    "( ) ! -not -a -and -o -or -print -print0 -ls -prune -quit -depth -empty -xdev -mount -true -false "
    "-readable -writable -executable -nouser -nogroup -daystart -noleaf"
)
_FILTERS = (
    "-name -iname -path -ipath -wholename -iwholename -regex -iregex -lname -ilname -size -perm -user -group "
    "-uid -gid -links -inum -samefile -mtime -atime -ctime -mmin -amin -cmin -newer -anewer -cnewer -newermt "
    "-newerat -newerct"
)
_SETTINGS = "-type -xtype -maxdepth -mindepth -regextype -fstype -printf"
_OUTPUTS = ("-fprint", "-fprint0", "-fprintf", "-fls")
_SEARCHERS = ("grep", "egrep", "fgrep", "wc", "ls", "stat", "du", "file", "basename", "dirname", "echo", "rm")

# Stands for files that were not picked by name, so that secrets may be among them.
ANY_FILE = "/**"


class Search(Struct):
    """A parsed `find` command."""

    roots: list[Arg]
    commands: list[list[Arg]] = []
    outputs: list[Arg] = []
    # Every word of the expression, without the values.
    terms: list[str] = []
    names: list[Arg] = []
    # Terms that are not known to only look.
    unlisted: list[str] = []

    @property
    def is_filtered(self) -> bool:
        return any(term in _FILTERS.split() or term == "-empty" for term in self.terms)

    @property
    def deletes(self) -> bool:
        return "-delete" in self.terms or any(program_name(c[0].text) in DELETERS for c in self.commands)

    def results(self) -> tuple[Arg, ...]:
        """Globs that stand for what is found."""
        shape = " ".join(self.terms).replace("-iname", "-name")
        shape = re.sub("-name(?: -o -name)+", "-name", shape)
        is_wider = re.search(r"-o\b|-or|(?:!|-not) (?:-name|\()", shape)
        by_name = self.names and not is_wider and "-name" in re.split("-print|-exec", shape)[0]
        tails = [f"{ANY_FILE}/{name.text}" for name in self.names[:16]]
        if not by_name or len(self.names) > 16 or f"{ANY_FILE}/*" in tails:
            tails.append(ANY_FILE)
        return tuple(
            Arg(root.text + tail, root.known and len(self.roots) <= 16, root.text + tail)
            for root in self.roots[:16]
            for tail in tails
        )


def files_for(program: str, files: tuple[Arg, ...]) -> list[Arg]:
    """Any file will do for a program that shows no more than `grep -r` would. For others it is unknown."""
    if program_name(program) in _SEARCHERS:
        return list(files)
    return [replace(file, known=False) if file.text.endswith(ANY_FILE) else file for file in files]


def files_in(arg: Arg, program: str = "") -> list[Arg]:
    """The files that `$(find ...)` gives to `program`. Any other argument stands for itself."""
    return files_for(program, arg.stream.files) if arg.stream and arg.stream.files else [arg]


def parse(args: list[Arg]) -> Search:
    flags = list(takewhile(lambda arg: arg.text in ("-H", "-L", "-P", "-E"), args))
    roots = list(takewhile(lambda arg: not arg.text.startswith(("-", "(", "!")), args[len(flags) :]))
    search = Search(roots or [Arg(".")])
    remaining = iter(args[len(flags) + len(roots) :])
    valued = {*_FILTERS.split(), *_SETTINGS.split(), *_OUTPUTS}
    for arg in remaining:
        term = arg.text
        search.terms.append(term)
        if term in ("-exec", "-execdir", "-ok", "-okdir"):
            command: list[Arg] = []
            for word in remaining:
                if word.text == ";" or (word.text == "+" and command and command[-1].text == "{}"):
                    break
                command.append(word)
            if command:
                search.commands.append(command)
        elif term in valued and (value := next(remaining, None)):
            if term in ("-name", "-iname"):
                search.names.append(value)
            elif term in _OUTPUTS:
                search.outputs.append(value)
        if term in _OUTPUTS or not (term in valued or term == "-exec" or term in _SWITCHES.split()):
            search.unlisted.append(term)
    return search
