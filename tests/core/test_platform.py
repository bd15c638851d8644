"""The parts of the Windows and macOS support that any machine can check."""

import json
import os
import subprocess
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from acp_server.install.changes import sayso_entries, snippet
from acp_server.install.editors import EDITORS
from acp_server.install.entry import Entry
from core import platform
from core.platform import cmd_quoting
from core.processes.programs import find_bash, find_program
from core.processes.sweep import sweep
from tests.support.observe import eventually, is_running


@pytest.mark.parametrize(
    ("word", "quoted"),
    [
        (r"C:\py\sayso.exe", r"C:\py\sayso.exe"),
        (r"C:\Program Files\sayso.exe", r'"C:\Program Files\sayso.exe"'),
        ("a&b", '"a&b"'),
        ("a;b", '"a;b"'),
        ("", '""'),
        ("C:\\a b\\", '"C:\\a b\\\\"'),
        ('say "hi"', '"say ""hi"""'),
        ("%PATH%", '""^%"PATH"^%""'),
    ],
)
def test_a_word_is_quoted_for_cmd(word, quoted):
    assert cmd_quoting.quote(word) == quoted


@given(st.text('a \\"%^&'))
def test_quoting_can_be_reversed(word):
    assert cmd_quoting.unquote(cmd_quoting.quote(word)) == word


def test_only_a_batch_file_goes_through_the_shell():
    assert cmd_quoting.command_for(["node.exe", "a&b"]) == ["node.exe", "a&b"]
    assert cmd_quoting.command_for(["NPX.CMD", "a&b"]) == 'NPX.CMD "a&b"'
    with pytest.raises(OSError, match="line break"):
        cmd_quoting.command_for(["npx.cmd", "a\nb"])


def test_only_acp_clients_entry_is_quoted():
    editor = EDITORS["vscode"]._replace(needs_cmd_quoting=True)
    entry = Entry(r"C:\A B\sayso.exe", ["acp", "--", r"C:\A B\agent.cmd"], {}, [])
    written = json.loads(text := snippet(editor, entry))
    assert written["acp.agents"]["Sayso"]["command"] == r'"C:\A B\sayso.exe"'
    assert written["acp.agents"]["Sayso"]["args"] == ["acp", "--", r'"C:\A B\agent.cmd"']
    assert (written["sayso.command"], written["sayso.args"]) == (entry.command, entry.args)
    assert sayso_entries(text, editor)["Sayso"]["args"] == entry.args


def test_on_windows_bash_is_gits_and_never_wsls_or_the_projects(tmp_path, project, monkeypatch):
    for name in (
        "System32/bash.exe",
        "tools/bash.cmd",
        "project/bash.exe",
        "Git/cmd/git.exe",
        "Git/bin/bash.exe",
    ):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch(0o755)
    folders = [str(tmp_path / name) for name in ("project", "System32", "tools", "Git/cmd")]
    monkeypatch.setenv("PATH", os.pathsep.join([".", *folders]))
    monkeypatch.setattr(platform, "IS_WINDOWS", True)
    monkeypatch.chdir(project)
    assert find_bash([str(project)]) == str(tmp_path / "Git/bin/bash.exe")
    assert find_program("bash", [str(project)]) != str(project / "bash.exe")


@pytest.mark.platforms("linux", "darwin")
def test_a_descendant_whose_mark_cannot_be_seen_is_ended_with_its_parent():
    script = (
        "import subprocess; child = subprocess.Popen(['/bin/sleep', '100'], env={}, start_new_session=True);"
        "print(child.pid, flush=True); child.wait()"
    )
    variable = f"SAYSO_TEST_{os.getpid()}"
    with subprocess.Popen(
        [sys.executable, "-c", script], env={variable: "-7:"}, stdout=subprocess.PIPE
    ) as parent:
        pid = int(parent.stdout.readline())
        sweep(variable, range(-7, -6))
    eventually(lambda: not is_running(pid))
