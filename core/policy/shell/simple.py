"""Follows one simple command: its assignments, words and redirections, and whatever it launches."""

import posixpath
import re
from functools import partial
from typing import Protocol

from msgspec.structs import replace

from core.policy.rules.wrappers import REMOTE_RUNNERS
from core.policy.shell import find, guesses, streams
from core.policy.shell.calls import Access, Analysis, Arg, Call, Stream, Taints, program_name
from core.policy.shell.disk import Disk
from core.policy.shell.expansion import Expander
from core.policy.shell.grammar import Phrase
from core.policy.shell.launchers import Launch, launches
from core.policy.shell.limits import Limits
from core.policy.shell.scope import Scope
from core.policy.shell.tokens import Redirect, Substitution, Text, Token, Word

_DECLARATIONS = ("export", "declare", "typeset", "local", "readonly")
# After `1< file`, writing to /dev/stdout overwrites that file.
_SHUFFLED = "it rearranges its file descriptors"
_POWER_VERBS = ("shutdown", "reboot", "halt", "poweroff", "init")
_NAME = r"[A-Za-z_][A-Za-z0-9_]*+"


class Scripts(Protocol):
    """Analyses a nested script. The walker provides it."""

    def run_text(self, text: str, scope: Scope, stdin: Stream) -> Stream: ...
    def run_tokens(self, tokens: list[Token], scope: Scope, stdin: Stream) -> Stream: ...


class SimpleCommands:
    """Adds the calls and redirections of simple commands to an `Analysis`. Nothing is executed."""

    def __init__(self, found: Analysis, limits: Limits, disk: Disk, scripts: Scripts) -> None:
        self._found = found
        self._limits = limits
        self._disk = disk
        self._scripts = scripts
        # What earlier commands put into files, by name, so that `curl -o x URL; sh x` is seen through.
        self._saved: dict[str, Taints] = {}

    def run(self, phrase: Phrase, scope: Scope, stdin: Stream) -> Stream:
        phrase.followed = True
        expander = self._expander(scope, stdin)
        count = next((n for n, word in enumerate(phrase.words) if not _assignment(word)), len(phrase.words))
        args = self._arguments(phrase.words[count:], expander)
        # Each assignment sees the ones before it. They last only if no command follows.
        assigned = scope.copy() if args and count else scope
        variables: dict[str, Arg] = {}
        for name, word in filter(None, map(_assignment, phrase.words[:count])):
            value = self._expander(assigned, stdin).value(word)
            if not name.isidentifier():
                self._found.doubts.append("it changes part of a variable")
            # An earlier value must not drop out of sight: it may come from a secret.
            earlier = variables.get(name, value)
            variables[name] = replace(value, taints=value.taints | earlier.taints)
            assigned.assign(name, value)
        first_access = len(self._found.accesses)
        stdin = self.redirect(phrase.redirects, scope, stdin)
        output = self._call(Call(args, variables, scope.folders, stdin), scope)
        for access in self._found.accesses[first_access:]:
            if access.writes:
                self._save(access.path.text, output.taints)
        if any(">" in each.operator and each.descriptor != "2" for each in phrase.redirects):
            return replace(output, known=False)
        return output

    def mention(self, phrase: Phrase, scope: Scope) -> None:
        """Expand the subject or a pattern of a `case`, for the substitutions in it."""
        phrase.followed = True
        if phrase.redirects or len(phrase.words) != 1:
            self._found.doubts.append("it is not valid bash")
        self._arguments(phrase.words, self._expander(scope, Stream()))

    def loop_head(self, phrase: Phrase, scope: Scope) -> tuple[str, list[Arg]]:
        """The variable of a `for` and its values."""
        phrase.followed = True
        head = [word.raw for word in phrase.words[:2]] or [""]
        if phrase.redirects or head[1:] not in ([], ["in"]) or not re.fullmatch(_NAME, head[0]):
            self._found.doubts.append("a loop's head is not understood")
        expander = self._expander(scope, Stream())
        args = [arg for word in phrase.words for arg in expander.fields(word)][2:]
        values = [each for arg in args for each in find.files_in(arg)]
        setting = Arg("…", taints=Call(values, {}, (), Stream()).taints)
        self._found.calls.append(Call([], {head[0]: setting}, scope.folders, Stream()))
        return head[0], values

    def redirect(self, redirects: list[Redirect], scope: Scope, stdin: Stream) -> Stream:
        """Record the files that are opened. Returns the command's input."""
        for redirect in redirects:
            expander, operator = self._expander(scope, stdin), redirect.operator
            if operator.startswith("<<"):
                body = expander.value(redirect.target)
                text = body.text + "\n" if operator == "<<<" else body.text
                source = Stream(text, body.known and not body.glob, body.taints, piped=True)
                if "environment" in body.taints:
                    self._found.doubts.append("it reads an environment variable that may be secret")
            else:
                source = self._open(redirect, expander.fields(redirect.target), scope)
            is_input = operator.startswith("<")
            if redirect.descriptor and is_input != (redirect.descriptor == "0"):
                self._found.doubts.append(_SHUFFLED)
            elif is_input:
                stdin = source
        return stdin

    def _open(self, redirect: Redirect, paths: list[Arg], scope: Scope) -> Stream:
        source = Stream()
        for path in paths:
            if path.stream and not path.stream.files:
                source = replace(path.stream, piped=True)
            elif redirect.operator.endswith("&") and re.fullmatch("[0-9]+-?|-", path.text) and path.known:
                if redirect.operator != ">&" or path.text not in ("1", "2", "-"):
                    self._found.doubts.append(_SHUFFLED)
            else:
                writes = ">" in redirect.operator
                self._found.accesses.append(Access(redirect.raw, path, writes, scope.folders, scope.remote))
                source = Stream(taints=self._taints_of(path, scope.folders))
        return source

    def _expander(self, scope: Scope, stdin: Stream) -> Expander:
        substitute = partial(self._substitute, scope, stdin)
        return Expander(scope.variables, substitute, self._limits, self._disk.context.inherits_secret)

    def _substitute(self, scope: Scope, stdin: Stream, substitution: Substitution) -> Stream:
        # `>(sh)` is fed whatever the command writes to it.
        feed = replace(stdin, known=False)
        with self._limits:
            return self._scripts.run_tokens(substitution.tokens, scope.copy(), feed)

    def _arguments(self, words: list[Word], expander: Expander) -> list[Arg]:
        if words and words[0].raw == "[[":
            return [expander.value(word) for word in words]
        declares = words and words[0].raw in _DECLARATIONS
        args: list[Arg] = []
        for word in words:
            if declares and (assignment := _assignment(word)):
                value = expander.value(assignment[1])
                args.append(replace(value, text=f"{assignment[0]}={value.text}", word=word))
            else:
                args += expander.fields(word)
        return args

    def _call(self, call: Call, scope: Scope) -> Stream:
        # Each argument is looked up in each folder that a `cd` may have led to.
        lookups = sum(map(len, call.folders[1:])) + (
            len(call.folders[0]) if "OLDPWD" in scope.variables else 0
        )
        self._limits.spend(len(call.variables) + (1 + len(call.args)) * (1 + lookups // 4))
        call.remote, call.in_bulk = scope.remote, scope.in_bulk
        if call.args and (programs := self._disk.matches(call.args[0], call.folders[0])):
            call.args[0] = replace(call.args[0], text=programs[0], known=False)
        if self._saved:
            call.args = [replace(a, taints=a.taints | self._saved_in(a)) for a in call.args]
        self._found.calls.append(call)
        self._apply_builtin(call, scope)
        outputs = [self._launch(call, launch, scope) for launch in launches(call)]
        if call.role == "wrapper":
            return outputs[0]
        outputs += (self._guess(call, words, scope) for words in guesses.likely_commands(call))
        output = streams.output_of(call, self._disk)
        for name in streams.saved_files(call):
            self._save(name, output.taints)
        return replace(output, taints=output.taints.union(*(each.taints for each in outputs)))

    def _guess(self, call: Call, words: list[Arg], scope: Scope) -> Stream:
        """Follow what `call` may pass on, and keep what is found apart from what is certain."""
        launch = Launch(script=words[0]) if " " in words[0].text else Launch(list(words))
        # `adb reboot` is a danger, but not to this machine.
        is_verb = program_name(words[0].text.partition(" ")[0]) in _POWER_VERBS
        is_own_verb = is_verb and "--" not in (arg.text for arg in call.args)
        launch.remote = is_own_verb or call.program in REMOTE_RUNNERS
        found = self._found
        certain = found.calls, found.accesses, found.scripts, found.doubts
        found.calls, found.accesses, found.scripts, found.doubts = [], [], [], []
        output = self._launch(call, launch, scope)
        found.guessed_calls += found.calls
        found.guessed_accesses += found.accesses
        found.calls, found.accesses, found.scripts, found.doubts = certain
        return output

    def _launch(self, call: Call, launch: Launch, scope: Scope) -> Stream:
        if not launch.in_same_shell:
            scope = replace(scope.copy(), remote=scope.remote or launch.remote)
            scope.in_bulk |= launch.in_bulk
        if launch.folder:
            self._enter(launch.folder, scope)
        with self._limits:
            if launch.script is None:
                wrapper = call if launch.is_tail else None
                variables = {**call.variables, **launch.variables}
                stdin = Stream(taints=call.stdin.taints) if launch.in_bulk else call.stdin
                return self._call(Call(launch.args, variables, scope.folders, stdin, wrapper), scope)
            if not launch.script.known:
                self._found.doubts.append("it runs text that is not known beforehand")
            for name, value in {**call.variables, **launch.variables}.items():
                scope.assign(name, value)
            stdin = Stream() if launch.script.text == call.stdin.text else call.stdin
            return self._scripts.run_text(launch.script.text, scope, stdin)

    def _apply_builtin(self, call: Call, scope: Scope) -> None:
        program, args = call.program, call.args[1:]
        if program in ("cd", "pushd", "popd"):
            targets = [arg for arg in args if arg.text not in ("--", "-L", "-P")]
            if program != "popd" and [target.text for target in targets] != ["-"]:
                self._enter(targets[0] if targets else scope.variables["HOME"], scope)
            elif earlier := scope.variables.get("OLDPWD"):
                scope.move(tuple(dict.fromkeys([earlier.text, *scope.folders])))
            else:
                self._enter(Arg(".", known=False), scope)
        elif program in _DECLARATIONS:
            for arg in args:
                name, equals, text = arg.text.partition("=")
                if equals:
                    scope.assign(name, replace(arg, text=text, known=arg.known and program == "export"))
        elif program in ("read", "unset", "mapfile", "readarray"):
            for name in ["REPLY", *(arg.text for arg in args)]:
                scope.assign(name, Arg(f"${name}", known=False, taints=call.stdin.taints))

    def _enter(self, target: Arg, scope: Scope) -> None:
        if not scope.enter(target, self._disk):
            self._found.doubts.append("it changes to a folder that is not known beforehand")

    def _save(self, path: str, taints: Taints) -> None:
        if taints and not path.startswith("/dev/") and path != "-":
            self._saved[posixpath.basename(path)] = taints

    def _saved_in(self, path: Arg) -> Taints:
        return self._saved.get(posixpath.basename(path.text.lstrip("@")), frozenset())

    def _taints_of(self, path: Arg, folders: tuple[str, ...]) -> Taints:
        is_secret = self._disk.reaches_secret(path, folders)
        return self._saved_in(path) | {"secret"} if is_secret else self._saved_in(path)


def _assignment(word: Word) -> tuple[str, Word] | None:
    """The name and the value, if the word has the form `name=value`."""
    match word.pieces:
        case [Text(text, quoted=False), *rest] if "=" in text:
            if target := re.match(rf"({_NAME}(?:\[[^=]*\])?\+?)=", text):
                return target[1], Word(word.raw, [Text(text[target.end() :], quoted=False), *rest])
    return None
