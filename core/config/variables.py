"""`${VAR}` in values, and which variables count as secrets."""

import re
from collections.abc import Mapping

from core.config.errors import ConfigError
from core.config.settings import ModelSettings

NAME = r"[A-Za-z_][A-Za-z0-9_]*+"
_REFERENCE = re.compile(rf"\$(\$?)\{{({NAME})(?::-([^{{}}]*+))?\}}")

_USUAL_KEY = {"openai": "OPENAI_API_KEY", "anthropic": "ANTHROPIC_API_KEY"}
# A config may well mention these, and commands would break without them.
_ORDINARY = re.compile(
    r"HOME|PATH|PWD|USER|USERNAME|USERPROFILE|LOGNAME|HOSTNAME|SHELL|TERM|LANG|TZ|TMPDIR|TEMP|TMP|DISPLAY"
    r"|(LOCAL)?APPDATA|VIRTUAL_ENV|CONDA_PREFIX|(PYTHON|GO|NODE_|LD_LIBRARY_)PATH|(LC|XDG)_\w+|\w+_HOME"
    r"|(?i:(https?|all|no)_proxy)"
)


class UnsetVariableError(ConfigError):
    def __init__(self, name: str) -> None:
        super().__init__(
            f"The environment variable {name} is not set, or is empty. Set it where Sayso starts, "
            f"or write `$${{{name}}}` if you mean the text itself."
        )


def expand(text: str, environ: Mapping[str, str]) -> str:
    """Fill in `${VAR}` and `${VAR:-fallback}`. An empty variable is unset: `${DIR}*` must not become `*`."""

    def value(match: re.Match[str]) -> str:
        escaped, name, fallback = match.groups()
        if escaped:
            return match[0][1:]
        if (found := environ.get(name) or fallback) is None:
            raise UnsetVariableError(name)
        return found

    return _REFERENCE.sub(value, text)


def escape(text: str) -> str:
    """The text that `expand` turns back into `text`."""
    return _REFERENCE.sub(lambda match: "$" + match[0], text)


def secrets_in(text: str) -> set[str]:
    names = {name for escaped, name, _ in _REFERENCE.findall(text) if not escaped}
    return {name for name in names if not _ORDINARY.fullmatch(name)}


def key_variable(model: ModelSettings) -> str:
    return model.api_key_env or _USUAL_KEY[model.provider]
