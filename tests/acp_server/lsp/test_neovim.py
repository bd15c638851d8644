"""The shipped snippet in real, headless Neovim."""

import json
import subprocess

import pytest

from tests.support.observe import eventually, outcomes
from tests.support.programs import ROOT, require_program

SNIPPET = ROOT / "editor-configs" / "neovim" / "lsp.lua"
PRELUDE = """
local function await(check) assert(vim.wait(60000, check, 10), "it never happened") end
local said, popup = "", nil
vim.notify = function(message) said = said .. message .. "\\n" end
vim.ui.select = function(items, options, choose)
  popup = { text = options.prompt, click = function(index) choose(items[index]) end }
end
local function hear(words) await(function() return said:find(words, 1, true) ~= nil end) end
"""


@pytest.fixture
def neovim(project):
    processes = []

    def start(script):
        (project / "test.lua").write_text(PRELUDE + SNIPPET.read_text() + script)
        command = [require_program("nvim"), "--clean", "--headless", "-l", "test.lua"]
        processes.append(
            subprocess.Popen(command, cwd=project, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE)
        )
        return processes[-1]

    yield start
    for process in processes:
        process.kill()
        process.communicate()


def result_of(process):
    printed, _ = process.communicate(timeout=90)
    assert process.returncode == 0
    return json.loads(printed)


def test_one_prompt_is_allowed_and_one_is_clicked_too_late(neovim, start_editor, configure, home, project):
    process = neovim("""
        await(function() return popup ~= nil end)
        local first = popup
        first.click(2)
        hear("Expired")
        popup.click(2)
        hear("Too late")
        io.write(vim.json.encode({ first.text, said }))
    """)
    eventually(lambda: list(home.locks_dir.glob("watcher-*")))
    configure(approvals={"mode": "manual"}, transports={"editor": {"enabled": False}})
    editor = start_editor()
    editor.turn("/run touch first")
    configure(approvals={"mode": "manual", "timeout": 3}, transports={"editor": {"enabled": False}})
    editor.turn("/run touch second")

    shown, said = result_of(process)
    assert "touch first" in shown
    assert "Nothing ran" in said.partition("Too late")[2]
    assert outcomes(home) == [("approved", True), ("expired", False)]
    assert ((project / "first").exists(), (project / "second").exists()) == (True, False)


def test_the_config_gets_diagnostics_hover_and_completion(neovim, configure):
    configure("approvals:\n  timeout: off\n  mode: \n")
    diagnostic, hover, completions, clients = result_of(
        neovim("""
        vim.cmd.edit(vim.env.SAYSO_HOME .. "/config.yaml")
        await(function() return #vim.diagnostic.get(0) > 0 end)
        local clients = vim.lsp.get_clients()
        local function ask(method, line, character)
          local params = { textDocument = { uri = vim.uri_from_bufnr(0) } }
          params.position = { line = line, character = character }
          return clients[1]:request_sync("textDocument/" .. method, params, 60000).result
        end
        local hover, completions = ask("hover", 1, 4), ask("completion", 2, 8)
        io.write(vim.json.encode({ vim.diagnostic.get(0)[1], hover, completions, #clients }))
    """)
    )
    assert (diagnostic["lnum"], diagnostic["col"], clients) == (1, 11, 1)
    assert "raise the timeout" in diagnostic["message"]
    assert "Default: 5 minutes" in hover["contents"]["value"]
    assert [item["label"] for item in completions] == ["manual", "smart", "off"]
