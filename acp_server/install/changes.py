"""Working out a change to an editor's settings, and making it with a backup."""

import itertools
import json
import stat
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

from acp_server.install import jsonc
from acp_server.install.editors import ENTRY, Editor
from acp_server.install.launch import Launch
from core.config.encoding import TextFile
from core.errors import SaysoError
from core.filesystem import PRIVATE, write_atomically


class Change(NamedTuple):
    """A planned edit of a settings file."""

    path: Path
    # None if there is no such file yet.
    original: bytes | None
    before: TextFile
    after: str

    @property
    def is_needed(self) -> bool:
        return self.after != self.before.text

    def apply(self) -> Path | None:
        """Write the file, and return the backup of the old one, if any. Raises `SaysoError`."""
        if read_settings(self.path) != self.original:
            raise SaysoError(f"{self.path} changed in the meantime, so it was left as it is. Run this again.")
        content = self.before.encode(self.after)
        if self.original is None:
            write_atomically(self.path, content, PRIVATE)
            return None
        mode = stat.S_IMODE(self.path.stat().st_mode)
        names = (self.path.with_name(f"{self.path.name}.sayso-{number}.bak") for number in itertools.count(1))
        backup = next(name for name in names if not name.exists())
        write_atomically(backup, self.original, mode)
        try:
            write_atomically(self.path, content, mode=None)
        except SaysoError:
            backup.unlink()
            raise
        return backup


def snippet(editor: Editor, launch: Launch) -> str:
    """The editor's file from `editor-configs`, with the real command in it."""
    if editor.section:
        return _add(editor.template(), editor, launch)
    # Lua and Emacs Lisp read these two escapes alike, and only a Lua string cannot span lines.
    words = [word.replace("\\", "\\\\").replace('"', '\\"') for word in (launch.command, *launch.args)]
    words = ['"' + word.replace("\n", "\\n") + '"' for word in words]
    separator = ", " if editor.template_name.endswith(".lua") else " "
    return editor.template().replace(separator.join(['"sayso"', '"acp"']), separator.join(words))


def plan_install(editor: Editor, path: Path, launch: Launch) -> Change:
    return _plan(path, lambda text: _add(text, editor, launch))


def plan_removal(editor: Editor, path: Path) -> Change:
    def remove(text: str) -> str:
        for name in json.loads(editor.template()):
            text = jsonc.drop(text, (name, ENTRY) if name == editor.section else (name,))
        return text

    return _plan(path, remove)


def read_settings(path: Path) -> bytes | None:
    try:
        if path.exists() and not path.is_file():
            raise SaysoError(f"{path} is not a file. Give the path of the settings file itself.")
        return path.read_bytes()
    except FileNotFoundError:
        return None
    except OSError as error:
        raise SaysoError(f"{path} cannot be read: {error.strerror}.") from None


def _plan(path: Path, edit: Callable[[str], str]) -> Change:
    original = read_settings(path)
    before = TextFile.decode(original or b"")
    try:
        return Change(path, original, before, edit(before.text))
    except jsonc.JsoncError as error:
        raise SaysoError(
            f"{path}, {error}. The file was left as it is. Mend it, or paste in what --print shows."
        ) from None


def _add(text: str, editor: Editor, launch: Launch) -> str:
    template: dict[str, Any] = json.loads(editor.template())
    command = {"command": launch.command, "args": launch.args}
    key = (editor.section, ENTRY)
    entry = template.pop(editor.section)[ENTRY] | command
    if jsonc.get(text, key) is None:
        text = jsonc.put(text, key, entry)
    # Member by member, so that what the user added to the entry stays.
    del entry["env"]
    for name, value in entry.items():
        text = jsonc.put(text, (*key, name), value)
    for name, value in launch.env.items():
        text = jsonc.put(text, (*key, "env", name), value)
    # What is left is for Sayso's own VS Code extension: `sayso.command` and `sayso.args`.
    for name in reversed(template):
        text = jsonc.put(text, (name,), command[name.removeprefix("sayso.")])
    return text
