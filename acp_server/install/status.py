"""What each editor's settings say about Sayso now."""

import shutil
from pathlib import Path
from typing import Any, NamedTuple

from acp_server.install import jsonc
from acp_server.install.changes import read_settings
from acp_server.install.editors import EDITORS, ENTRY, Editor
from core.config.encoding import TextFile
from core.errors import SaysoError


class EditorEntry(NamedTuple):
    """Sayso's entry in one settings file."""

    # As `sayso install` takes it.
    editor: str
    path: Path
    # The program and its arguments. Empty if Sayso is not set up there.
    command: tuple[str, ...] = ()
    env: dict[str, str] | None = None
    # Why the entry will not work, and the fix.
    problem: str = ""


def current_entries() -> list[EditorEntry]:
    """One for each editor settings file on this machine. Lua and Lisp configs are not read."""
    return [
        _entry(name, editor, path)
        for name, editor in EDITORS.items()
        for path in editor.candidates()
        if path.exists()
    ]


def _entry(name: str, editor: Editor, path: Path) -> EditorEntry:
    try:
        text = TextFile.decode(read_settings(path) or b"").text
        found: Any = jsonc.get(text, (editor.section, ENTRY))
        # With both extensions set up, it is Sayso's own that is reported.
        if command := jsonc.get(text, ("sayso.command",)):
            found = {"command": command, "args": jsonc.get(text, ("sayso.args",)) or ["acp"]}
    except jsonc.JsoncError as error:
        return EditorEntry(name, path, problem=f"{path}, {error}.")
    except SaysoError as error:
        return EditorEntry(name, path, problem=str(error))
    if found is None:
        return EditorEntry(name, path)
    fix = f"Run `sayso install {name}`."
    match {"args": [], "env": {}} | found if isinstance(found, dict) else None:
        case {"command": str(program), "args": list(args), "env": dict(env)}:
            words = (program, *map(str, args))
            fault = _fault(words)
            return EditorEntry(name, path, words, env, fault and f"{fault} {fix}")
    return EditorEntry(name, path, problem=f"The entry in {path} is not a command with arguments. {fix}")


def _fault(words: tuple[str, ...]) -> str:
    agent = words[words.index("--") + 1 :][:1] if "--" in words else ()
    missing = [program for program in (words[0], *agent) if not shutil.which(program)]
    return f"`{missing[0]}` is missing or cannot be run." if missing else ""
