"""A client that remembers what it asked, and the three ways in which Sayso is set up for it."""

from contextlib import ExitStack

import yaml

from tests.conformance.shapes import check_shape
from tests.support.editor import Editor
from tests.support.model import STALL, ScriptedModel, chunk
from tests.support.programs import SAYSO

# The updates that belong to a turn. The others describe the session, and may come at any time.
HISTORY = {
    "user_message_chunk",
    "agent_message_chunk",
    "agent_thought_chunk",
    "tool_call",
    "tool_call_update",
}
# "wrapped" is Sayso in front of Sayso, so whatever it misses beyond "model" is the relay's doing.
SETUPS = ("model", "no-model", "wrapped")


class Probe(Editor):
    """It offers no capabilities unless it is told to."""

    model = None

    def place(self, **more):
        """The params that open a session."""
        return {"cwd": str(self.cwd), "mcpServers": [], **more}

    def about(self, **more):
        return {"sessionId": self.session, **more}

    def request_as(self, request_id, method, params, *behind):
        """The messages `behind` go out in the same write."""
        self._methods[request_id] = method
        self.send({"id": request_id, "method": method, "params": params}, *behind)
        return request_id

    def catch_up(self):
        """A round trip, after which Sayso has handled all that was sent before."""
        self.call("session/list", {"cwd": str(self.cwd)})

    def end_session(self):
        """It has no tasks after this, so whatever it was still to send has arrived."""
        self.call("session/close", self.about())

    def busy_turn(self):
        """Start a turn that only a cancel ends."""
        if self.model:
            self.model.script([chunk(content="So far"), STALL])
            turn = self.prompt("Go on for ever")
            self.wait_for_text("So far")
        else:
            turn = self.prompt("/ask Ready?")
            self.asked()
        return turn

    def history(self, start=0, stop=None):
        frames = (frame for frame in self.frames[start:stop] if frame.get("method") == "session/update")
        return [update for f in frames if (update := f["params"]["update"])["sessionUpdate"] in HISTORY]

    def replies(self):
        return [frame for frame in self.frames if "method" not in frame]

    def check_shapes(self):
        """ACP-TRANSPORT-001, ACP-JSONRPC-002, ACP-SCHEMA-001 and ACP-SCHEMA-002, for every frame so far."""
        assert not self._garbage
        for frame in list(self.frames):
            check_shape(frame, self._methods.get(frame.get("id")))


class Probes(ExitStack):
    """Starts each kind of process when it is first needed, and keeps it."""

    def __init__(self, folders):
        super().__init__()
        self._folders = folders
        self._running = {}

    def get(self, setup, capabilities=None):
        key = setup, repr(capabilities)
        if key not in self._running:
            self._running[key] = self._start(setup, capabilities)
        return self._running[key]

    def _start(self, setup, capabilities):
        home = self._folders.mktemp("home")
        (home / "sayso").mkdir()
        model = None if setup == "no-model" else self.enter_context(ScriptedModel())
        if model:
            config = {"model": model.settings, "approvals": {"mode": "manual"}}
            (home / "sayso" / "config.yaml").write_text(yaml.safe_dump(config))
        flags = ("--", SAYSO, "acp") if setup == "wrapped" else ()
        env = {"HOME": str(home), "SAYSO_HOME": str(home / "sayso")}
        probe = self.enter_context(Probe(*flags, cwd=home, env=env, capabilities=capabilities))
        probe.model = model
        return probe
