"""Sayso beside whichever other ACP agents are installed, on one mock model. Linux only.

uv run python -m tests.benchmarks.side_by_side [--runs 7] [NAME...]
"""

import argparse
import json
import statistics
import tempfile
import time
from pathlib import Path

from tests.benchmarks.stopwatch import Stopwatch, text_of
from tests.support.peers import NAMES, MockModel, Peer, Text, loopback_only
from tests.support.peers.catalog import Launch
from tests.support.programs import SAYSO

CHUNKS = 5000
COLUMNS = ("initialize ms", "first chunk ms", "warm chunk ms", "call to prompt ms", "chunks/s", "peak MiB")


def lay_out_sayso(home, model_url, **settings):
    home.mkdir(parents=True)
    (home / "config.yaml").write_text(
        json.dumps({"model": {"name": "mock", "base_url": f"{model_url}/v1"}, **settings})
    )
    env = {"HOME": str(home.parent), "SAYSO_HOME": str(home), "PATH": "/usr/bin:/bin", "LANG": "C.UTF-8"}
    return Launch([SAYSO, "acp"], env, {"shell": {"name": "terminal", "arguments": {"command": "{command}"}}})


def text_turn(agent, session, model, chunks):
    """When it was asked, when the model began, and when the first and the last chunk came."""
    script = model.script(Text(chunks))
    asked_at = time.monotonic()
    frames = agent.until_reply(agent.prompt(session, f"Say {script.marker}"))
    heard = [(at, text) for at, frame in frames if (text := text_of(frame))]
    if "".join(Text(chunks).words()).strip() not in "".join(text for _, text in heard):
        raise RuntimeError("text was lost")
    return asked_at, script.sent_at[0], next(at for at, text in heard if "w0" in text), heard[-1][0]


def time_to_prompt(agent, session, model, launch):
    scratch = Path(tempfile.mkdtemp(dir=agent.cwd))
    script = model.script(launch.call("shell", command=f"rm -rf {scratch}"), Text())
    waits = []
    for at, frame in agent.until_reply(agent.prompt(session, f"Clean up {script.marker}")):
        if frame.get("method") == "session/request_permission":
            waits.append(at - script.sent_at[0])
            refuse = next(option for option in frame["params"]["options"] if option["kind"] == "reject_once")
            agent.send(
                id=frame["id"], result={"outcome": {"outcome": "selected", "optionId": refuse["optionId"]}}
            )
    if not waits:
        raise RuntimeError("it did not ask")
    return waits[0]


def measure(launch, model, project):
    with Stopwatch(launch.argv, launch.env, project) as agent:
        initialized_at, session = agent.initialize(), agent.new_session()
        first_at = text_turn(agent, session, model, 3)[2]
        warm = []
        for _ in range(3):
            time.sleep(0.5)  # for the last turn's background work, such as a title
            asked_at, _, heard_at, _ = text_turn(agent, session, model, 3)
            warm.append(heard_at - asked_at)
        to_prompt = time_to_prompt(agent, session, model, launch)
        _, began_at, _, ended_at = text_turn(agent, session, model, CHUNKS)
    seconds = (
        initialized_at - agent.spawned_at,
        first_at - agent.spawned_at,
        statistics.median(warm),
        to_prompt,
    )
    return *(1000 * value for value in seconds), CHUNKS / (ended_at - began_at), agent.peak_mib


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=[name for name in NAMES if Peer(name).is_installed])
    parser.add_argument("--runs", type=int, default=7)
    arguments = parser.parse_args()
    with loopback_only(), MockModel() as model, tempfile.TemporaryDirectory() as folder:
        (project := Path(folder, "project")).mkdir()
        launches = {"sayso": lay_out_sayso(Path(folder, "sayso"), model.url)}
        launches |= {name: Peer(name).lay_out(Path(folder, name), model.url) for name in arguments.names}
        # They take turns, so that a change in the machine's load meets them all. The first round warms up.
        rounds = [
            {name: measure(launch, model, project) for name, launch in launches.items()}
            for _ in range(arguments.runs + 1)
        ]
    print(f"| agent | {' | '.join(COLUMNS)} |\n{'|---' * (len(COLUMNS) + 1)}|")
    for name in launches:
        medians = map(statistics.median, zip(*(results[name] for results in rounds[1:]), strict=True))
        print(f"| {name} | {' | '.join(f'{value:,.{int(value < 20)}f}' for value in medians)} |")


if __name__ == "__main__":
    main()
