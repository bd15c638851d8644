"""What the pre-tool hook adds to a tool call of the real Claude and Codex, on a mock model.

uv run python -m tests.benchmarks.hook [--runs 5]

Each agent takes the same steps alone and behind its preset. No step needs a prompt either way.
"""

import argparse
import os
import statistics
import tempfile
import time
from pathlib import Path

from tests.benchmarks.stopwatch import Stopwatch
from tests.support.peers import MockModel, Peer, Text, loopback_only
from tests.support.programs import SAYSO

STEPS = 30
CASES = [("claude", "read"), ("claude", "shell"), ("codex2", "shell")]


def ms_per_step(peer, tool, model, *, hooked):
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as name:
        (project := Path(name, "project")).mkdir()
        launch = peer.lay_out(Path(name, "home"), model.url)
        argv = [SAYSO, "acp", "--agent", peer.preset] if hooked else launch.argv
        files = [project / f"{number}.txt" for number in range(STEPS)]
        for file in files:
            file.write_text("some words\n")
        steps = [launch.call(tool, path=file, command=f"cat {file.name}") for file in files]
        env = launch.env | {"INITIAL_AGENT_MODE": "workspace-write"}
        with Stopwatch(argv, env, project) as agent:
            agent.initialize()
            session = agent.new_session()
            for calls in (steps[:1], steps[1:]):  # the first turn warms up
                script, began = model.script(*calls, Text()), time.monotonic()
                *_, (ended, _) = agent.until_reply(agent.prompt(session, f"Go {script.marker}"))
        if not all("some words" in result for result in script.results()):
            raise RuntimeError(f"a step did not run: {script.results()}")
        return (ended - began) * 1000 / len(calls)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=5)
    runs = parser.parse_args().runs
    with loopback_only(), MockModel() as model:
        for name, tool in CASES:
            pairs = [
                [ms_per_step(Peer(name), tool, model, hooked=hooked) for hooked in (False, True)]
                for _ in range(runs)
            ]
            alone = statistics.median(alone for alone, _ in pairs)
            added = [hooked - alone for alone, hooked in pairs]
            spread = f"{min(added):.0f} to {max(added):.0f}"
            print(f"{name}, {tool}: {alone:.0f} ms alone, {statistics.median(added):.0f} ms more ({spread})")
    print(f"medians of {runs}; load average {os.getloadavg()[0]:.1f}")


if __name__ == "__main__":
    main()
