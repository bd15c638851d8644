"""Two servers, their editors, a listening plugin and the command line all answer every prompt at once."""

import random
import subprocess
import sys
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.observe import eventually, records

# The command's own `main`, run again and again in one interpreter to spare its start-up.
COMMAND_LINE = """
import contextlib, io, sys
from acp_server.cli.main import main

for line in sys.stdin:
    sys.argv[1:] = line.split()
    with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()):
        code = main()
    print(code, flush=True)
"""
PLUGIN = """
import asyncio, random

def create(settings):
    return Eager()

class Eager:
    async def ask(self, prompt):
        await asyncio.Event().wait()

    async def listen(self, host):
        while True:
            await asyncio.sleep(random.uniform(0, 0.1))
            for prompt in await host.pending():
                if (await host.submit(prompt.answer("once"))).status == "accepted":
                    print(prompt.id, file=open("accepted", "a"), flush=True)
"""


def race(editor, seed, count):
    """Returns, for each prompt, the commands that were told that they had won."""
    chance, winners = random.Random(seed), {}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    command = [sys.executable, "-c", COMMAND_LINE]
    with subprocess.Popen(command, **pipes) as approve, subprocess.Popen(command, **pipes) as deny:
        terminals = {"approve": approve, "deny": deny}
        for number in range(count):
            turn = editor.prompt(f"/run echo {seed}-{number} >> ran")
            asked = editor.asked()
            prompt_id = asked["params"]["_meta"]["sayso"]["promptId"]
            for verb, terminal in terminals.items():
                print(verb, prompt_id, file=terminal.stdin, flush=True)
            time.sleep(chance.uniform(0, 0.12))  # spreads the editor's click over the others' arrival
            editor.pick(asked, chance.choice(["allow_once", "deny"]))
            editor.finish(turn)
            codes = {verb: int(terminal.stdout.readline()) for verb, terminal in terminals.items()}
            winners[prompt_id] = [verb for verb, code in codes.items() if code == 0]
    return winners


@pytest.mark.parametrize(
    "count", [60, pytest.param(1000, marks=[pytest.mark.on_request, pytest.mark.timeout(900)])]
)
def test_each_prompt_has_exactly_one_outcome_and_one_winner(start_editor, configure, home, project, count):
    home.plugins_dir.mkdir()
    (home.plugins_dir / "eager.py").write_text(PLUGIN)
    (accepted := home.config_dir / "accepted").touch()
    configure(approvals={"denial_breaker_threshold": 0}, transports={"eager": None})
    with ThreadPoolExecutor() as pool:
        first, second = pool.map(race, [start_editor(), start_editor()], [1, 2], [count // 2] * 2)
    winners, decided = first | second, records(home)

    assert len(decided) == len(winners) == count
    for record in decided:
        verb = {"approved": "approve", "denied": "deny"}[record.outcome]
        assert winners[record.id] == [verb] * record.decided_by.startswith("inbox")
    by_plugin = sorted(record.id for record in decided if record.decided_by == "eager")
    eventually(lambda: sorted(accepted.read_text().split()) == by_plugin)
    approved = [record.detail.split()[1] for record in decided if record.outcome == "approved"]
    assert sorted((project / "ran").read_text().split()) == sorted(approved)
    tally = Counter(record.decided_by.partition(":")[0] for record in decided)
    print(tally)
    assert len(tally) > 1, "there was no contest"
