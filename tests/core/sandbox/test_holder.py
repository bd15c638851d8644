"""The holder goes on hiding new secrets from a job that has run for long."""

import pytest

from tests.support.model import calls
from tests.support.observe import eventually

pytestmark = [pytest.mark.platforms("linux", reason="bubblewrap"), pytest.mark.usefixtures("use_auto")]

JOB = """
for folder in first second; do
  until grep -qs hides $folder/.env; do sleep 0.02; done
  touch hidden-$folder
done
"""


def test_folders_that_have_come_and_gone_do_not_count_towards_its_limit(start_editor, model, project):
    (project / "job.sh").write_text(JOB)
    model.script(calls(("terminal", {"command": "sh job.sh", "background": True})))
    start_editor().turn("go")
    for name in ("first", "second"):
        folders = [project / f"{name}-{number}" for number in range(2600)]
        for folder in (*folders, project / name):
            folder.mkdir()
        (project / name / ".env").write_text("KEY=real")
        eventually((project / f"hidden-{name}").exists)
        for folder in folders:
            folder.rmdir()
