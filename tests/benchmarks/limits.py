"""One process at its limits: 500 sessions with open prompts, and a 20 MB prompt. Linux only.

uv run python -m tests.benchmarks.limits
"""

import re
import statistics
import tempfile
import time
from pathlib import Path

from tests.benchmarks.side_by_side import lay_out_sayso
from tests.benchmarks.stopwatch import Stopwatch, text_of
from tests.support.peers import MockModel, Text

SESSIONS = 500
WINDOW = 10


def high_water_mib(agent):
    return int(re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{agent.process.pid}/status").read_text())[1]) / 1024


def crowd(agent):
    sessions = [agent.new_session() for _ in range(SESSIONS)]
    for session in sessions:
        agent.prompt(session, "/run touch never")
    wall_offset = time.time() - time.monotonic()
    deadlines, lateness = {}, []
    while len(lateness) < SESSIONS:
        at, frame = agent.next_frame()
        if frame.get("method") == "session/request_permission":
            if lateness:
                raise RuntimeError("the prompts were never all open at once")
            deadlines[frame["params"]["sessionId"]] = frame["params"]["_meta"]["sayso"]["expiresAt"]
        elif "Expired" in text_of(frame):
            lateness.append(1000 * (at + wall_offset - deadlines[frame["params"]["sessionId"]]))
    spread = f"{min(lateness):.0f} to {max(lateness):.0f} ms, median {statistics.median(lateness):.0f}"
    print(f"{SESSIONS} open prompts: told of expiry after {spread}; peak {high_water_mib(agent):.0f} MiB")


def large_prompt(agent, model):
    script = model.script(Text())
    list(agent.until_reply(agent.prompt(agent.new_session(), f"{script.marker} " + "word " * 4_000_000)))
    sent = max(len(str(message["content"])) for message in script.requests[0]["messages"])
    print(f"A 20 MB prompt, of which the model got {sent / 1e6:.1f} MB: peak {high_water_mib(agent):.0f} MiB")


def main():
    with MockModel() as model, tempfile.TemporaryDirectory() as folder:
        launch = lay_out_sayso(
            Path(folder, "sayso"), model.url, approvals={"timeout": WINDOW, "mode": "manual"}
        )
        (project := Path(folder, "project")).mkdir()
        for trial in (crowd, lambda agent: large_prompt(agent, model)):
            with Stopwatch(launch.argv, launch.env, project) as agent:
                agent.initialize()
                trial(agent)


if __name__ == "__main__":
    main()
