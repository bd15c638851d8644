"""Cuts a command into words, redirections and operators, by bash's rules of quoting.

tree-sitter-bash's own scanner overlooks commands, with no error, in heredocs, backticks, `${...}` and after
backslashes. So it gets to see only the structure (see `grammar`), and the words are read here. The lexer
never stops at a fault: it records a doubt and reads on, so that blocks still apply to what follows.
"""

import re
from typing import Final

from core.policy.shell.limits import Limits
from core.policy.shell.tokens import Computed, Piece, Redirect, Substitution, Text, Token, Variable, Word

_BLANKS = re.compile(r"(?>[ \t]|\\\n)*+(?:#[^\n]*+)?")
_OPERATOR = re.compile(r"([0-9]*+|\{\w++\})(<<<|<<-?|<[&>]|>[>&|]|[<>](?!\()|&>>?)|&&|\|[|&]?|;;?&?|[&()\n]")
_WORD_TEXT = re.compile(r"[^ \t\n|&;()<>\\'\"$`]++")
_PLAIN_WORD = re.compile(_WORD_TEXT.pattern + r"(?![^ \n;])")

# Rarely needed, so compiled on first use.
_INNER_TEXT: Final = r"[^\\'\"$`(){}\]]++"
_NAME: Final = r"[A-Za-z_][A-Za-z0-9_]*+"
_PLAIN_EXPANSION: Final = rf"\{{(#?)({_NAME}|[0-9]++|[@*?])((?::?[-+?]|[%#/^,])[^\\'\"$`(){{}}\n]*+)?\}}"
_ESCAPE: Final = r"(?s)\\(?:([0-7]{1,3})|(x[0-9a-fA-F]{1,2}|u[0-9a-fA-F]{1,4}|U[0-9a-fA-F]{1,8})|(.))"
_LETTERS = dict(zip("abeEfnrtv\\'\"?", "\a\b\x1b\x1b\f\n\r\t\v\\'\"?", strict=True))


class Lexer:
    """Reads tokens from one piece of shell source, and appends to `doubts` what it cannot be sure of."""

    def __init__(self, source: str, limits: Limits, doubts: list[str]) -> None:
        self._source = source
        self._at = 0
        self._limits = limits
        self._doubts = doubts
        self._open_heredocs = 0
        limits.spend(len(source))

    def tokens(self, *, in_parentheses: bool = False) -> list[Token]:
        """Read to the end, or past the parenthesis that closes the substitution."""
        tokens: list[Token] = []
        heredocs: list[Redirect] = []
        unclosed = 0
        while self._skip_blanks():
            token = self._token()
            if token == ")" and in_parentheses and not unclosed:
                break
            tokens.append(token)
            if isinstance(token, Redirect) and token.operator in ("<<", "<<-"):
                heredocs.append(token)
                self._open_heredocs += 1
            elif token == "\n":
                self._read_heredocs(heredocs, in_parentheses)
            elif token in ("(", ")"):
                unclosed += 1 if token == "(" else -1
        else:
            if in_parentheses:
                self._doubts.append("a parenthesis is never closed")
        if heredocs:
            self._doubts.append("a heredoc has no body")
        return tokens

    def _skip_blanks(self) -> bool:
        self._take(_BLANKS)
        return self._at < len(self._source)

    def _take(self, pattern: re.Pattern[str] | str) -> re.Match[str] | None:
        compiled = re.compile(pattern) if isinstance(pattern, str) else pattern
        if match := compiled.match(self._source, self._at):
            self._at = match.end()
        return match

    def _sees(self, text: str | tuple[str, ...]) -> bool:
        return self._source.startswith(text, self._at)

    def _token(self) -> Token:
        start = self._at
        if plain := self._take(_PLAIN_WORD):
            return Word(plain[0], [Text(plain[0], quoted=False)])
        if self._sees("((") and (arithmetic := self._arithmetic(quoted=False)):
            return Word(self._source[start : self._at], [arithmetic])
        match = self._take(_OPERATOR)
        if not match:
            return self._word()
        if self._sees("\\\n") and match[0] not in ("&&", "||", "\n"):
            self._check_continuation()
        if not match[2]:
            return match[0]
        if match[1] and (match[2].startswith("&") or not match[1].isdigit() or len(match[1]) > 3):
            self._doubts.append("a redirection has an unusual descriptor")
        self._skip_blanks()
        target = self._word()
        if not target.raw or (target.raw.isdigit() and self._sees(("<", ">"))):
            self._doubts.append("a redirection has no target")
        return Redirect(match[1], match[2], target, self._source[start : self._at])

    def _word(self) -> Word:
        start = self._at
        pieces: list[Piece] = []
        while self._at < len(self._source):
            if match := self._take(_WORD_TEXT):
                pieces.append(Text(match[0], quoted=False))
            elif self._sees(("<(", ">(")):
                self._at += 2
                pieces.append(self._substitution(quoted=False, is_file=True))
            elif self._sees("(") and re.fullmatch(rf"{_NAME}\+?=", self._source[start : self._at]):
                self._at += 1
                pieces.append(Computed(self._until(")", quoted=False), quoted=False))
                self._doubts.append("it sets an array")
            elif self._source[self._at] in "\\'\"$`":
                pieces += self._special(quoted=False)
            else:
                break
        return Word(self._source[start : self._at], pieces)

    def _special(self, quoted: bool, escapable: str = '$`\\"') -> list[Piece]:
        """Read what starts with a backslash, a quote, a dollar or a backtick."""
        if self._sees("\\\n"):
            self._check_continuation()
            self._at += 2
            return []
        character = self._source[self._at]
        self._at += 1
        if character == "$":
            return self._dollar(quoted)
        if character == "`":
            return [self._backticks(quoted, escapable if quoted else "$`\\")]
        if character == '"':
            return [Text("", quoted=True), *self._until('"', quoted=True)]
        if character == "'":
            return [Text(self._closed_by("'", r"[^']*+"), quoted=True)]
        escaped = self._source[self._at : self._at + 1]
        if not escaped or (quoted and escaped not in escapable):
            return [Text("\\", quoted=True)]
        self._at += 1
        return [Text(escaped, quoted=True)]

    def _check_continuation(self) -> None:
        """bash drops a backslash and line break before all else, so one can hide inside `$(` or a name."""
        before, after = self._source[self._at - 1], self._source[self._at + 2 : self._at + 3]
        if before not in " \t\n" and after not in " \t\n":
            self._doubts.append("a line is continued in the middle of a word")

    def _closed_by(self, closer: str, body: str) -> str:
        match = self._take(body)
        if self._sees(closer):
            self._at += 1
        else:
            self._doubts.append(f"a {closer} is never closed")
        return match[0] if match else ""

    def _until(self, closer: str, quoted: bool) -> list[Piece]:
        """Read text in which expansions work, past `closer`. A heredoc's body has no closer."""
        pieces: list[Piece] = []
        specials = "\\$`" if closer in ('"', "") else '\\$`"' if quoted else "\\$`\"'"
        unclosed = 0
        while self._at < len(self._source):
            character = self._source[self._at]
            if character == closer and not unclosed:
                self._at += 1
                return pieces
            if character in specials:
                pieces += self._special(quoted, "$`\\" + closer)
            elif match := self._take(_INNER_TEXT):
                pieces.append(Text(match[0], quoted))
            else:
                self._at += 1
                pieces.append(Text(character, quoted))
                if closer == ")":
                    unclosed += {"(": 1, ")": -1}.get(character, 0)
        if closer:
            self._doubts.append(f"a closing {closer} is missing")
        return pieces

    def _dollar(self, quoted: bool) -> list[Piece]:
        if self._sees("((") and (arithmetic := self._arithmetic(quoted)):
            return [arithmetic]
        if self._sees("("):
            self._at += 1
            return [self._substitution(quoted)]
        if self._sees("'") and not quoted:
            self._at += 1
            body = self._closed_by("'", r"(?s)(?>[^'\\]|\\.)*+")
            if "\\c" in body or "\\x{" in body:
                self._doubts.append("it uses an unusual escape")
            return [Text(unescape(body).partition("\0")[0], quoted=True)]
        if self._sees('"') and not quoted:
            return []
        if match := self._take(rf"{_NAME}|[0-9@*#?$!-]"):
            return [Variable(match[0], quoted)]
        if match := self._take(_PLAIN_EXPANSION):
            return [Variable(match[2], quoted, "length" if match[1] else match[3] or "")]
        if match := self._take(r"[{\[]"):
            self._doubts.append("it uses an expansion that can run code")
            with self._limits:
                return [Computed(self._until("}" if match[0] == "{" else "]", quoted), quoted)]
        return [Text("$", quoted)]

    def _arithmetic(self, quoted: bool) -> Computed | None:
        """Read `((...))`, unless the parentheses turn out to be two subshells."""
        start = self._at
        self._at += 2
        with self._limits:
            inner = self._until(")", quoted=True)
        self._limits.spend(self._at - start)
        if not self._sees(")"):
            self._doubts.append("it opens two parentheses at once")
            self._at = start
            return None
        self._at += 1
        # bash evaluates a variable's value as arithmetic too, and that can run a substitution.
        if not re.fullmatch(r"[0-9 ()*/%+<>=-]*", self._source[start : self._at]):
            self._doubts.append("its arithmetic can run code")
        return Computed(inner, quoted)

    def _substitution(self, quoted: bool, is_file: bool = False) -> Substitution:
        with self._limits:
            return Substitution(self.tokens(in_parentheses=True), quoted, is_file)

    def _backticks(self, quoted: bool, escapable: str) -> Substitution:
        body = self._closed_by("`", r"(?s)(?>[^`\\]|\\.)*+")
        if "\\\n" in body:
            self._doubts.append("a line is continued inside backticks")
        script = re.sub(r"(?s)\\(.)", lambda pair: pair[1] if pair[1] in escapable else pair[0], body)
        with self._limits:
            return Substitution(Lexer(script, self._limits, self._doubts).tokens(), quoted)

    def _read_heredocs(self, heredocs: list[Redirect], in_parentheses: bool) -> None:
        if self._open_heredocs > len(heredocs):
            self._doubts.append("a substitution runs over the start of a heredoc")
        for heredoc in heredocs:
            word = heredoc.target
            if not re.fullmatch(r"\\?[\w.-]+|'[\w .-]+'|\"[\w .-]+\"", word.raw):
                self._doubts.append("a heredoc has an unusual delimiter")
            delimiter = re.sub(r"['\"\\]", "", word.raw)
            expands = delimiter == word.raw
            body = self._lines_before(
                delimiter,
                strip_tabs=heredoc.operator == "<<-",
                joins_lines=expands,
                in_parentheses=in_parentheses,
            )
            if expands:
                pieces = Lexer(body, self._limits, self._doubts)._until("", quoted=True)
                heredoc.target = Word(body, pieces)
            else:
                heredoc.target = Word(body, [Text(body, quoted=True)])
        self._open_heredocs -= len(heredocs)
        heredocs.clear()

    def _lines_before(
        self, delimiter: str, *, strip_tabs: bool, joins_lines: bool, in_parentheses: bool
    ) -> str:
        lines: list[str] = []
        pattern = r"(?s)((?>[^\\\n]|\\.?)*+)\n?" if joins_lines else r"([^\n]*+)\n?"
        while self._at < len(self._source) and (match := self._take(pattern)):
            line = match[1].lstrip("\t") if strip_tabs else match[1]
            joined = line.replace("\\\n", "")
            if joined.strip() == delimiter and joined != line:
                self._doubts.append("a heredoc's last line is continued")
            if joined == delimiter:
                break
            if in_parentheses and joined.startswith(delimiter) and ")" in joined:
                self._doubts.append("a heredoc and a substitution end on the same line")
                self._at = self._source.index(")", match.start())
                break
            lines.append(line + "\n")
        else:
            self._doubts.append("a heredoc never ends")
        return "".join(lines)


def unescape(text: str) -> str:
    """Replace backslash escapes, as `$'...'`, `printf` and `echo -e` do."""
    return re.sub(_ESCAPE, _character, text) if "\\" in text else text


def _character(match: re.Match[str]) -> str:
    octal, hexadecimal, letter = match.groups()
    if octal:
        return chr(int(octal, 8) & 0xFF)
    if hexadecimal:
        return chr(min(int(hexadecimal[1:], 16), 0x10FFFF))
    return _LETTERS.get(letter, match[0])
