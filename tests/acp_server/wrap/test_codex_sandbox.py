"""When the profile that Codex was started with still confines as Sayso's own sandbox would."""

import subprocess
from contextlib import closing

import pytest

from acp_server.wrap.agent_settings.codex_profile import Profile
from acp_server.wrap.hooks.codex_sandbox import CodexSandbox
from core.config.settings import SandboxSettings
from core.sandbox.layout import Layouts


@pytest.fixture
def sandbox(home, project, monkeypatch):
    monkeypatch.chdir(project)
    with closing(CodexSandbox(home, Profile(), SandboxSettings())) as sandbox:
        yield sandbox


@pytest.mark.parametrize("name", [".aws", ".git", ".codex", ".agents"])
def test_a_placeholder_that_goes_just_after_the_search_is_no_new_secret(sandbox, project, monkeypatch, name):
    def make_then_remove(*arguments, make=Layouts.make):
        layout = make(*arguments)
        (project / name).rmdir()
        return layout

    (project / name).mkdir()
    monkeypatch.setattr(Layouts, "make", make_then_remove)
    assert not sandbox.cannot_confine([str(project)], SandboxSettings())


def test_a_new_login_under_a_placeholders_name_is_one(sandbox, project):
    (project / ".aws").mkdir()
    (project / ".aws/credentials").write_text("key")
    assert "was set up without" in sandbox.cannot_confine([str(project)], SandboxSettings())


def test_a_repository_whose_path_looks_like_a_glob_cannot_be_protected(home, project, monkeypatch):
    monkeypatch.chdir(project)
    subprocess.run(["git", "init", "-q", "[id]"], check=True)
    with closing(CodexSandbox(home, Profile(), SandboxSettings())) as sandbox:
        assert "takes for a glob" in sandbox.cannot_confine([str(project)], SandboxSettings())
        assert not [place for place in sandbox.profiles["auto"].access if "[" in place[0]]
