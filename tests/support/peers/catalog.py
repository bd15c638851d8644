"""Finding, installing and setting up the agents in peers.yaml."""

import json
import os
import re
import subprocess
from dataclasses import dataclass
from pathlib import Path

import yaml

from tests.support.peers.formats import ToolCall
from tests.support.programs import missing

# Read on import, before a test gets a HOME and an environment of its own.
_DEFAULT = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "sayso-peers"
FOLDER = Path(os.environ.get("SAYSO_PEERS") or _DEFAULT).absolute()
_SPECS = yaml.safe_load(Path(__file__).with_name("peers.yaml").read_text())
NAMES = list(_SPECS)


@dataclass(frozen=True)
class Launch:
    """An agent that is ready to start. `env` is its whole environment."""

    argv: list
    env: dict
    tools: dict

    def call(self, tool, **values):
        """The model's call of one of this agent's tools in peers.yaml, such as `shell` (command)."""
        return ToolCall(**_fill(self.tools[tool], values))


class Peer:
    def __init__(self, name):
        self.name = name
        self.folder = FOLDER / name
        self._spec = _SPECS[name]
        # What `--agent` calls it.
        self.preset = self._spec.get("preset", name)

    @property
    def program(self):
        return next(self.folder.glob(self._spec["program"]), None)

    @property
    def is_installed(self):
        return self.program is not None

    def install(self):
        self.folder.mkdir(parents=True, exist_ok=True)
        if package := self._spec.get("npm"):
            steps = [["npm", "install", "--silent", "--no-audit", "--no-fund", "--prefix", ".", package]]
        else:
            (self.folder / "unpinned.txt").write_text("\n".join(self._spec.get("unpin", [])))
            add = ["uv", "pip", "install", "--quiet", "--compile-bytecode", "--overrides", "unpinned.txt"]
            steps = [
                ["uv", "venv", "--quiet", "--no-project", "--allow-existing", "--python", "3.12", "."],
                [*add, "--python", "bin/python", self._spec["pypi"]],
            ]
        for step in steps:
            subprocess.run(step, cwd=self.folder, env=os.environ | {"PATH": _path()}, check=True)

    def lay_out(self, home, model_url, *, asking=True):
        """Write its settings into `home`. Without `asking` they leave it to choose when it asks."""
        values = {"home": home, "url": model_url}
        files = _merged(self._spec.get("files", {}), self._spec.get("asking", {}) if asking else {})
        for name, content in _fill(files, values).items():
            (home / name).parent.mkdir(parents=True, exist_ok=True)
            (home / name).write_text(content if isinstance(content, str) else json.dumps(content))
        (home / "tmp").mkdir(parents=True, exist_ok=True)
        env = {
            "HOME": str(home),
            "TMPDIR": str(home / "tmp"),
            "PATH": _path(self.program.parent),
            "LANG": "C.UTF-8",
            "SHELL": "/bin/bash",
            "DO_NOT_TRACK": "1",
            **_fill(self._spec["env"], values),
            **(self._spec.get("asking_env", {}) if asking else {}),
        }
        return Launch([str(self.program), *self._spec.get("args", [])], env, self._spec["tools"])


def require_peer(name):
    if not Peer(name).is_installed:
        missing(f"install it with `python -m tests.support.peers {name}`")
    return Peer(name)


def _path(*first):
    return os.pathsep.join(map(str, [*first, FOLDER / "rt" / "bin", os.environ["PATH"]]))


def _merged(base, extra):
    """`extra` goes in front of a text, where TOML's top-level keys belong."""
    if isinstance(base, str):
        return extra + base
    return base | {key: _merged(base[key], value) if key in base else value for key, value in extra.items()}


def _fill(template, values):
    def escaped(found):
        return json.dumps(str(values[found[1]]))[1:-1]

    return json.loads(re.sub(r"\{(\w+)\}", escaped, json.dumps(template)))
