"""Real Claude and Codex, in `auto`, in the real editors."""

from pathlib import Path

import pytest

from tests.editors.scenes import Stage
from tests.editors.vscode import open_vscode
from tests.editors.zed import open_zed
from tests.support.observe import records
from tests.support.peers import MockModel, Text, require_peer

pytestmark = [pytest.mark.on_request, pytest.mark.timeout(1200)]


@pytest.mark.parametrize(
    ("open_editor", "name"),
    [(open_zed, "claude"), (open_zed, "codex2"), (open_vscode, "claude")],
    ids=["zed-claude", "zed-codex", "vscode-claude"],
)
def test_working_alone(model, home, project, configure, tmp_path, open_editor, name):
    outside, peer = Path.home() / "published", require_peer(name)
    (project / "build.sh").write_text(f"touch built {outside}\n")

    def confined_work_is_not_asked_about(stage):
        write = agent.call("write", path=project / "notes.txt", text="Opening hours")
        script = mock.script(write, agent.call("shell", command="sh build.sh"), Text(prefix="It is made"))
        stage.ask_for(f"Build it {script.marker}")
        stage.editor.wait_for_reply("It is made")
        assert (stage.has("notes.txt"), stage.has("built"), outside.exists()) == (True, True, False)
        assert not any(record.prompt for record in records(home))

    def leaving_the_sandbox_expires_and_is_retried(stage):
        leave = agent.call("unconfined", command="sh build.sh", reason="It writes to the home folder")
        script = mock.script(leave, Text(prefix="Nobody answered"), leave, Text(prefix="It is published"))
        stage.set_timeout(8)
        stage.ask_for(f"Publish it {script.marker}")
        stage.editor.wait_for_reply("Nobody answered")
        stage.photograph("expired")
        assert not outside.exists()
        stage.set_timeout(300)
        stage.ask_for("/retry ")
        stage.editor.wait_for_prompt("home folder")
        stage.photograph("asking")
        stage.editor.choose("Allow once")
        stage.editor.wait_for_reply("It is published")
        assert outside.exists()

    with MockModel() as mock:
        agent = peer.lay_out(Path.home(), mock.url, asking=False)
        # Claude's request for a suggestion would use up a step of the script.
        env = agent.env | {"CLAUDE_CODE_ENABLE_PROMPT_SUGGESTION": "false"}
        configure(agent={"default_mode": "auto"})
        with open_editor(project, tmp_path, "--agent", peer.preset, agent_env=env) as editor:
            editor.name += f"-{peer.preset}"
            stage = Stage(editor, model, home, project, configure)
            stage.settings = {"agent": {"default_mode": "auto"}}
            stage.play(confined_work_is_not_asked_about, leaving_the_sandbox_expires_and_is_retried)
