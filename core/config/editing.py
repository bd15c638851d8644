"""Changing the config file: checked first, one writer at a time, and all or nothing."""

import os
from collections.abc import Callable, Mapping
from pathlib import Path

import filelock

from core.config import loader, scalars, schema, splice, tree
from core.config.errors import ConfigError, Span, UnreadableError, quoted
from core.config.file import describe_dropped, read_bytes
from core.config.schema import Key, Shape
from core.files.atomic import make_private_dir, write_atomically
from core.files.text_file import TextFile

LOCK_TIMEOUT = 20
# A running server takes an empty file for a save in progress.
_NOTHING_SET = "# Sayso's settings. `sayso config get` lists them.\n"


def set_values(path: Path, values: Mapping[str, object]) -> list[str]:
    """Set dotted keys to plain data, all or none. Returns what to warn of; raises `SaysoError`."""

    def change(text: str) -> str:
        return with_values(text, {schema.split(key): value for key, value in values.items()})

    return rewrite(path, change)


def unset(path: Path, dotted: str) -> list[str]:
    """Remove a key, known or not, so that its default applies. Returns what to warn of."""
    key = schema.split(dotted)

    def change(text: str) -> str:
        if tree.find(tree.parse(text), key) is None:
            schema.require(key)
            return text
        edited = splice.drop(text, key)
        _refuse_new_errors(text, edited, [])
        return edited if edited.strip() else _NOTHING_SET

    return rewrite(path, change)


def with_values(text: str, values: Mapping[Key, object]) -> str:
    edited = text
    for key, value in values.items():
        schema.require(key)
        edited = splice.put(edited, key, value)
    _refuse_new_errors(text, edited, list(values))
    return edited


def rewrite(path: Path, change: Callable[[str], str]) -> list[str]:
    try:
        make_private_dir(path.parent)
        with filelock.FileLock(path.with_name(f".{path.name}.lock"), timeout=LOCK_TIMEOUT, mode=0o600):
            file = TextFile.decode(read_bytes(path))
            edited = change(file.text)
            if edited != file.text:
                write_atomically(path, file.encode(edited))
    except UnreadableError as error:
        raise ConfigError(f"{error.problem.located_in(path)} Nothing was changed.") from None
    except filelock.Timeout:
        raise ConfigError(f"Another process is still changing {path}. Try again.") from None
    except OSError as error:
        raise ConfigError(f"{path} cannot be changed: {error.strerror}.") from None
    before, after = loader.read(file.text, os.environ), loader.read(edited, os.environ)
    notices = [problem.located_in(path) for problem in after.problems]
    return notices + describe_dropped(path, before.settings.all_deny_rules, after.settings.all_deny_rules)


def typed_value(dotted: str, text: str) -> object:
    """What a command-line argument means for that key. Lists and sections are written as in YAML."""
    shape = schema.require(schema.split(dotted))
    if any("\ud800" <= character <= "\udfff" for character in dotted + text):
        raise ConfigError("The key and the value must be valid UTF-8.")
    if not text.strip() and shape.kind not in ("text", "free"):
        raise ConfigError(f"{dotted} needs a value. For its default, run `sayso config unset {dotted}`.")
    is_bracketed = shape.kind in ("list", "free") and text.lstrip().startswith(("[", "{"))
    if shape.kind == "list" and not is_bracketed and ", " in text:
        raise ConfigError(f"""{quoted(text)} may be one item or several. Write '["one", "two"]'.""")
    if not (shape.is_mapping or is_bracketed):
        return _data(tree.Scalar(Span(), text), shape) if text.lower() not in ("", "null", "~") else text
    try:
        return _data(tree.parse(text), shape)
    except UnreadableError as error:
        raise ConfigError(f"{dotted}: {quoted(text)}: {error}") from None


def _data(node: tree.Node, shape: Shape) -> object:
    if isinstance(node, tree.Mapping):
        return {
            name: _data(entry.value, shape.child(name) or schema.FREE) for name, entry in node.entries.items()
        }
    if isinstance(node, tree.Sequence):
        return [_data(item, shape if shape.kind == "free" else Shape("text")) for item in node.items]
    if shape.kind == "list" and not node.is_null:
        return [node.text]
    if not node.plain or shape.kind in ("text", "choice"):
        return node.text
    guess = None if node.is_null else scalars.guess(node.text)
    return node.text if shape.kind in ("duration", "delay", "integer") and isinstance(guess, bool) else guess


def _refuse_new_errors(before: str, after: str, keys: list[Key]) -> None:
    """Errors elsewhere that were there before may stay, so that a file can be mended a key at a time."""
    known = {str(problem) for problem in loader.read(before, os.environ).problems}
    changed = tuple(".".join(key) + "." for key in keys)
    for problem in loader.read(after, os.environ).problems:
        if problem.fatal and (str(problem) not in known or f"{problem.key}.".startswith(changed)):
            raise ConfigError(f"{problem} Nothing was changed.")
