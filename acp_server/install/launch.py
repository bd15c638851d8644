"""How an editor should start Sayso. One opened from the desktop has neither the shell's PATH nor its cwd."""

import os
import shutil
import sys
import sysconfig
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from acp_server.wrap.presets import agent_flags, launch_for
from core.config.home import Home


class Launch(NamedTuple):
    """The command and environment of an editor's entry, with warnings about what may stop it starting."""

    command: str
    args: list[str]
    env: dict[str, str]
    warnings: list[str]

    @classmethod
    def find(cls, agent: Sequence[str] = (), preset: str | None = None) -> "Launch":
        """This very Sayso, with this `SAYSO_HOME`, in front of `agent` or `preset` if there is one."""
        command, *args = [*_own_command(), "acp"]
        warnings = []
        if any(part.startswith("archive-v") for part in Path(command).parts):
            warnings.append("This Sayso is in uv's cache, which gets cleaned. Use `uv tool install` instead.")
        if preset:
            known = launch_for(preset, agent)
            if not shutil.which(known.command[0]):
                warnings.append(f"`{known.command[0]}` was not found. Install it with `{known.install}`.")
            args += agent_flags(preset, agent)
        elif agent:
            if not (program := shutil.which(agent[0])):
                warnings.append(f"`{agent[0]}` was not found. Install it, then run this again.")
            args += ["--", str(Path(program).absolute()) if program else agent[0], *agent[1:]]
            warnings += [
                f"`{word}` is a relative path, and the editor starts in another folder. Give it in full."
                for word in agent[1:]
                if not Path(word).is_absolute() and os.path.isfile(word)  # noqa: PTH113 (never raises)
            ]
        env = {"SAYSO_HOME": str(Home.find().config_dir)} if os.environ.get("SAYSO_HOME") else {}
        return cls(command, args, env, warnings)


def _own_command() -> list[str]:
    # Links are not followed: `~/.local/bin/sayso` outlives the environment that it points into.
    invoked = Path(sys.argv[0]).absolute()
    folders = [str(invoked.parent)] if invoked.stem == "sayso" else []
    script = shutil.which("sayso", path=os.pathsep.join([*folders, sysconfig.get_path("scripts")]))
    return [os.path.normpath(script)] if script else [sys.executable, "-P", "-m", "acp_server"]
