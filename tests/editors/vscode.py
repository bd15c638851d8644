"""The real VS Code, as code-server in Chromium, with Sayso's extension."""

import json
import os
import re
from contextlib import contextmanager
from pathlib import Path

import pytest
from playwright.sync_api import sync_playwright

from tests.editors.processes import own_node, running
from tests.editors.scenes import PATIENCE
from tests.support.observe import eventually
from tests.support.programs import MUST_HAVE_PROGRAMS, ROOT, require_chromium, require_program, sayso

VSIX = ROOT / "editor-configs" / "vscode" / "dist" / "sayso.vsix"
# The network namespace is new, so any port is free.
ADDRESS = "127.0.0.1:8080"
SETTINGS = {
    "telemetry.telemetryLevel": "off",
    "workbench.startupEditor": "none",
    "workbench.colorTheme": "Default Light Modern",
    "workbench.tips.enabled": False,
    "files.autoSave": "off",
    "editor.minimap.enabled": False,
}
# The extension's monotonic clock, which times the pause between keys. Each byte of the file is a second.
FAKE_CLOCK = "\nvar performance = {{ now: () => 1000 * require('fs').statSync({file}).size }};"


@contextmanager
def open_vscode(project, logs, *install_flags, agent_env=None):
    """`agent_env` is what a wrapped agent needs, its own PATH included."""
    chromium, program = require_chromium(), require_program("code-server")
    if not VSIX.exists():
        (pytest.fail if MUST_HAVE_PROGRAMS else pytest.skip)("build the extension first, with `npm run vsix`")
    data = Path.home() / ".local" / "share" / "code-server"
    (data / "User").mkdir(parents=True)
    (data / "User" / "settings.json").write_text(json.dumps(SETTINGS))
    code_server, log = [program, "--extensions-dir", data / "extensions"], logs / "code-server.log"
    env = own_node(program) | {"EXTENSIONS_GALLERY": "{}"}
    with running(*code_server, "--install-extension", VSIX, log=log, env=env) as installer:
        assert installer.wait() == 0, log.read_text()
    (clock := logs / "clock").touch()
    (script,) = data.glob("extensions/*sayso*/dist/extension.js")
    script.write_bytes(script.read_bytes() + FAKE_CLOCK.format(file=json.dumps(str(clock))).encode())
    flags = ["--auth", "none", "--bind-addr", ADDRESS]
    flags += ["--disable-telemetry", "--disable-update-check", "--disable-workspace-trust"]
    agent_env = agent_env or {}
    with (
        running(*code_server, *flags, log=log, env=agent_env | env) as process,
        sync_playwright() as playwright,
    ):
        browser = playwright.chromium.launch(executable_path=chromium)
        page = browser.new_page(viewport={"width": 1200, "height": 700}, reduced_motion="reduce")
        page.set_default_timeout(PATIENCE * 1000)
        editor = VSCode(page, process, data / "Machine" / "settings.json", clock)
        sayso("install", "vscode", "--yes", *install_flags, env=os.environ | agent_env, check=True)
        eventually(lambda: "HTTP server listening" in log.read_text(), PATIENCE)
        page.goto(f"http://{ADDRESS}/?folder={project}")
        editor.wait_for_extension()
        yield editor


class VSCode:
    name = "vscode"

    def __init__(self, page, process, settings, clock):
        self.page, self.process, self.settings, self._clock = page, process, settings, clock
        self.picker = page.locator(".quick-input-widget")
        self.status = page.locator(".statusbar").get_by_text("Sayso is waiting")
        self.reply = page.locator(".interactive-response.chat-most-recent-response")
        self.input = page.locator(".interactive-input-part")

    def install(self, *agent):
        sayso("install", "vscode", "--yes", "--", *agent, check=True)

    def send(self, message):
        self.wait_until_idle()
        self.clear_input()
        self.page.keyboard.insert_text(f"@sayso {message.strip()} ")
        self.input.get_by_label(re.compile("^Send")).first.click()
        self.page.locator(".interactive-request").filter(has_text=message.strip()).last.wait_for()

    def open_session(self, title):
        """Open a session in a tab of its own, and return the page in that tab."""
        self.press("F1")
        self.page.keyboard.insert_text("Sayso: Open Session")
        self.row("Open Session").click()
        self.row(title).click()
        return self.page.frame_locator("iframe.webview").last.frame_locator("#active-frame")

    def clear_input(self):
        self.page.locator(".interactive-input-editor").click()
        self.press("Control+a", "Delete")

    def press(self, *keys):
        for key in keys:
            self.page.keyboard.press(key)

    def row(self, label):
        return self.picker.locator(".monaco-list-row").filter(has_text=label).first

    def choose(self, label):
        self.row(label).wait_for()
        self.pause()
        self.row(label).click()

    def pause(self):
        """Let the keys rest for as long as a picker wants. For it, no time passes otherwise."""
        with self._clock.open("ab") as clock:
            clock.write(b".")

    def stop(self):
        self.page.locator(".statusbar").get_by_text("Stop Sayso").click()

    def wait_for_extension(self):
        self.input.get_by_text("Sayso", exact=True).wait_for()

    def wait_until_idle(self):
        self.page.locator(".chat-response-loading").wait_for(state="hidden")

    def wait_for_prompt(self, text):
        self.picker.get_by_text(re.compile(r"expires in [\d:]+")).wait_for()
        self.wait_for_reply(text)

    def wait_for_no_prompt(self):
        self.status.wait_for(state="hidden")
        self.picker.wait_for(state="hidden")

    def wait_for_reply(self, text):
        self.reply.filter(has_text=text).wait_for()

    def wait_for_diff(self, text):
        self.page.locator(".part.editor .monaco-diff-editor").filter(has_text=text).wait_for()
        self.wait_for_prompt(text)

    def append_without_saving(self, file, text):
        self.page.locator(".explorer-folders-view").get_by_text(file.name).dblclick()
        self.page.locator(".part.editor .view-lines").click()
        self.press("Control+End")
        self.page.keyboard.insert_text(text)
        self.page.locator(".tab.dirty").wait_for()

    def photograph(self, path):
        self.page.screenshot(path=path)
