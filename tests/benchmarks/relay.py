"""What wrapping costs: time per frame, chunks a second, and memory when the editor reads slowly.

uv run python -m tests.benchmarks.relay [--runs 5]

If codex-acp is installed (see docs/guides/wrapping.md), its rate is measured too, alone and wrapped.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

import psutil

from tests.benchmarks.model_process import ModelProcess
from tests.benchmarks.side_by_side import CHUNKS, chunk_rate, text_turn
from tests.benchmarks.stopwatch import Stopwatch
from tests.support.peers import Peer, Text, loopback_only
from tests.support.programs import SAYSO

ROUND_TRIPS = 2000
FLOOD_CHUNKS = 200_000
SLOW_SECONDS = 10

# Answers any request at once. A prompt holds the number of chunks to send first, each in a write of its own.
AGENT = """
import json, os, sys
def frame(**message):
    return json.dumps({"jsonrpc": "2.0", **message}).encode() + b"\\n"
update = {"sessionUpdate": "agent_message_chunk", "content": {"type": "text", "text": "word "}}
chunk = frame(method="session/update", params={"sessionId": "s", "update": update})
for request in map(json.loads, sys.stdin):
    if request["method"] == "session/prompt":
        for _ in range(int(request["params"]["prompt"][0]["text"])):
            os.write(1, chunk)
    result = {"protocolVersion": 1, "sessionId": "s", "stopReason": "end_turn"}
    os.write(1, frame(id=request["id"], result=result))
"""
ALONE = [sys.executable, "-c", AGENT]
WRAPPER = [SAYSO, "acp", "--"]


class BareEditor:
    """It parses nothing, so that the time is the relay's."""

    def __init__(self, process):
        self.process = process

    def send(self, method, **params):
        request = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}
        self.process.stdin.write(json.dumps(request).encode() + b"\n")
        self.process.stdin.flush()

    def await_reply(self):
        """Returns how many frames came before it."""
        return next(count for count, line in enumerate(self.process.stdout) if b'"result"' in line)

    def flood(self, chunks):
        self.send("session/prompt", sessionId="s", prompt=[{"type": "text", "text": str(chunks)}])


@contextmanager
def in_session(argv):
    with psutil.Popen(argv, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        editor = BareEditor(process)
        for method in ("initialize", "session/new", "_ping"):
            editor.send(method, protocolVersion=1, cwd=str(Path.cwd()), mcpServers=[])
            editor.await_reply()
        yield editor


def round_trip_ms(argv):
    times = []
    with in_session(argv) as editor:
        for _ in range(ROUND_TRIPS):
            began = time.perf_counter()
            editor.send("_ping")
            editor.await_reply()
            times.append((time.perf_counter() - began) * 1000)
    return statistics.median(times)


def chunks_per_second(argv):
    with in_session(argv) as editor:
        began = time.perf_counter()
        editor.flood(FLOOD_CHUNKS)
        if editor.await_reply() != FLOOD_CHUNKS:
            raise RuntimeError("chunks were lost")
        return FLOOD_CHUNKS / (time.perf_counter() - began)


def mib_with_slow_editor():
    """Sayso's memory before, and then each second, while the agent has no end of chunks to send."""
    with in_session(WRAPPER + ALONE) as editor:
        samples = [editor.process.memory_info().rss / 2**20]
        editor.flood(10**9)
        for _ in range(SLOW_SECONDS):
            for _ in range(1000):
                editor.process.stdout.readline()
                time.sleep(0.001)
            samples.append(editor.process.memory_info().rss / 2**20)
        return samples


def codex_chunks_per_second(wrapper, folder):
    with loopback_only(), ModelProcess() as model:
        launch = Peer("codex").lay_out(folder / "codex", model.url)
        with Stopwatch(wrapper + launch.argv, launch.env, folder, watches_memory=False) as agent:
            agent.initialize()
            return chunk_rate(text_turn(agent, agent.new_session(), model, Text(CHUNKS)))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=5)
    runs = parser.parse_args().runs

    def median(measure, *arguments):
        return statistics.median(measure(*arguments) for _ in range(runs))

    with tempfile.TemporaryDirectory() as folder:
        os.environ["SAYSO_HOME"] = folder
        alone, wrapped = median(round_trip_ms, ALONE), median(round_trip_ms, WRAPPER + ALONE)
        print(f"round trip: {alone:.3f} ms alone, {wrapped:.3f} ms wrapped")
        print(f"added to a frame: {(wrapped - alone) / 2:.3f} ms")
        print(f"chunks/s through the relay: {median(chunks_per_second, WRAPPER + ALONE):,.0f}")
        if Peer("codex").is_installed:
            alone, wrapped = (median(codex_chunks_per_second, way, Path(folder)) for way in ([], WRAPPER))
            print(f"chunks/s of codex-acp: {alone:,.0f} alone, {wrapped:,.0f} wrapped")
        print("MiB by the second, with a slow editor:", *(f"{mib:.1f}" for mib in mib_with_slow_editor()))
        print(f"medians of {runs}; load average {os.getloadavg()[0]:.1f}")


if __name__ == "__main__":
    main()
