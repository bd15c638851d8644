"""Real processes on one store, under every fault at once.

The long form: uv run pytest tests/soak -m on_request -n0 -s
"""

import os
import random
import sqlite3
import sys
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress

import anyio
import psutil
import pytest

from core.store.database import BUSY_TIMEOUT
from core.store.state import State
from tests.soak.person import HABITS, WINDOW, Person
from tests.support.observe import eventually, records

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="it sets another process's limits")

SEED = int(os.environ.get("SOAK_SEED", "1"))
LONG = pytest.param(8, 1250, marks=[pytest.mark.on_request, pytest.mark.timeout(3600)])
FAILING_TRANSPORT = """
import asyncio, os, random, time

def create(settings):
    return Failing(random.Random(settings["seed"]))

class Failing:
    def __init__(self, dice):
        self.dice = dice

    async def ask(self, prompt):
        roll = self.dice.random()
        if roll < 0.005:
            os._exit(3)
        if roll < 0.01:
            time.sleep(3600)
        if roll < 0.3:
            await asyncio.sleep(3600)
        if roll < 0.6:
            raise OSError("the service is down")
        print("a banner")
        return self.dice.choice([None, "once", True, {"reply": "once"}])
"""


def lock_the_store_now_and_then(home, done):
    dice = random.Random(SEED)
    while not done.wait(dice.uniform(1, 8)):
        if home.database.exists():
            with closing(sqlite3.connect(home.database)) as connection, suppress(sqlite3.OperationalError):
                connection.execute("BEGIN IMMEDIATE")
                done.wait(dice.choice([0.05, 0.3, 0.3, BUSY_TIMEOUT + 0.5]))


def left_running(home):
    processes = (p.info for p in psutil.process_iter(["pid", "environ", "cmdline"]) if p.pid != os.getpid())
    return [
        info["cmdline"]
        for info in processes
        if (info["environ"] or {}).get("SAYSO_HOME") == str(home.state_dir)
    ]


@pytest.mark.parametrize(("processes", "prompts_each"), [(3, 50), LONG])
def test_soak(configure, home, project, processes, prompts_each):
    home.plugins_dir.mkdir()
    (home.plugins_dir / "failing.py").write_text(FAILING_TRANSPORT)
    approvals = {"mode": "manual", "timeout": WINDOW, "denial_breaker_threshold": 0}
    configure(approvals=approvals, transports={"failing": {"seed": SEED}})
    people = [Person(n, SEED, home, project, keeps_one_process=n == 0) for n in range(processes)]
    done = threading.Event()
    with ThreadPoolExecutor(processes + 1) as threads:
        locking = threads.submit(lock_the_store_now_and_then, home, done)
        try:
            list(threads.map(lambda person: person.work(prompts_each), people))
        finally:
            done.set()
        locking.result()

    eventually(lambda: not left_running(home))
    with State(home) as state:
        assert state.database.read("PRAGMA integrity_check")[0][0] == "ok"
        anyio.run(state.ledger.close_orphans, time.time())
    ledger = {record.id: record for record in records(home)}
    assert all(record.outcome for record in ledger.values())
    assert len({record.detail for record in ledger.values()}) == len(ledger)

    runs = Counter(file.stem for file in project.iterdir())
    consented = set()
    for prompt_id, (token, habit) in (
        seen := {k: v for person in people for k, v in person.seen.items()}
    ).items():
        record = ledger[prompt_id]
        # An outcome that could not be written before its process died is closed by the next one.
        assert record.outcome in HABITS[habit].outcomes | {"expired"} or record.decided_by == "exit", (
            habit,
            record,
        )
        if record.outcome == "approved":
            assert record.settled_at < record.prompt.expires_at
            assert runs[token] == record.ran or habit == "allow_and_kill"
        if record.ran and record.outcome == "approved":
            consented.add(token)
    assert len(seen) == processes * prompts_each
    assert set(runs) <= consented
    assert set(runs.values()) == {1}

    memory = people[0].memory
    warm, last = memory[len(memory) // 4], memory[-1]
    tally = dict(Counter(record.outcome for record in ledger.values()))
    print(f"\n{tally}, {len(runs)} runs, {warm:.1f} to {last:.1f} MiB")
    assert last < warm + 6
