"""What a person does in any editor. An editor takes long to start, so one plays all the scenes in turn."""

import json
from contextlib import suppress

import psutil

from tests.support.model import asks, calls, runs, says
from tests.support.observe import eventually, records
from tests.support.programs import ROOT, SAYSO, sayso

PATIENCE = 150
SCREENSHOTS = ROOT / "dist" / "screenshots"


class Stage:
    def __init__(self, editor, model, home, project, configure):
        self.editor, self.model, self.home, self.project = editor, model, home, project
        self._configure = configure
        self._scene = ""
        self.settings = {"model": model.settings}

    def play(self, *scenes):
        for scene in scenes:
            self._scene = scene.__name__
            self.set_timeout(300)
            try:
                scene(self)
            finally:
                self.photograph("end")

    def set_timeout(self, seconds):
        approvals = {"mode": "manual", "timeout": seconds, "denial_breaker_threshold": 100}
        self._configure(approvals=approvals, **self.settings)

    def photograph(self, moment):
        SCREENSHOTS.mkdir(parents=True, exist_ok=True)
        self.editor.photograph(SCREENSHOTS / f"{self.editor.name}-{self._scene}-{moment}.png")

    def ask_for(self, message, *replies):
        self.model.script(*replies)
        self.editor.send(message)

    def latest(self):
        return records(self.home)[-1]

    def outcome(self):
        record = eventually(lambda: (record := self.latest()).outcome and record, PATIENCE)
        return record.outcome, record.decided_by.partition(":")[0]

    def kill_sayso(self):
        for child in self.editor.process.children(recursive=True):
            with suppress(psutil.NoSuchProcess):
                if child.cmdline()[-2:] == [SAYSO, "acp"]:
                    child.kill()

    def has(self, name):
        return (self.project / name).exists()


def approve(stage):
    stage.ask_for("Start a package", runs("touch __init__.py"), says("The package is there."))
    stage.editor.wait_for_prompt("touch __init__.py")
    stage.photograph("asking")
    assert not stage.has("__init__.py")
    stage.editor.choose("Allow once")
    stage.editor.wait_for_reply("The package is there")
    assert stage.outcome() == ("approved", "editor")
    assert stage.has("__init__.py")


def deny(stage):
    stage.ask_for("Add a licence", runs("touch LICENCE"), says("I left that out."))
    stage.editor.wait_for_prompt("touch LICENCE")
    stage.editor.choose("Deny")
    stage.editor.wait_for_reply("I left that out")
    assert stage.outcome() == ("denied", "editor")
    assert not stage.has("LICENCE")


def expire_and_retry(stage):
    stage.set_timeout(10)
    stage.ask_for("Mark the release", runs("touch released"), says("Nobody answered, so I stopped."))
    stage.editor.wait_for_reply("so I stopped")
    stage.editor.wait_for_reply("Expired: touch released")
    stage.editor.wait_for_no_prompt()
    assert stage.outcome()[0] == "expired"
    assert not stage.has("released")
    stage.set_timeout(300)
    stage.ask_for("/retry ", says("It is marked now."))
    stage.editor.wait_for_prompt("touch released")
    stage.editor.choose("Allow once")
    stage.editor.wait_for_reply("It is marked now")
    assert stage.has("released")


def answer_a_question(stage):
    question = {"question": "Which database should it use?", "choices": ["Postgres", "MariaDB"]}
    stage.ask_for("Add storage", asks(question), says("That settles it."))
    stage.editor.wait_for_prompt("MariaDB")
    stage.photograph("asking")
    stage.editor.choose("MariaDB")
    stage.editor.wait_for_reply("That settles it")
    assert stage.model.tool_results()[-1].endswith("Answer: MariaDB")


def answer_from_the_inbox(stage):
    stage.ask_for("Add some notes", runs("touch notes"), says("The notes are in."))
    stage.editor.wait_for_prompt("touch notes")
    sayso("approve", json.loads(sayso("inbox", "--json").stdout)["id"], check=True)
    stage.editor.wait_for_reply("The notes are in")
    stage.editor.wait_for_no_prompt()
    assert stage.outcome() == ("approved", "inbox")
    assert stage.has("notes")


def cancel(stage):
    stage.ask_for("Add a draft", runs("touch draft"))
    stage.editor.wait_for_prompt("touch draft")
    stage.editor.stop()
    stage.editor.wait_for_no_prompt()
    assert stage.outcome()[0] == "cancelled"
    assert not stage.has("draft")


def read_a_long_command(stage):
    command = f"touch {' '.join(f'chapter-{number}' for number in range(24))}; touch hidden-ending"
    stage.ask_for("Lay out the book", runs(command), says("No book then."))
    stage.editor.wait_for_prompt("hidden-ending")
    stage.photograph("asking")
    stage.editor.choose("Deny")
    stage.editor.wait_for_reply("No book then")


def edit_an_unsaved_buffer(stage):
    file = stage.project / "prices.txt"
    file.write_text("coffee 3\n")
    stage.editor.append_without_saving(file, "walnut 7")
    read = calls(("read_file", {"path": file.name}))
    edit = calls(("edit_file", {"path": file.name, "old_text": "walnut 7", "new_text": "almond 9"}))
    stage.ask_for("Swap the nuts", read, edit, says("They are swapped."))
    stage.editor.wait_for_diff("almond 9")
    stage.photograph("asking")
    assert "walnut 7" in stage.model.tool_results()[-1]
    assert file.read_text() == "coffee 3\n"
    stage.editor.choose("Allow once")
    stage.editor.wait_for_reply("They are swapped")
    assert file.read_text().split() == ["coffee", "3", "almond", "9"]


EVERYWHERE = (
    approve,
    deny,
    expire_and_retry,
    answer_a_question,
    answer_from_the_inbox,
    cancel,
    read_a_long_command,
    edit_an_unsaved_buffer,
)
