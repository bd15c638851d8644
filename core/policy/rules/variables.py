"""Which variables may be shown or set without a second thought."""

import re

from core.policy.rules.programs import names

_SHOWN = names(
    "PATH HOME PWD OLDPWD USER LOGNAME UID EUID SHELL SHLVL TERM LANG TZ EDITOR VISUAL PAGER HOSTNAME OSTYPE "
    "TMPDIR DISPLAY RANDOM SECONDS PPID PIPESTATUS PORT CC CXX CFLAGS GOROOT GOOS GOARCH"
)
_SHOWN_ENDINGS = ("PATH", "_HOME", "_DIR", "_ROOT", "_ENV", "_VERSION", "_PREFIX", "_PROFILE", "_REGION")
_SECRET_WORDS = ("key", "token", "secret", "pass", "auth", "cred", "proxy")

# These change how a program prints, and not what it runs.
_COSMETIC = names(
    "LANG LANGUAGE TZ TERM COLUMNS LINES NO_COLOR FORCE_COLOR CLICOLOR CI DEBUG VERBOSE NODE_ENV RUST_LOG "
    "RUST_BACKTRACE CARGO_TERM_COLOR PYTHONUNBUFFERED PYTHONDONTWRITEBYTECODE PYTHONHASHSEED LC_ALL LC_TIME "
    "LC_COLLATE LC_CTYPE LC_MESSAGES LC_NUMERIC GIT_OPTIONAL_LOCKS GIT_TERMINAL_PROMPT"
)
_PAGERS = names("PAGER GIT_PAGER GH_PAGER MANPAGER SYSTEMD_PAGER")

# A script's own variables are in small letters, or made of these words.
_LOCAL_ENDINGS = names("DIR FILE FILES NAME SRC OUT ROOT BASE TARGET PATTERN COUNT BRANCH REPO LOG START END")
_LOCAL_BEGINNINGS = names("MY SRC OUT LOG TEST BASE TARGET PROJECT REPO INPUT OUTPUT FILE DATA BUILD")
# Bash heeds these, or a shell's start-up files often export them for other programs.
_HEEDED = (
    r"(?:BASH|LD_|DYLD_|GIT_|GH_|SSH_|XDG_|LC_|LESS|HIST|COMP|PS[0-9]|PROMPT|MAIL|OPT|PYTHON|PERL|RUBY|NODE|NPM"
    r"|PIP_|UV_|GO|CARGO|RUST|JAVA|DOCKER|KUBE|AWS_|SSL|CURL|SAYSO|RIPGREP|GREP|BAT_|MAN|SYSTEMD|TEXTDOMAIN).*"
    r"|.*(?:PATH|HOME|ENV|OPTS|OPTIONS|FLAGS|PROXY|CONFIG|PAGER|EDITOR|COMMAND|SHELL|IGNORE|PREFIX|RC|PWD|UID)"
    r"|IFS|VISUAL|BROWSER|TMP|TEMP|TMPDIR|TMOUT|USER|DISPLAY|POSIXLY_CORRECT|RANDOM|SRANDOM|SECONDS|LINENO|_"
    r"|FUNCNEST|FCEDIT|TIMEFORMAT|CHILD_MAX|DIRSTACK|GROUPS|HOSTFILE|CC|CXX|TAPE|ZIPINFO|UNZIP|GZIP|MORE"
)


def is_harmless_assignment(name: str, inherited: frozenset[str]) -> bool:
    """Whether a statement such as `SHA=1` only sets a variable of the script's own."""
    is_unheeded = name.isidentifier() and name.isupper() and not re.fullmatch(_HEEDED, name)
    return is_harmless_to_set(name) or (is_unheeded and name not in inherited)


def sounds_secret(name: str) -> bool:
    return any(word in name.lower() for word in _SECRET_WORDS)


def is_harmless_to_show(name: str) -> bool:
    if sounds_secret(name):
        return False
    return not name.isupper() or name in _SHOWN or name in _COSMETIC or name.endswith(_SHOWN_ENDINGS)


def is_harmless_to_export(name: str, value: str) -> bool:
    return (
        name in _COSMETIC
        or (name in _PAGERS and value in ("", "cat"))
        or (name, value) == ("GIT_EDITOR", "true")
    )


def is_harmless_to_set(name: str) -> bool:
    """Without `export`, a variable matters only if bash heeds it or the environment already has it."""
    if name.islower():
        return not name.endswith("_proxy") and not name.startswith("npm_")
    first, _, last = name.rpartition("_")
    is_local = last in _LOCAL_ENDINGS and (not first or first in _LOCAL_BEGINNINGS)
    return is_local or (len(name) == 1 and name != "_") or name in _COSMETIC
