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
from tests.soak.agents import ObedientModel
from tests.soak.habits import HABITS
from tests.soak.person import Person
from tests.support.observe import eventually, records
from tests.support.programs import require_program

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="it sets another process's limits")

SEED = int(os.environ.get("SOAK_SEED", "1"))
WINDOW = 0.5
# Each person's kind of session, and how many prompts they get.
SHORT = [("default", 50), ("default", 50), ("default", 50), ("wrapped", 30), ("auto", 10)]
LONG = [("default", 1300)] * 4 + [("wrapped", 1300)] * 3 + [("auto", 450)] * 2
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


def left_running(home, project):
    """The processes with Sayso's environment or, as a confined one lacks some of it, in the project."""
    return [
        process.info["cmdline"]
        for process in psutil.process_iter(["environ", "cmdline", "cwd"])
        if process.pid != os.getpid()
        and (
            (process.info["environ"] or {}).get("SAYSO_HOME") == str(home.state_dir)
            or (process.info["cwd"] or "").startswith(str(project))
        )
    ]


def work_together(people, prompts, home):
    done = threading.Event()
    with ThreadPoolExecutor(len(people) + 1) as threads:
        locking = threads.submit(lock_the_store_now_and_then, home, done)
        try:
            list(threads.map(Person.work, people, prompts))
        finally:
            done.set()
        locking.result()


def check_outcomes(seen, ledger, runs):
    """Each prompt has one outcome, and outside the sandbox only what was allowed has run, once."""
    assert all(record.outcome for record in ledger.values())
    assert len({record.detail for record in ledger.values()}) == len(ledger)
    consented = set()
    for prompt_id, (token, habit, is_job) in seen.items():
        record = ledger[prompt_id]
        # An outcome that could not be written before its process died is closed by the next one.
        is_orphan = record.decided_by == "exit"
        assert record.outcome in HABITS[habit].outcomes | {"expired"} or is_orphan, (habit, record)
        if record.outcome == "approved":
            assert record.settled_at < record.prompt.expires_at
            # A job starts after its call, and can be ended with its session before it has done anything.
            assert runs[token] == record.ran or habit == "allow_and_kill" or is_job, (habit, record)
        if record.ran and record.outcome == "approved":
            consented.add(token)
    assert set(runs) <= consented
    assert set(runs.values()) == {1}


def check_confined(ledger, project):
    """What ran unasked is on record as confined, and ran once. Returns how many did."""
    logged = Counter(token for log in project.glob("*/confined.log") for token in log.read_text().split())
    unasked = [record for record in ledger.values() if record.ran and not record.prompt]
    assert all(record.confined for record in unasked)
    assert set(logged) <= {record.detail.split()[1].rstrip(";") for record in unasked}
    assert set(logged.values()) == {1}
    return len(logged)


def check_messages(people, heard):
    """No message was taken twice. Returns how many came from elsewhere."""
    assert set(Counter(heard).values()) == {1}
    sent = {text: is_taken for person in people for text, is_taken in person.sent.items()}
    arrived = sent.keys() & set(heard)
    assert arrived
    assert all(sent[text] for text in arrived)
    return len(arrived)


@pytest.mark.parametrize(
    "plan",
    [
        pytest.param(SHORT, id="short"),
        pytest.param(LONG, id="long", marks=[pytest.mark.on_request, pytest.mark.timeout(7200)]),
    ],
)
def test_soak(configure, home, project, tmp_path, plan):
    require_program("bwrap")
    home.plugins_dir.mkdir()
    (home.plugins_dir / "failing.py").write_text(FAILING_TRANSPORT)
    (outside := tmp_path / "runs").mkdir()
    approvals = {"mode": "manual", "timeout": WINDOW, "denial_breaker_threshold": 0}
    heard = []
    people = [Person(n, kind, SEED, home, project, outside, heard) for n, (kind, _) in enumerate(plan)]
    with ObedientModel(heard) as model:
        configure(model=model.settings, approvals=approvals, transports={"failing": {"seed": SEED}})
        work_together(people, [prompts for _, prompts in plan], home)

    eventually(lambda: not left_running(home, project))
    with State(home) as state:
        assert state.database.read("PRAGMA integrity_check")[0][0] == "ok"
        anyio.run(state.ledger.close_orphans, time.time())
    ledger = {record.id: record for record in records(home)}
    seen = {prompt_id: each for person in people for prompt_id, each in person.seen.items()}
    runs = Counter(file.stem for file in outside.iterdir())
    assert len(seen) == sum(prompts for _, prompts in plan)
    check_outcomes(seen, ledger, runs)
    confined, messages = check_confined(ledger, project), check_messages(people, heard)

    memory = people[0].memory
    warm, last = memory[len(memory) // 4], memory[-1]
    print(f"\nPrompts: {dict(sum((person.tally for person in people), Counter()))}")
    print(f"Outcomes: {dict(Counter(ledger[prompt_id].outcome for prompt_id in seen))}")
    print(f"{len(runs)} allowed runs, {confined} confined runs, {messages} messages from elsewhere")
    print(f"Memory: {warm:.1f} to {last:.1f} MiB")
    assert last < warm + 6
