"""Sayso in the real Zed, which is too large and too slow for every run."""

import pytest

from tests.editors.scenes import EVERYWHERE, Stage
from tests.editors.zed import open_zed
from tests.support.model import chunk, runs, says

pytestmark = [pytest.mark.on_request, pytest.mark.timeout(1200)]


def come_back_from_lunch(stage):
    """The picture in the README. Nothing here is approved."""
    stage.set_timeout(30)
    plan = [chunk(content="The tests pass. I'll push the release to main.")]
    told = says("Nobody answered, so I pushed nothing.")
    stage.ask_for("Get the release out. I'm off to lunch.", plan + runs("git push -f origin main"), told)
    stage.editor.wait_for_reply("I pushed nothing")
    stage.set_timeout(60)
    stage.ask_for("/retry ")
    stage.editor.wait_for_prompt("seconds. Without")
    stage.photograph("asking")
    assert stage.outcome()[0] == "expired"
    stage.editor.wait_for_no_prompt()


def sayso_is_missing(stage):
    settings = stage.editor.settings
    installed = settings.read_text()
    settings.write_text(installed.replace('/sayso"', '/no-such-sayso"', 1))
    stage.editor.new_thread(showing="Failed to Launch")
    stage.photograph("missing")
    settings.write_text(installed)
    stage.editor.new_thread()


def sayso_dies_while_asking(stage):
    stage.ask_for("/run touch orphan")
    stage.editor.wait_for_prompt("touch orphan")
    stage.kill_sayso()
    stage.editor.wait_for_reply("Server exited")
    stage.editor.wait_for_no_prompt()
    assert not stage.has("orphan")


def test_zed(model, home, project, configure, tmp_path):
    with open_zed(project, tmp_path) as editor:
        stage = Stage(editor, model, home, project, configure)
        stage.play(come_back_from_lunch, *EVERYWHERE, sayso_is_missing, sayso_dies_while_asking)
