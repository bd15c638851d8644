"""The real Zed, on a virtual screen with a software GPU."""

import json
import os
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import psutil

from tests.editors.processes import running
from tests.editors.scenes import PATIENCE
from tests.editors.screen import virtual_screen
from tests.support.observe import eventually
from tests.support.programs import require_program, sayso

SETTINGS = {
    "telemetry": {"diagnostics": False, "metrics": False},
    "auto_update": False,
    "auto_install_extensions": {"html": False},
    "session": {"trust_all_worktrees": True},
    "theme": "One Light",
    "cursor_blink": False,
    "use_autoclose": False,
    "project_panel": {"starts_open": False},
    "agent": {"default_width": 640},
}
KEYS = {
    "f7": ["agent::NewExternalAgentThread", {"agent": {"custom": {"name": "Sayso"}}}],
    "f8": "agent::OpenHistory",
}
COMPOSER = "to include context"


@contextmanager
def open_zed(project, logs, *install_flags, agent_env=None):
    """Zed with a desktop's bare PATH. `agent_env` is what a wrapped agent needs, its own PATH included."""
    launcher = Path(require_program("zed")).resolve()
    folder = Path.home() / ".config" / "zed"
    folder.mkdir(parents=True)
    (folder / "settings.json").write_text(json.dumps(SETTINGS, indent=2))
    (folder / "keymap.json").write_text(json.dumps([{"bindings": KEYS}]))
    env = {name: value for name, value in (agent_env or {}).items() if name != "HOME"}
    sayso("install", "zed", "--yes", *install_flags, env=os.environ | env, check=True)
    software_gpu = next(Path("/usr/share/vulkan/icd.d").glob("lvp_icd*.json"))
    env |= {
        "PATH": "/usr/bin:/bin",
        "ZED_ALLOW_EMULATED_GPU": "1",
        "ZED_ALLOW_ROOT": "true",
        "VK_ICD_FILENAMES": str(software_gpu),
    }
    program = next(launcher.parents[1].glob("lib*/**/zed-editor"))
    with virtual_screen(1000, 880, logs / "screen.log") as screen, ExitStack() as started:

        def start():
            return started.enter_context(
                running(program, project, log=logs / "zed.log", env=env | screen.env)
            )

        editor = Zed(screen, start, folder / "settings.json")
        editor.new_thread()
        yield editor


class Zed:
    name = "zed"

    def __init__(self, screen, start, settings):
        self.screen, self._start, self.settings = screen, start, settings
        self.start()

    def start(self):
        self.process = self._start()
        self.screen.wait_for("Sign In")

    def kill(self):
        """Kill Zed and all its descendants."""
        for process in [self.process, *self.process.children(recursive=True)]:
            with suppress(psutil.NoSuchProcess):
                process.kill()
        self.process.wait()

    def open_session(self, title):
        self.new_thread()
        self.screen.press("F8")
        # Until the history is drawn, the title is on screen elsewhere, among the recent threads.
        self.screen.wait_for("earch threads")
        self.screen.click(title)

    def new_thread(self, showing=COMPOSER):
        """Keys are lost for a while after Zed starts, so it is asked until it does."""

        def opened():
            self.screen.press("F7")
            return any(self.screen.find(showing) for _ in range(8))

        eventually(opened, PATIENCE)

    def send(self, message):
        self.screen.click(COMPOSER)
        self.screen.type(message)
        self.screen.press("Return")

    def choose(self, label):
        self.screen.click(label)

    def stop(self):
        self.screen.click(COMPOSER)
        self.screen.press("Escape")

    def wait_for_prompt(self, text):
        self.screen.wait_for("Without an answer", text)

    def wait_for_no_prompt(self):
        eventually(lambda: not self.screen.find("Allow once"), PATIENCE)

    def wait_for_reply(self, text):
        self.screen.wait_for(text)

    wait_for_diff = wait_for_prompt

    def append_without_saving(self, file, text):
        self.screen.press("ctrl+p")
        # A letter that touches the cursor is misread, so the phrases leave those out.
        self.screen.wait_for("project files")
        self.screen.type(file.name[:3])
        self.screen.wait_for(file.name[1:])
        self.screen.press("Return")
        eventually(lambda: file.name in self.screen.window_title(), PATIENCE)
        self.screen.press("ctrl+End")
        self.screen.type(text)

    def photograph(self, path):
        self.screen.capture(path)
