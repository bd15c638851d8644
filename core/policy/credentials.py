"""Finds credentials by their form: in a settings file, in a variable, and in a PEM file."""

import re
from functools import lru_cache

from core.text.redaction import redact

_NAME = (
    r"(?i:token|secret|passw|passphrase|credential|authorization|webhook|connection_?string|extraheader"
    r"|(?:api|access|account|private|master|license|encryption)_?key|[_.;]pwd\b|mnemonic"
    r"|(?<![a-z])(?:keys?|(?:ssh|db|pg|smtp)?pass|pw|creds?|jwt|auth|authident|cookie|dsn|pat|sig)(?![a-z]))"
    r"|(?<=[a-z])(?:Key|Pass|Pwd?|Auth)(?![a-z])"
)
# `name = value`, `name: value` or `name "value"`, unless the value only turns something on or off.
_SETTING = (
    rf"(?:{_NAME})(?![\w-]*provider)[\w.-]{{0,60}}+[\"']?"
    r"(?:[ \t]*+(?:=|:(?!/|\d+/))| (?=[\"'](?!http)))[ \t]*+(?![\"']?(?i:true|false)\b)"
)
# A password may hold any character. A token may stand alone, which the `git` of `ssh://git@` does not.
# Conda puts its token in the path.
_LOGIN_IN_URL = r"(?<=://)(?:[^\s/:@]*+:(?!\d+/)\S*|(?!git@)[^\s/:@]+)@|/t/(?:\w\w-)?[0-9a-f-]{32,64}(?=/)"
# Without a scheme, as in Go's `user:password@tcp(host)/db` or Oracle's `user/password@host`.
_BARE_LOGIN = r"(?:^|[\s=]|thin:)[\w.-]++[:/](?!/)\S+@"
_XML_ELEMENT = rf"(?s)(<([\w.-]*?(?:{_NAME})[\w.-]*+|value)>).*?(</\2>)"
_PUBLIC_BLOCKS = r"(?:\w+ )?(?:CERTIFICATE|CERTIFICATE REQUEST|PUBLIC KEY|CRL|PARAMETERS)"


def without_credentials(settings: str) -> str:
    r"""The text of a settings file, less its credentials. When in doubt, a line is left out.

    >>> without_credentials("registry=https://me:pw@npm.test/\n//npm.test/:_authToken=abc\nfund=false\n")
    'registry=https://npm.test/\nfund=false\n'
    """
    if "\0" in settings:  # as in UTF-16, where no credential would be recognised
        return ""
    kept, dropped_at = [], None
    settings = re.sub(_XML_ELEMENT, r"\1\3", settings)
    # TOML's long strings become short ones, so that a credential is on one line.
    settings = re.sub(rf"(?s)({_SETTING})(\"{{3}}|'{{3}}).*?\2", r'\1""', settings)
    for line in settings.splitlines(keepends=True):
        indent = len(line) - len(line.lstrip())
        if dropped_at is not None and indent > dropped_at:  # the rest of a value
            continue
        plain = without_logins(line)
        if re.search(r"= *\{", plain):  # an inline table, which has other settings on the same line
            plain = re.sub(rf"({_SETTING})([\"']).*?\2", r'\1""', plain)
        dropped_at = indent if _sets_credential(re.sub(r'\w+ *= *"" *[,}]', "", plain)) else None
        if dropped_at is None:
            kept.append(plain)
    return "".join(kept)


def without_logins(text: str) -> str:
    """A text whose URLs have lost their user names, passwords and tokens."""
    return re.sub(_LOGIN_IN_URL, "", text)


@lru_cache(maxsize=256)
def has_git_credentials(config: str) -> bool:
    """Whether git's config holds any. Many hosts put a user's name in a remote's URL, and that is none."""
    config = re.sub(r"(?<=://)[\w.-]{1,19}@|(?i:signingkey)", "", config)
    return without_credentials(config) != config


def _sets_credential(line: str) -> bool:
    if line.lstrip().startswith("<"):  # NuGet's <add key="Password" value="..."/>
        line = re.sub(r'key=("[^"]*") +value', r"\1", line)
    # Bundler keeps `user:password` or a token under the name of a host.
    is_bundlers = re.match(r"BUNDLE_(?!BUILD__|MIRROR__|LOCAL__|GEM__)\w+__", line)
    return bool(is_bundlers or re.search(_SETTING, line)) or redact(line) != line


def is_secret_variable(name: str, value: str) -> bool:
    """Whether an environment variable may hold a credential, to judge by its name and its value."""
    is_random = re.fullmatch(r"(?=.*\d)(?=.*[a-zA-Z])[\w+=-]*[a-zA-Z0-9]{24}[\w+/=-]*", value)
    has_login = re.search(f"{_LOGIN_IN_URL}|{_SETTING}|PRIVATE KEY", value) or (
        not value.startswith("/") and re.search(_BARE_LOGIN, value)
    )
    return bool(re.search(_NAME, name) or is_random or has_login) or redact(value) != value


def is_public_pem(text: str) -> bool:
    """Whether a PEM file holds certificates or public keys, and nothing else."""
    blocks = re.findall(r"-----BEGIN (.*?)-----", text)
    is_public = all(re.fullmatch(_PUBLIC_BLOCKS, block) for block in blocks)
    return bool(blocks) and is_public and not re.search("(?i)private.key", text)
