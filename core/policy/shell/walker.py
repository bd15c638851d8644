"""Follows a script's structure as bash would, and collects every call and redirection on the way."""

from typing import TYPE_CHECKING

from msgspec.structs import replace

from core.policy.rules.hardline import TOO_DEEP
from core.policy.shell.calls import CLEAN, Analysis, Arg, Stream
from core.policy.shell.disk import Disk
from core.policy.shell.grammar import Phrase, Script, parse
from core.policy.shell.lexer import Lexer
from core.policy.shell.limits import LimitError, Limits
from core.policy.shell.scope import Scope
from core.policy.shell.simple import SimpleCommands
from core.policy.shell.tokens import Token

if TYPE_CHECKING:
    from tree_sitter import Node

_MAX_ROUNDS = 64
_LONGEST_UNROLLED = 4096


def analyse(text: str, folder: str, disk: Disk) -> Analysis:
    """Everything that `text` would do if it ran in `folder`. Raises `LimitError`."""
    variables = {"HOME": Arg(disk.home), "PWD": Arg(folder), "IFS": Arg(" \t\n", known=False)}
    if disk.sayso_home:
        variables["SAYSO_HOME"] = Arg(disk.sayso_home, known=False)
    if disk.rules.has_drives:
        folders = {"USERPROFILE": "", "APPDATA": "/AppData/Roaming", "LOCALAPPDATA": "/AppData/Local"}
        variables |= {name: Arg(disk.home + path, known=False) for name, path in folders.items()}
    walker = _Walker(Limits(text), disk, _MAX_ROUNDS if len(text) <= _LONGEST_UNROLLED else 1)
    try:
        walker.run_text(text, Scope((folder,), variables), Stream())
    except RecursionError:
        # Lists and pipelines at every level can fill Python's stack just short of the limit.
        raise LimitError(TOO_DEEP) from None
    return walker.found


class _Walker:
    """Visits the tree of a script. Each method returns what its node would print."""

    def __init__(self, limits: Limits, disk: Disk, rounds: int) -> None:
        self.found = Analysis()
        self._limits = limits
        # How many times over the current loop body may still be followed.
        self._rounds = rounds
        self._simple = SimpleCommands(self.found, limits, disk, self)

    def run_text(self, text: str, scope: Scope, stdin: Stream) -> Stream:
        if "\0" in text:
            self.found.doubts.append("it holds a null character")
        tokens = Lexer(text.replace("\0", ""), self._limits, self.found.doubts).tokens()
        return self.run_tokens(tokens, scope, stdin)

    def run_tokens(self, tokens: list[Token], scope: Scope, stdin: Stream) -> Stream:
        self.found.scripts.append(tokens)
        script = parse(tokens, self._limits, self.found.doubts)
        if script.tree:
            output = self._sequence(script, script.tree, scope, stdin)
            if all(item.followed for item in script.items if isinstance(item, Phrase)):
                return output
            self.found.doubts.append("it uses syntax that is not understood")
        outputs: list[Stream] = []
        feed = stdin
        for item in script.items:
            if isinstance(item, Phrase) and not item.followed:
                outputs.append(self._simple.run(item, scope, feed))
            feed = replace(outputs[-1], piped=True) if outputs and item in ("|", "|&") else stdin
        return _merged(outputs)

    def _node(self, script: Script, node: "Node", scope: Scope, stdin: Stream) -> Stream:
        match node.type:
            case "command":
                if node.text != b"c":
                    self.found.doubts.append("it is not valid bash")
                return _merged([self._simple.run(each, scope, stdin) for each in _phrases(script, node)])
            case "list":
                return self._list(script, node, scope, stdin)
            case "pipeline":
                output = stdin
                for member in node.named_children:
                    output = replace(self._node(script, member, scope.copy(), output), piped=True)
                return output
            case "function_definition":
                return self._function(script, node, scope)
        if trailing := script.redirects.get(node.end_byte):
            trailing.followed = True
            stdin = self._simple.redirect(trailing.redirects, scope, stdin)
        with self._limits:
            output = self._compound(script, node, scope, stdin)
        # A redirection may send it elsewhere.
        return replace(output, known=False)

    def _compound(self, script: Script, node: "Node", scope: Scope, stdin: Stream) -> Stream:
        match node.type:
            case "subshell":
                return self._sequence(script, node, scope.copy(), stdin)
            case "compound_statement":
                return self._sequence(script, node, scope, stdin)
            case "if_statement" | "case_statement":
                return self._branch(script, node, scope, stdin)
            case "while_statement":
                # Fed a list, it is another way to write `xargs`.
                was_in_bulk, scope.in_bulk = scope.in_bulk, scope.in_bulk or stdin.piped
                output = self._loop(script, node, scope, stdin)
                scope.in_bulk = was_in_bulk
                return output
            case "for_statement":
                return self._for(script, node, scope, stdin)
        self.found.doubts.append("it uses syntax that is not understood")
        return _merged([self._simple.run(phrase, scope, stdin) for phrase in _phrases(script, node)])

    def _sequence(self, script: Script, node: "Node", scope: Scope, stdin: Stream) -> Stream:
        outputs = []
        children = node.children
        start = scope.copy() if node.type == "if_statement" else scope
        for child, following in zip(children, [*children[1:], None], strict=False):
            if child.type in ("elif_clause", "else_clause", "case_item"):
                scope.doubt_since(start)
                outputs.append(self._branch(script, child, scope, stdin))
            elif child.type == "do_group":
                outputs.append(self._sequence(script, child, scope, stdin))
            elif child.type in ("word", "extglob_pattern") and child.start_byte in script.phrases:
                self._simple.mention(script.phrases[child.start_byte], scope)
            elif child.is_named:
                in_background = following is not None and following.type == "&"
                outputs.append(self._node(script, child, scope.copy() if in_background else scope, stdin))
            elif child.type == ";;" and node.type != "case_item":
                self.found.doubts.append("it is not valid bash")
        return _merged(outputs)

    def _branch(self, script: Script, node: "Node", scope: Scope, stdin: Stream) -> Stream:
        before = scope.copy()
        output = self._sequence(script, node, scope, stdin)
        scope.doubt_since(before)
        return replace(output, known=False)

    def _list(self, script: Script, node: "Node", scope: Scope, stdin: Stream) -> Stream:
        # A long `a && b && c` nests to the left, too deeply for recursion.
        rest = []
        while node.type == "list":
            node, operator, right = node.children
            rest.append((operator.type, right))
        outputs = [self._node(script, node, scope, stdin)]
        certain = scope.copy()
        for kind, member in reversed(rest):
            if kind == "||":
                scope.doubt_since(certain)
            outputs.append(self._node(script, member, scope, stdin))
            if kind == "||":
                scope.doubt_since(certain)
        scope.doubt_since(certain)
        return _merged(outputs)

    def _loop(self, script: Script, body: "Node", scope: Scope, stdin: Stream) -> Stream:
        before = scope.copy()
        output = self._branch(script, body, scope, stdin)
        # The body was followed once, so what it changes may make the next round do something else.
        earlier = [before.variables.get(name) for name in scope.changed_since(before)]
        if scope.folders != before.folders or any(value and value.known for value in earlier):
            self.found.doubts.append("a loop changes its own folder or variables")
        return output

    def _for(self, script: Script, node: "Node", scope: Scope, stdin: Stream) -> Stream:
        name, values = self._simple.loop_head(
            script.phrases.get(node.children[1].start_byte, Phrase()), scope
        )
        rounds = self._rounds
        if not 0 < len(values) <= rounds:
            values = [Arg(f"${name}", known=False, taints=CLEAN.union(*(value.taints for value in values)))]
        self._rounds //= len(values)
        before = scope.copy()
        outputs = []
        for value in values:
            scope.assign(name, value)
            outputs.append(self._loop(script, node.children[-1], scope, stdin))
        scope.doubt_since(before)
        self._rounds = rounds
        return _merged(outputs)

    def _function(self, script: Script, node: "Node", scope: Scope) -> Stream:
        self.found.doubts.append("it defines a function")
        head, *body = _phrases(script, node) or [Phrase()]
        self._simple.mention(head, scope)
        names = [word.raw for word in head.words]
        recursions = sum([word.raw for word in phrase.words[:1]] == names for phrase in body)
        outline = (node.text or b"").split()
        if recursions and (b"&" in outline or (recursions > 1 and b"|" in outline)):
            self.found.has_fork_bomb = True
        self._node(script, node.children[-1], scope, Stream())
        return Stream()


def _phrases(script: Script, node: "Node") -> list[Phrase]:
    offsets = range(node.start_byte, node.end_byte)
    return [script.phrases[offset] for offset in offsets if offset in script.phrases]


def _merged(outputs: list[Stream]) -> Stream:
    if len(outputs) == 1:
        return outputs[0]
    texts = [output.text for output in outputs if output.text]
    return Stream("".join(texts) or None, taints=CLEAN.union(*(output.taints for output in outputs)))
