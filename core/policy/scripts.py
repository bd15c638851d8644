"""Whether a script for sed, awk or jq, or the arguments of a shell builtin, only read."""

import re
from functools import cache

from core.policy.rules.variables import is_harmless_to_export, is_harmless_to_set, is_harmless_to_show
from core.policy.shell.calls import Arg
from core.policy.shell.options import Options
from core.policy.shell.tokens import Text

_COMPARISONS = ("-eq", "-ne", "-lt", "-le", "-gt", "-ge")
_BINARY_TESTS = ("=", "==", "!=", "-nt", "-ot", *_COMPARISONS)


def script_only_reads(program: str, script: str) -> bool:
    if program == "sed":
        return _sed_script().fullmatch(script) is not None
    if program.endswith("awk"):
        return _awk_only_reads(script)
    if program == "jq" and "#" not in script and "\\" not in script:
        # Without a comment or an interpolation, every quote is sure to open or close a plain string.
        script = re.sub(r'"[^"]*+"', "0", script)
    if program in ("jq", "yq"):
        return not re.search(r"(?<![.\w])(?:(?:str)?env|ENV|import|include|load|eval|system)", script)
    return True


@cache
def _sed_script() -> re.Pattern[str]:
    def text(end: str) -> str:
        # Versions of sed disagree on a delimiter inside brackets, so there must be none.
        return rf"(?>\\.|\[\^?+\]?+(?>\[:\w++:\]|[^\[\]{end}\n])*+\]|[^\\\[{end}\n])*+{end}"

    address = rf"(?:[0-9]++(?:~[0-9]++)?|[+~][0-9]++|\$|/{text('/')}I?)"
    replace = "|".join(rf"s{d}{text(d)}(?>\\.|[^\\{d}\n])*+{d}[gIip0-9]*+" for d in ("/", r"\|", *"#,:@"))
    command = rf"(?:[pPdDnNgGhHxlz=]|[qQ][0-9]*+|{replace}|y/\w*+/\w*+/)(?= *+(?:[;}}\n]|\Z))"
    return re.compile(rf"(?>[\s;}}]++|(?:{address}(?:, ?{address})?)? *+!? *+(?:\{{|{command}))*+")


def _awk_only_reads(script: str) -> bool:
    if re.search(r"system|getline|ENVIRON|ARGV|SYMTAB|extension|@|\\\r?\n", script):
        return False
    # Without a regular expression or a comment, every quote is sure to open or close a string.
    if "/" not in script and "#" not in script:
        script = re.sub(r'"(?>[^"\\\n]|\\.)*+"?', "0", script)
    return not re.search(r"[>|]", script.partition("print")[2].replace("||", ""))


def condition_only_reads(args: list[Arg]) -> bool:
    """`-v NAME[...]`, and the comparisons in `[[ ]]`, evaluate arithmetic, which can run a substitution."""
    texts = ["", *(arg.text for arg in args), ""]
    in_brackets = args[0].text == "[["
    for before, arg, after in zip(texts, args, texts[2:], strict=False):
        if arg.text in ("-v", "-R") or "environment" in arg.taints:
            return False
        if in_brackets:
            is_compared = before in _COMPARISONS or after in _COMPARISONS
            if is_compared and not ((arg.known and arg.text.isdigit()) or arg.text == "$?"):
                return False
        elif not arg.known or arg.glob:
            is_operand = re.fullmatch("-[b-np-zL]", before) or {before, after} & {*_BINARY_TESTS}
            if not (is_operand and (_is_one_word(arg) or arg.text == "$?")):
                return False
    return True


def _is_one_word(arg: Arg) -> bool:
    pieces = arg.word.pieces if arg.word else []
    return all(each.quoted or (isinstance(each, Text) and not each.text.strip("/")) for each in pieces)


def printf_only_reads(args: list[Arg]) -> bool:
    """`-v` and `%n` set variables."""
    if len(args) < 2 or not args[1].known or args[1].glob:
        return False
    return not re.search(r"^-(?!--)|%[^a-zA-Z%]*+[hjlLtz]*+n", args[1].text)


def operands_only_read(program: str, options: Options) -> bool:
    """For the commands whose operands or values are the names of variables, or the like."""
    texts = [arg.text for arg in options.operands]
    match program:
        case "read":
            return all(text.isidentifier() and is_harmless_to_set(text) for text in texts)
        case "printenv":
            return bool(texts) and all(map(is_harmless_to_show, texts))
        case "go":  # `go env` alone shows all its settings
            return bool(texts)
        case "export":
            return bool(texts) and all(is_harmless_to_export(*text.partition("=")[::2]) for text in texts)
        case "set":
            modes = [value.text if value else "" for flag, value in options.flags if flag == "-o"]
            return {*modes} <= {"pipefail", "errexit", "nounset", "xtrace"}
        case "awk" | "gawk":
            return not any(text.startswith("/inet") for text in texts)
        case "tar":
            # `host:file` starts a remote shell.
            return not any(":" in value.text for value in options.values("-f", "--file"))
    return True
