"""How soon an answer from another process takes effect, and what waiting for one costs.

uv run python -m tests.benchmarks.inbox
"""

import json
import os
import random
import statistics
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import anyio
import psutil

from core.config.home import Home
from core.gate.inbox import Inbox
from core.store.state import State
from tests.support.editor import Editor
from tests.support.inbox import pending
from tests.support.observe import eventually
from tests.support.programs import sayso
from tests.support.telegram import ScriptedTelegram, TelegramUser

ANSWERS = 200
COMMANDS = 20
STARTS = 15
IDLE_SECONDS = 30


def latency(label, editor, home, count, answer):
    """From the call of `answer` until the editor is told to withdraw its prompt."""
    chance, times = random.Random(0), []
    for _ in range(count):
        turn = editor.prompt("/run touch made")
        editor.asked()
        [prompt] = pending(home)
        time.sleep(0.05 + chance.uniform(0, 0.05))  # so that answers do not keep step with a timer
        with ThreadPoolExecutor(1) as pool:
            began = time.perf_counter()
            pool.submit(answer, prompt)
            editor.wait_for(lambda frame: frame.get("method") == "$/cancel_request")
            times.append(1000 * (time.perf_counter() - began))
        editor.finish(turn)
    p95 = statistics.quantiles(times, n=20, method="inclusive")[-1]
    print(f"{label}: median {statistics.median(times):.0f} ms, p95 {p95:.0f}, worst {max(times):.0f}")


def submit(home, prompt):
    with State(home) as state:
        anyio.run(Inbox(state).submit, prompt.answer("once"))


def cost_of_waiting(label, editor):
    turn = editor.prompt("/run touch made")
    editor.asked()
    time.sleep(2)
    server = psutil.Process(editor.process.pid)
    family = [server, *server.children(recursive=True)]

    def cpu_seconds():
        return sum(sum(process.cpu_times()[:2]) for process in family)

    before = cpu_seconds()
    time.sleep(IDLE_SECONDS)
    share = (cpu_seconds() - before) / IDLE_SECONDS
    sizes = " + ".join(f"{process.memory_info().rss / 2**20:.0f}" for process in family)
    print(f"{label}: {share:.2%} of a core, {sizes} MiB")
    editor.cancel()
    editor.finish(turn)


def first_prompt(folder, home, configs):
    """From the request until the editor is asked, in a new process each time. The configs take turns."""
    times = {label: [] for label in configs}
    for label in list(configs) * STARTS:
        home.config_file.write_text(json.dumps(configs[label]))
        with Editor(cwd=folder) as editor:
            began = time.perf_counter()
            editor.prompt("/run touch made")
            editor.asked()
            times[label].append(1000 * (time.perf_counter() - began))
    for label, taken in times.items():
        print(f"first prompt, {label}: median {statistics.median(taken):.0f} ms, best {min(taken):.0f}")


def main():
    with tempfile.TemporaryDirectory() as folder, ScriptedTelegram() as telegram:
        os.environ["SAYSO_HOME"] = str(Path(folder) / "sayso")
        home, person = Home.find(), TelegramUser(telegram)

        def click(prompt):
            eventually(lambda: person.sees(prompt))
            person.picks(prompt, "once")

        with Editor(cwd=folder) as editor:
            latency("answer from another process", editor, home, ANSWERS, lambda p: submit(home, p))
            latency(
                "`sayso approve`, with start-up", editor, home, COMMANDS, lambda p: sayso("approve", p.id)
            )
            cost_of_waiting("waiting", editor)
        with_telegram = {"transports": {"telegram": telegram.settings}}
        first_prompt(folder, home, {"alone": {}, "with Telegram": with_telegram})
        home.config_file.write_text(json.dumps(with_telegram))
        with Editor(cwd=folder) as editor:
            cost_of_waiting("waiting, with Telegram", editor)
            editor.wait_for(lambda frame: frame.get("method") == "$/cancel_request")
            latency("click on a scripted Telegram", editor, home, COMMANDS, click)


if __name__ == "__main__":
    main()
