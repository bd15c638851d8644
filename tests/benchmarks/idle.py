"""What an idle session that can take replies costs, with all of its processes. Exits 1 above 0.3% of a core.

uv run python -m tests.benchmarks.idle [SECONDS]
"""

import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

import psutil
import yaml

from tests.support.discord import DiscordUser, ScriptedDiscord
from tests.support.editor import Editor
from tests.support.model import ScriptedModel
from tests.support.ntfy import NtfyServer, Phone
from tests.support.slack import ScriptedSlack, SlackUser
from tests.support.telegram import ScriptedTelegram, TelegramUser
from transport_plugins.away_contract import read

LIMIT_PERCENT = 0.3


def family(editor):
    process = psutil.Process(editor.process.pid)
    return [process, *process.children(recursive=True)]


def cpu_seconds(editor):
    return sum(sum(process.cpu_times()[:4]) for process in family(editor))


def main(seconds):
    with ExitStack() as stack:
        enter = stack.enter_context
        folder, model = Path(enter(tempfile.TemporaryDirectory())), enter(ScriptedModel())
        ntfy, telegram = enter(NtfyServer(folder)), enter(ScriptedTelegram())
        slack, discord = enter(ScriptedSlack()), enter(ScriptedDiscord())
        topic, phone = {"url": ntfy.url, "topic": "idle"}, Phone(ntfy.url, "idle")
        cases = {
            "ntfy": ("ntfy", topic, phone),
            "ntfy, a second window": ("ntfy", topic, phone),
            "telegram": ("telegram", telegram.settings, TelegramUser(telegram)),
            "slack": ("slack", slack.settings, SlackUser(slack)),
            "discord": ("discord", discord.settings, DiscordUser(discord)),
        }
        editors = {}
        for label, (name, settings, person) in cases.items():
            (home := folder / name).mkdir(exist_ok=True)
            notifications = {"transports": [name], "min_turn": 0, "replies": True}
            config = {"model": model.settings, "transports": {name: settings}, "notifications": notifications}
            (home / "config.yaml").write_text(yaml.safe_dump(config))
            editors[label] = enter(Editor(cwd=folder, env={"SAYSO_HOME": str(home)}))
            editors[label].turn(label)
            read(person, f"Finished: {label}")
        time.sleep(10)  # start-up's last work
        before = {label: cpu_seconds(editor) for label, editor in editors.items()}
        time.sleep(seconds)
        percents = {label: (cpu_seconds(editors[label]) - before[label]) / seconds * 100 for label in editors}
        for label, percent in percents.items():
            processes = family(editors[label])
            memory = sum(process.memory_info().rss for process in processes) / 2**20
            print(f"{label:22} {percent:.2f}% of a core, {memory:.0f} MiB in {len(processes)} processes")
        for label, (_, _, person) in cases.items():  # they were listening all along
            person.replies(read(person, f"Finished: {label}"), f"More for {label}")
            read(person, f"Finished: More for {label}")
    return max(percents.values()) >= LIMIT_PERCENT


if __name__ == "__main__":
    sys.exit(main(float(sys.argv[1]) if sys.argv[1:] else 120))
