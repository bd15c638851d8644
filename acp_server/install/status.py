"""What each editor's settings say about Sayso now."""

from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from acp_server.install.changes import read_settings, sayso_entries
from acp_server.install.editors import EDITORS, Editor
from core.errors import SaysoError
from core.files.text_file import TextFile
from core.processes.programs import find_program
from core.text import jsonc


class EditorEntry(NamedTuple):
    """Sayso's entry in one settings file."""

    # As `sayso install` takes it.
    editor: str
    path: Path
    # The program and its arguments. Empty if the entry cannot be read.
    command: tuple[str, ...] = ()
    env: Mapping[str, str] = {}
    # Why the entry will not work, and the fix.
    problem: str = ""


def current_entries() -> list[EditorEntry]:
    """Those of every editor settings file on this machine. Lua and Lisp configs are not read."""
    files = ((name, editor, path) for name, editor in EDITORS.items() for path in editor.candidates())
    return [entry for name, editor, path in files if path.exists() for entry in _entries(name, editor, path)]


def _entries(name: str, editor: Editor, path: Path) -> list[EditorEntry]:
    try:
        text = TextFile.decode(read_settings(path) or b"").text
        found = list(sayso_entries(text, editor).values())
        if command := jsonc.get(text, ("sayso.command",)):  # for Sayso's own VS Code extension
            found.append({"command": command, "args": jsonc.get(text, ("sayso.args",)) or ["acp"]})
    except jsonc.JsoncError as error:
        return [EditorEntry(name, path, problem=f"{path}, {error}.")]
    except SaysoError as error:
        return [EditorEntry(name, path, problem=str(error))]
    by_command: dict[tuple[str, ...], EditorEntry] = {}
    for entry in (_entry(name, path, each) for each in found):
        by_command.setdefault(entry.command, entry)
    return list(by_command.values())


def _entry(name: str, path: Path, found: object) -> EditorEntry:
    fix = f"Run `sayso install {name}`."
    match {"args": [], "env": {}} | found if isinstance(found, dict) else None:
        case {"command": str(program), "args": list(args), "env": dict(env)}:
            words = (program, *map(str, args))
            fault = _fault(words)
            return EditorEntry(name, path, words, env, fault and f"{fault} {fix}")
    return EditorEntry(name, path, problem=f"The entry in {path} is not a command with arguments. {fix}")


def _fault(words: tuple[str, ...]) -> str:
    agent = words[words.index("--") + 1 :][:1] if "--" in words and "--agent" not in words else ()
    missing = [program for program in (words[0], *agent) if not find_program(program)]
    return f"`{missing[0]}` is missing or cannot be run." if missing else ""
