"""An ACP client that notes when each frame arrives, and how much memory the agent's processes hold."""

import json
import subprocess
import threading
import time
from contextlib import suppress
from queue import SimpleQueue

import psutil

PATIENCE = 120


class Stopwatch:
    def __init__(self, argv, env, cwd):
        self.cwd = cwd
        self.peak_mib = 0
        self._arrivals = SimpleQueue()
        self._next_id = 1000
        self._family = set()
        self.spawned_at = time.monotonic()
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
        self.process = psutil.Popen(argv, env=env, cwd=cwd, start_new_session=True, **pipes)
        for work in (self._read, self._watch_memory):
            threading.Thread(target=work, daemon=True).start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.sample_memory()
        self.process.stdin.close()
        for process in psutil.wait_procs(self._family, timeout=2)[1]:
            with suppress(psutil.NoSuchProcess):
                process.kill()

    def send(self, **message):
        self.process.stdin.write(json.dumps({"jsonrpc": "2.0", **message}).encode() + b"\n")
        self.process.stdin.flush()

    def request(self, method, **params):
        self._next_id += 1
        self.send(id=self._next_id, method=method, params=params)
        return self._next_id

    def next_frame(self):
        """With the monotonic time at which it came."""
        at, frame = self._arrivals.get(timeout=PATIENCE)
        if frame is None or "error" in frame:
            raise RuntimeError(frame or "the agent exited")
        return at, frame

    def until_reply(self, request_id):
        """Every frame up to and including the reply."""
        while True:
            at, frame = self.next_frame()
            yield at, frame
            if "method" not in frame and frame.get("id") == request_id:
                return

    def call(self, method, **params):
        *_, (at, reply) = self.until_reply(self.request(method, **params))
        return at, reply["result"]

    def initialize(self):
        hello = {
            "protocolVersion": 1,
            "clientCapabilities": {},
            "clientInfo": {"name": "bench", "version": "1"},
        }
        return self.call("initialize", **hello)[0]

    def new_session(self):
        return self.call("session/new", cwd=str(self.cwd), mcpServers=[])[1]["sessionId"]

    def prompt(self, session, text):
        return self.request("session/prompt", sessionId=session, prompt=[{"type": "text", "text": text}])

    def sample_memory(self):
        with suppress(psutil.NoSuchProcess):
            family = [self.process, *self.process.children(recursive=True)]
            self._family.update(family)
            self.peak_mib = max(self.peak_mib, sum(p.memory_info().rss for p in family) / 2**20)

    def _watch_memory(self):
        while self.process.poll() is None:
            time.sleep(0.25)
            self.sample_memory()

    def _read(self):
        for line in self.process.stdout:
            with suppress(ValueError):
                self._arrivals.put((time.monotonic(), json.loads(line)))
        self._arrivals.put((0, None))


def text_of(frame):
    update = frame.get("params", {}).get("update", {})
    return update["content"].get("text", "") if update.get("sessionUpdate") == "agent_message_chunk" else ""
