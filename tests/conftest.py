import gc
import os
import sys
from contextlib import ExitStack
from pathlib import Path

import hypothesis
import pytest
import yaml

from core.config.home import Home
from tests.support.editor import Editor
from tests.support.model import ScriptedModel

pytest_plugins = [
    "tests.support.desk",
    "tests.support.hosts",
    "tests.support.platforms",
    "tests.support.real_agents",
]

hypothesis.settings.register_profile("seeded", derandomize=True, database=None, deadline=None)
hypothesis.settings.load_profile("seeded")


def pytest_collection_finish():
    """Keep the garbage collector off all that the tests import, which stays for the whole run."""
    gc.freeze()
    gc.set_threshold(10_000)


@pytest.fixture
def anyio_backend():
    return "asyncio"


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    """Every test gets its own HOME and SAYSO_HOME, no keys, and this environment's `sayso` on its PATH."""
    for name in list(os.environ):
        if name.startswith(("XDG_", "SAYSO_", "AI_AGENT")) or name.upper().endswith(("_API_KEY", "_PROXY")):
            monkeypatch.delenv(name)
    # Or each process that a test starts would compile all its imports again.
    monkeypatch.delenv("PYTHONDONTWRITEBYTECODE", raising=False)
    monkeypatch.setenv("WAKEPY_FAKE_SUCCESS", "1")  # a test asks nothing of the desktop
    user_home = tmp_path / "home"
    (user_home / "sayso").mkdir(parents=True)
    monkeypatch.setenv("HOME", str(user_home))
    if sys.platform == "win32":
        monkeypatch.setenv("USERPROFILE", str(user_home))
        monkeypatch.setenv("APPDATA", str(user_home / "AppData" / "Roaming"))
    monkeypatch.setenv("SAYSO_HOME", str(user_home / "sayso"))
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    return Home.find()


@pytest.fixture
def project(tmp_path):
    """An empty folder to work in."""
    folder = tmp_path / "project"
    folder.mkdir()
    return folder


@pytest.fixture
def configure(home):
    """Write the config file, from YAML text or from keyword sections."""

    def write(text=None, **sections):
        draft = home.config_file.with_suffix(".draft")
        draft.write_text(yaml.safe_dump(sections) if text is None else text, encoding="utf-8")
        draft.replace(home.config_file)

    return write


@pytest.fixture
def start_editor(project):
    """Start `sayso acp` with the given flags, as an editor would. Each one is closed after the test."""
    with ExitStack() as editors:
        yield lambda *flags, **options: editors.enter_context(Editor(*flags, **{"cwd": project} | options))


@pytest.fixture
def inject(tmp_path):
    """Return the variables with which each Python process runs the given source as it starts."""

    def variables(source):
        (folder := tmp_path / "injected").mkdir(exist_ok=True)
        (folder / "sitecustomize.py").write_text(source)
        return {"PYTHONPATH": str(folder)}

    return variables


@pytest.fixture
def model():
    """A scripted model server. Pass `model.settings` as the config's `model`."""
    with ScriptedModel() as server:
        yield server
