"""Hiding secret literals, and nothing else, from prompts, logs and the ledger.

A person approves what they see, so redaction must never cover code. What is hidden is always part of
one word: it holds no space, quote, `$`, backtick, bracket, glob, redirection or separator. Where a value
could as well be a program, a path or an identifier, it stays unless it looks random.
"""

import binascii
import os
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from urllib.parse import quote

MARK = "[redacted]"

_SECRET_KEY = "(?i)token|secret|pass|key|auth|topic|credential|cookie"
# Anything shorter would also be found in ordinary words.
_SHORTEST_SECRET = 6
# This much text beyond a cut is redacted with what is kept. It holds the longest private key in use.
_MARGIN = 16_000
_LONGEST_WORD = 4000
_WORD_CHARACTERS = "".join(map(chr, range(ord("!"), ord("~") + 1)))
_PIECE = 32_000

_VALUE = r"(?P<value>\w[\w+/=.@%^!#~:-]*+)(?![(\[])"
_SECRET_NAME = (
    r"(?i:secret|token|passw(?:or)?d|passphrase|credentials?|[_-]pass|[_-]pwd|[_-]auth|[_-]key|apikey)"
)
# As in the name of a package.
_PLAIN_WORDS = r"(?>[a-z]{1,12}+[_-]){2,9}+[a-z]{1,12}+(?![\w-])"
_PREFIXES = (
    r"sk-|[sr]k_(?:live|test)_|gh[pousr]_|github_pat_|glpat-|xox[abeprs]-|xapp-|AIza|ya29\.|npm_|pypi-|hf_"
    r"|gsk_|xai-|whsec_|dop_v1_|dckr_pat_|shpat_|tk_|SG\.|hvs\.|AKIA|ASIA|eyJ"
)
_KEY_LABEL = r" [A-Z ]{0,20}PRIVATE KEY(?: BLOCK)?-----"
# What parts the lines of a key that is indented, quoted, escaped or in a diff.
_KEY_GAP = r"(?>\r?\n[+>-]?|\\[rn]|[ \t]){1,100}+"
_KEY_HEADER = r"(?:Proc-Type|DEK-Info|Version|Comment): [^\n\\]{0,100}+"
_KEY_LINE = r"(?<!\\)[A-Za-z0-9+/=]{16,}"
_SECRET_WORDS = ("secret", "token", "pass", "credential", "pwd", "auth", "key")

# Each pattern stands with words of which every match holds one, in lower case. Compiling and running all
# of them for each text would take a twentieth of Sayso's start.
_Patterns = dict[str, tuple[str, ...]]
# The text around the value says that it is a secret.
_CERTAIN: _Patterns = {
    rf"(?<![\w-])(?:{_PREFIXES})(?!{_PLAIN_WORDS})"
    r"(?P<value>[\w-]{16,}+(?:\.[\w-]{8,}+){0,2})(?![(\[])": ("-", "_", ".", "aiza", "akia", "asia", "eyj"),
    r"://[\w.%+-]{0,100}+:(?P<value>[\w.%+=!^~#:-]++)@": ("@",),
    r"https?://(?P<value>[0-9a-f]{32,}+)@": ("@",),
    r"(?i:aws_secret_access_key)[\"']? ?[=: ] ?[\"']?"
    r"(?P<value>[/+](?!/)[A-Za-z0-9/+]{39})(?![\w/+])": ("aws",),
    r"\bsshpass -p ?[\"']?" + _VALUE: ("sshpass",),
    r"\b(?:docker|podman) login(?: [\w.=@:/-]{1,60}+){0,8}? -p [\"']?" + _VALUE: ("login",),
    r"\bredis-cli(?: [\w.=-]{1,60}+){0,8}? -a [\"']?" + _VALUE: ("redis-cli",),
    r"\b(?:PASSWORD|IDENTIFIED BY) '" + _VALUE: ("password", "identified"),
    r"(?i:authorization[\"']?: ?[\"']?(?:bearer|basic|token|bot)) " + _VALUE: ("authorization",),
    r"(?<![0-9])[0-9]{8,12}:(?P<value>AA[\w-]{30,}+)": (":aa",),
    r"(?:hooks\.slack\.com/services|discord\.com/api/webhooks)/(?P<value>[\w/-]{20,}+)": ("hooks",),
    r"\b(?:mysql|mysqldump|mariadb)(?: [\w.=-]{1,60}+){0,8}? -p[\"']?" + _VALUE: ("mysql", "mariadb"),
    r"\bcurl [^\n;|&]{0,200}?(?<= )(?:-u ?|--user[ =])[\"']?[\w.@-]{1,100}+:" + _VALUE: ("curl",),
}
# The value is a secret if it looks like one.
_LIKELY: _Patterns = {
    r"\b(?i:bearer) " + _VALUE: ("bearer",),
    rf"{_SECRET_NAME} [\"']?{_VALUE}": _SECRET_WORDS,
}
_NAMED: _Patterns = {
    rf"(?<![\w-])(?P<name>[\w-]{{0,60}}?{_SECRET_NAME})"
    rf"(?P<joint>\\?[\"']? ?[=:] ?\\?[\"']?){_VALUE}": _SECRET_WORDS
}
_COOKIES: _Patterns = {
    r"(?:(?i:cookie)[\"']?: ?|(?:--cookie[ =]| -b ))"
    r"[\"']?(?>[\w.-]++=[\w+/=.%:-]*+(?:; ?)?)++": ("cookie", " -b ")
}
_PRIVATE_KEY = (
    rf"(?a)(?P<begin>-----BEGIN{_KEY_LABEL}(?>{_KEY_GAP}{_KEY_HEADER})*+)?"
    rf"(?>(?:^|{_KEY_GAP})[A-Za-z0-9+/=]++)++(?P<end>{_KEY_GAP}-{{4,5}}END{_KEY_LABEL})?"
)


def redact(text: str) -> str:
    """`text` with each secret literal replaced by a mark, in time that grows in line with its length."""
    if "PRIVATE KEY" in text:
        text = re.sub(_PRIVATE_KEY, lambda block: _hide_lines(_key_lines(block), block[0]), text)
    parts = list(_pieces(text))
    uses = Counter(name for part in parts for name in re.findall(r"\$\{?!?(\w+)", part))
    return "".join(_redact_piece(part, uses) for part in parts)


def redacted_start(text: str, limit: int) -> str:
    """The first `limit` characters of `text` once it is redacted, so that the cut leaves no half secret."""
    start = redact(text[: limit + _MARGIN])
    if len(text) > limit + _MARGIN:  # its last word may be half a secret
        start = start[:-_LONGEST_WORD] + start[-_LONGEST_WORD:].rstrip(_WORD_CHARACTERS) + "…"
    return start[:limit]


def redacted_end(text: str, limit: int) -> str:
    """The last `limit` characters of `text` once it is redacted, after an ellipsis if there were more."""
    end, is_cut = redact(text[-limit - _MARGIN :]), len(text) > limit + _MARGIN
    if is_cut:  # its first word may be half a secret
        end = end[:_LONGEST_WORD].lstrip(_WORD_CHARACTERS) + end[_LONGEST_WORD:]
    return f"…{end[-limit:]}" if is_cut or len(end) > limit else end


class RedactedTail:
    """Keeps the end of a text that arrives in pieces, in bounded memory, and redacts it as one text."""

    def __init__(self, limit: int) -> None:
        self._limit = limit
        self._pieces: list[str] = []
        self._size = 0

    def add(self, piece: str) -> None:
        self._pieces.append(piece)
        self._size += len(piece)
        # More than `redacted_end` reads, which thereby knows that the text was cut.
        kept = 2 * (self._limit + _MARGIN)
        if self._size > 2 * kept:
            self._pieces, self._size = ["".join(self._pieces)[-kept:]], kept

    def text(self) -> str:
        return redacted_end("".join(self._pieces).strip(), self._limit)


def key_masker(*texts: str) -> Callable[[str], str]:
    """Make a function that hides the lines of the private keys in `texts`, for their excerpts or diff."""
    blocks = (block for text in texts if "PRIVATE KEY" in text for block in re.finditer(_PRIVATE_KEY, text))
    lines = {line for block in blocks for line in _key_lines(block)}
    return partial(_hide_lines, lines)


def _pieces(text: str) -> Iterator[str]:
    """Cut a long text at line ends or, failing those, after separators.

    A regular expression keeps the event loop's thread waiting until it ends, so it gets a piece at a time.
    """
    start = 0
    while start < len(text):
        soonest, latest = start + _PIECE, start + 2 * _PIECE
        ends = (text.find(separator, soonest, latest) + 1 for separator in "\n;, ")
        end = next(filter(None, ends), latest)
        yield text[start:end]
        start = end


def _redact_piece(text: str, uses: Counter[str]) -> str:
    text = _replace(_COOKIES, _hide_cookies, text)
    text = _replace(_CERTAIN, _hide, text)
    text = _replace(_LIKELY, lambda match: _hide(match) if _could_be_password(match) else match[0], text)
    return _replace(_NAMED, lambda match: _hide(match) if _is_literal(match, uses) else match[0], text)


def _replace(patterns: _Patterns, replacement: Callable[[re.Match[str]], str], text: str) -> str:
    holds = text.lower().__contains__
    for pattern, words in patterns.items():
        if any(map(holds, words)):
            text = re.sub(pattern, replacement, text, flags=re.ASCII)
    return text


def masker(secrets: Iterable[str]) -> Callable[[str], str]:
    """Make a function that hides these known values, also where they are quoted or URL-encoded.

    >>> masker(["Bearer open/sesame"])("bad token open%2Fsesame")
    'bad token [redacted]'
    """
    values = {value for secret in map(str.strip, secrets) for value in (secret, secret.rpartition(" ")[2])}
    spellings = {
        spelling
        for value in values
        if len(value) >= _SHORTEST_SECRET
        for spelling in (value, repr(value)[1:-1], quote(value, safe="", errors="replace"))
    }
    longest_first = sorted(spellings, key=len, reverse=True)

    def mask(text: str) -> str:
        for spelling in longest_first:
            text = text.replace(spelling, MARK)
        return text

    return mask


def transport_masker(options: object, variables: Iterable[str]) -> Callable[[str], str]:
    """Make a masker for a transport's secret options, and for the values of these environment variables."""
    return masker([*(os.environ.get(name, "") for name in variables), *secret_values(options)])


def secret_values(options: object, *, is_secret: bool = False) -> Iterator[str]:
    """The values, at any depth of `options`, that are under a key such as `token` or `password`."""
    if isinstance(options, dict):
        for key, inner in options.items():
            yield from secret_values(inner, is_secret=is_secret or bool(re.search(_SECRET_KEY, key)))
    elif isinstance(options, list):
        for inner in options:
            yield from secret_values(inner, is_secret=is_secret)
    elif is_secret:
        yield str(options)


def _hide(match: re.Match[str]) -> str:
    if _is_encoded_text(match["value"]):
        return match[0]
    start, end = (index - match.start() for index in match.span("value"))
    return match[0][:start] + MARK + match[0][end:]


def _key_lines(block: re.Match[str]) -> set[str]:
    """The secret lines in a run of base64. Either of a key's two labels is enough, as a cut may take one."""
    found = re.findall(_KEY_LINE, block[0]) if block["begin"] or block["end"] else []
    return {line.lstrip("+") for line in found if _looks_random(line)}


def _hide_lines(lines: set[str], text: str) -> str:
    """Hide these lines of a key. A plus sign before one stays, since it may be a diff's."""

    def hide(found: re.Match[str]) -> str:
        return "+" * found[0].startswith("+") + MARK if found[0].lstrip("+") in lines else found[0]

    return re.sub(_KEY_LINE, hide, text) if lines else text


def _hide_cookies(cookies: re.Match[str]) -> str:
    def hide(cookie: re.Match[str]) -> str:
        return _hide(cookie) if _looks_random(cookie["value"]) else cookie[0]

    return re.sub(r"(?<!--cookie)=(?P<value>[^;]++)", hide, cookies[0])


def _is_literal(match: re.Match[str], uses: Counter[str]) -> bool:
    """Whether the value in `name=value` is data, and not a program, a path or an identifier."""
    name, joint, value = match["name"], match["joint"], match["value"]
    if _looks_random(value):
        return True
    if uses[name] or len(value) < 4 or re.fullmatch("(?i)(?!.*(?:api|secret)).*key", name):
        return False
    is_setting = joint == "=" and (name.isupper() or name.startswith("--"))
    if joint.endswith(("'", '"')) or is_setting:
        return "/" not in value
    return _could_be_password(match)


def _could_be_password(match: re.Match[str]) -> bool:
    value = match["value"]
    if match[0].partition(" ")[0].isalpha() and not _follows_flag(match):
        # Prose, or a bare word in a command: the next word may be anything.
        return _looks_random(value)
    is_plain = re.fullmatch(r"[\w@%^!#-]{6,}", value) and re.search("[0-9]", value)
    return _looks_random(value) or bool(is_plain and not re.fullmatch(r"[a-z]+_\w+|python3", value))


def _follows_flag(match: re.Match[str]) -> bool:
    return match.string[max(0, match.start() - 1) : match.start()] == "-"


def _looks_random(value: str) -> bool:
    """Long, and changing between digits, capitals and small letters more often than a name does."""
    if len(value) < 16 or "///" in value or ".." in value:
        return False
    runs = re.findall("[0-9]+|[A-Z][a-z]+|[A-Z]+|[a-z]+", value)
    has_digit = any(run.isdigit() for run in runs)
    is_path = "/" in value and value == value.lower()
    return has_digit and not is_path and (len(runs) * 4 >= len(value) or value.isalnum())


def _is_encoded_text(value: str) -> bool:
    """Whether `value` is words in base64 or hex, which the command may decode and run."""
    for decode in (binascii.a2b_base64, binascii.a2b_hex):
        try:
            if re.fullmatch(rb"[!-~]{2,}+(?>\s++[!-~]++)++\s*+", decode(value)):
                return True
        except ValueError:
            continue
    return False
