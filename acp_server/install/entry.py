"""How an editor should start Sayso. One opened from the desktop has neither the shell's PATH nor its cwd."""

import os
import re
import sys
import sysconfig
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from acp_server.wrap.launch import Launch, agent_flags, launch_for, preset_for
from core.config.home import Home
from core.platform import desktop_environment
from core.processes.programs import find_program

_SCRIPT_BYTES = 4096


class Entry(NamedTuple):
    """The command and environment of an editor's entry, with warnings about what may stop it starting."""

    command: str
    args: list[str]
    env: dict[str, str]
    warnings: list[str]

    @classmethod
    def find(cls, words: Sequence[str] = (), preset: str | None = None) -> "Entry":
        """This very Sayso, with this `SAYSO_HOME`, in front of the agent that `words` or `preset` name."""
        command, *args = [*_own_command(), "acp"]
        warnings = []
        if any(part.startswith("archive-v") for part in Path(command).parts):
            warnings.append("This Sayso is in uv's cache, which gets cleaned. Use `uv tool install` instead.")
        if preset or words:
            launch = launch_for(preset, words)
            program = find_program(launch.command[0])
            if program and words and words[0] == launch.command[0]:
                words = [program, *words[1:]]
            if program and (folders := _folders_needed(program, by_name=program not in words)):
                args += ["--agent-path", os.pathsep.join(folders)]
            args += agent_flags(preset, words)
            warnings += _warnings_about(launch, is_found=program is not None)
        env = {"SAYSO_HOME": str(Home.find().config_dir)} if os.environ.get("SAYSO_HOME") else {}
        return cls(command, args, env, warnings)


def agent_name(args: Sequence[str]) -> str:
    """What to call the agent that an entry's arguments start."""
    if "--agent" in args[:-1]:
        return args[args.index("--agent") + 1]
    words = args[args.index("--") + 1 :] if "--" in args else ()
    return (preset_for(words) or Path(words[0]).stem) if words else "built-in"


def _folders_needed(program: str, *, by_name: bool) -> list[str]:
    """The folders of the agent and of its interpreter, such as nvm's, that a desktop's PATH lacks."""
    with Path(program).open("rb") as file:
        start = file.read(_SCRIPT_BYTES).decode(errors="replace")
    interpreters = re.findall(r"\A#! ?\S*/env (?:-S )?(\S+)", start)
    if start.startswith("#!") and re.search(r"\bnode\b", start):  # such as pnpm's launchers, in sh
        interpreters.append("node")
    programs = [program] if by_name else []
    programs += filter(None, map(find_program, interpreters))
    on_desktop = desktop_environment()["PATH"].split(os.pathsep)
    folders = dict.fromkeys(_lasting_folder(Path(each).parent) for each in programs)
    return [folder for folder in folders if folder not in on_desktop]


def _lasting_folder(folder: Path) -> str:
    """fnm puts a link of its own on each shell's PATH, and removes it later."""
    return str(folder.resolve() if "fnm_multishells" in folder.parts else folder)


def _warnings_about(launch: Launch, *, is_found: bool) -> Iterator[str]:
    if not is_found:
        how = f" with `{launch.preset.install}`" if launch.preset.install else ""
        yield f"`{launch.command[0]}` was not found. Install it{how}, then run this again."
    for word in launch.command[1:]:
        if not Path(word).is_absolute() and os.path.isfile(word):  # noqa: PTH113 (never raises)
            yield f"`{word}` is a relative path, and the editor starts in another folder. Give it in full."
    if warning := launch.missing_preset_warning():
        yield warning


def _own_command() -> list[str]:
    # Links are not followed: `~/.local/bin/sayso` outlives the environment that it points into.
    invoked = Path(sys.argv[0]).absolute()
    folders = [str(invoked.parent)] if invoked.stem in ("sayso", "sayso-acp") else []
    script = find_program("sayso", path=os.pathsep.join([*folders, sysconfig.get_path("scripts")]))
    return [os.path.normpath(script)] if script else [sys.executable, "-P", "-m", "acp_server"]
