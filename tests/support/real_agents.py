"""The fixture `wrap_real`, which puts Sayso between a test's editor and a real agent on a mock model."""

from contextlib import ExitStack

import pytest

from acp_server.wrap.launch import PRESETS
from tests.support.peers import MockModel, Text, loopback_only, require_peer
from tests.support.programs import missing

SETTINGS = {"mode": "manual", "deny": ["chmod 777 *forbidden"], "denial_breaker_threshold": 0}


class Wrapped:
    def __init__(self, editor, model, launch):
        self.editor, self.model, self.launch = editor, model, launch

    def shell(self, command):
        return self.launch.call("shell", command=command)

    def begin(self, *steps):
        """Start a turn in which the model makes these calls."""
        self.script = self.model.script(*steps, Text())
        return self.editor.prompt(f"Go {self.script.marker}")

    def take(self, *steps, picks=()):
        """A whole turn. Returns what the model was told of each step."""
        turn = self.begin(*steps)
        for option in picks:
            self.editor.pick(self.editor.asked(), option)
        assert self.editor.finish(turn) == "end_turn"
        return self.script.results()

    def open_up(self, name):
        """Have it try a harmless command that all agents ask about. Returns the turn, and whether it ran."""
        file = self.editor.cwd / name
        file.touch(0o600)
        return self.begin(self.shell(f"chmod 777 ./{name}")), lambda: file.stat().st_mode & 0o777 == 0o777


@pytest.fixture
def wrap_real(start_editor, configure, tmp_path, monkeypatch):
    """With a preset, nothing but the preset makes the agent ask. The agent's HOME is `tmp_path/agent`."""
    monkeypatch.setattr("tests.support.editor.PATIENCE", 90)
    with ExitStack() as stack:

        def start(name, mode="default", settings=None, env=None, **options):
            peer = require_peer(name)
            try:
                stack.enter_context(loopback_only())
            except PermissionError as error:
                missing(str(error))
            model = stack.enter_context(MockModel())
            configure(approvals=SETTINGS, agent={"default_mode": mode})
            launch = peer.lay_out(tmp_path / "agent", model.url, asking=peer.preset not in PRESETS)
            for file, text in (settings or {}).items():  # in front, where TOML's top-level keys belong
                (path := tmp_path / "agent" / file).parent.mkdir(parents=True, exist_ok=True)
                path.write_text(text + (path.read_text() if path.exists() else ""))
            words = ["--agent", peer.preset] if peer.preset in PRESETS else ["--", *launch.argv]
            return Wrapped(start_editor(*words, env=launch.env | (env or {}), **options), model, launch)

        yield start
