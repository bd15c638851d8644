"""What attaching, an idle detached session and a job's checkout cost. Linux only.

uv run python -m tests.benchmarks.detached [--runs 9] [--idle SECONDS]
"""

import argparse
import os
import subprocess
import tempfile
import time
from pathlib import Path

from core.checkouts.making import make_checkout
from core.config.home import Home
from tests.benchmarks.model_process import ModelProcess
from tests.benchmarks.side_by_side import lay_out_sayso, spread, text_turn
from tests.benchmarks.stopwatch import Stopwatch, text_of
from tests.support.jobs import git, hosts, make_repository, start
from tests.support.peers import Peer, Text, loopback_only
from tests.support.programs import SAYSO, sayso


def attach_once(launch, codex, model, project, session):
    """The seconds to the first words, by the way that they were asked for."""
    with Stopwatch(codex.argv, codex.env, project, watches_memory=False) as agent:
        agent.initialize()
        reference = text_turn(agent, agent.new_session(), model, Text(3)).first_at - agent.spawned_at
    times = {}
    for rest in (0, 1):
        with Stopwatch(launch.argv, launch.env, project, watches_memory=False) as editor:
            editor.initialize()
            time.sleep(rest)
            asked_at = time.monotonic() if rest else editor.spawned_at
            load = editor.request("session/load", sessionId=session, cwd=str(project), mcpServers=[])
            first_at = next(at for at, frame in editor.until_reply(load) if text_of(frame))
            times["An open editor's first `session/load`" if rest else "Spawn of `sayso acp`"] = (
                first_at - asked_at
            )
    began_at = time.monotonic()
    with subprocess.Popen([SAYSO, "attach", session], env=launch.env, stdout=subprocess.PIPE) as terminal:
        terminal.stdout.read(1)
        times["Spawn of `sayso attach`"] = time.monotonic() - began_at
        terminal.kill()
    return reference, times


def idle(seconds):
    (host,) = hosts()
    family = [host, *host.children(recursive=True)]

    def cpu_seconds():
        return sum(time.clock_gettime(~process.pid << 3 | 2) for process in family)

    before = cpu_seconds()
    time.sleep(seconds)
    percent = (cpu_seconds() - before) / seconds * 100
    memory = sum(process.memory_info().rss for process in family) / 2**20
    private = sum(process.memory_full_info().uss for process in family) / 2**20
    print(f"Idle: {percent:.2f}% of a core, and {memory:.0f} MiB in {len(family)} processes")
    print(f"Of that memory, {private:.0f} MiB is private")


def checkouts(folder, runs):
    files = {f"{number // 50}/{number}.py": f"VALUE = {number}\n" * 100 for number in range(10_000)}
    files |= {".gitignore": "*.db\nnode_modules\n", "dev.db": "rows", "node_modules/a/index.js": ""}
    repository, ratios = make_repository(folder / "large", files), []
    git(repository, "gc", "--quiet")
    for run in range(runs):
        began_at = time.monotonic()
        git(repository, "worktree", "add", "--quiet", folder / f"tree-{run}")
        between = time.monotonic()
        make_checkout(Home.find(), str(repository), "Task", ())
        ratios.append((time.monotonic() - between) / (between - began_at))
    print(f"A checkout of 10,000 files ÷ `git worktree add`: {spread(ratios)}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=9)
    parser.add_argument("--idle", type=float, default=60)
    arguments = parser.parse_args()
    with loopback_only(), ModelProcess() as model, tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        project = make_repository(folder / "project", {"README": ""})
        launch = lay_out_sayso(folder / "sayso", model.url)
        codex = Peer("codex").lay_out(folder / "codex", model.url)
        os.environ.update(launch.env)
        session = start(project, "--wait", f"Say {model.script(Text(3))}")
        model.began_at()
        try:
            time.sleep(2)  # the turn's last work
            idle(arguments.idle)
            sayso("send", session, f"Wait {model.script(Text(3000, delay=1))}", check=True)
            rounds = [attach_once(launch, codex, model, project, session) for _ in range(arguments.runs + 1)][
                1:
            ]
        finally:
            sayso("close", session)
        print(f"codex-acp 0.16, spawn to first chunk: {spread([1000 * theirs for theirs, _ in rounds])} ms")
        for way in rounds[0][1]:
            ratios = spread([ours[way] / theirs for theirs, ours in rounds])
            print(f"{way}: {spread([1000 * ours[way] for _, ours in rounds])} ms, ÷ codex-acp {ratios}")
        checkouts(folder, arguments.runs)
    print(f"Load average: {os.getloadavg()[0]:.1f}")


if __name__ == "__main__":
    main()
