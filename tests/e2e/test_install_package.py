"""Sayso as users install it: from a wheel or a git URL, with uv or pip, away from the checkout."""

import json
import os
import subprocess
import sys

import pytest

from tests.support.programs import MUST_HAVE_PROGRAMS, ROOT, require_program

pytestmark = [
    pytest.mark.skipif(not MUST_HAVE_PROGRAMS, reason="it downloads packages; `.ci/run` runs it"),
    pytest.mark.timeout(400),
]
# The installers need the real HOME, for their caches and their index settings.
OUTSIDE = {name: value for name, value in os.environ.items() if name not in ("VIRTUAL_ENV", "PYTHONPATH")}


def run(*words, cwd, env):
    done = subprocess.run(list(map(str, words)), cwd=cwd, env=env, capture_output=True, text=True, input="")
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.mark.parametrize("installer", ["uv", "pip"])
@pytest.mark.parametrize("source", ["wheel", "git"])
def test_an_installed_sayso_runs_the_demo_and_sets_up_an_editor(tmp_path, project, installer, source):
    uv, target = require_program("uv"), tmp_path / "installed"
    outside = {
        "cwd": project,
        "env": OUTSIDE | {"UV_TOOL_DIR": str(target), "UV_TOOL_BIN_DIR": str(target / "bin")},
    }
    package = f"git+{ROOT.as_uri()}"
    if source == "wheel":
        run(uv, "build", "--out-dir", tmp_path, ROOT, **outside)
        [package] = tmp_path.glob("*.whl")
    if installer == "uv":
        run(uv, "tool", "install", "--python", sys.executable, package, **outside)
    else:
        run(sys.executable, "-m", "venv", target, **outside)
        run(target / "bin" / "pip", "install", "--no-compile", package, **outside)

    sayso, settings = target / "bin" / "sayso", tmp_path / "settings.json"
    assert run(sayso.with_name("sayso-acp"), "--version", cwd=project, env=os.environ).startswith("sayso ")
    assert run(sayso, "demo", cwd=project, env=os.environ).count("✗ Expired") == 2
    run(sayso, "install", "zed", "--yes", "--settings", settings, cwd=project, env=os.environ)
    assert json.loads(settings.read_text())["agent_servers"]["Sayso"]["command"] == str(sayso)
