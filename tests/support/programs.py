"""Running `sayso`, and finding the outside programs that some tests need."""

import os
import shutil
import subprocess
import sysconfig
from pathlib import Path

import pytest

SAYSO = str(Path(sysconfig.get_path("scripts"), "sayso" + sysconfig.get_config_var("EXE")))
ROOT = Path(__file__).parents[2]
MUST_HAVE_PROGRAMS = bool(os.environ.get("SAYSO_REQUIRE_PROGRAMS"))


def sayso(*words, **options):
    """Run the real command to its end."""
    if "input" not in options:
        options.setdefault("stdin", subprocess.DEVNULL)
    return subprocess.run([SAYSO, *map(str, words)], capture_output=True, text=True, timeout=60, **options)


def require_program(name):
    """The program's path. Without it the test skips, except in CI, where it fails."""
    return shutil.which(name) or missing(f"`{name}` is not on PATH")


def require_chromium():
    """Chromium's headless shell, which draws no window of its own and so needs less CPU, or else Chromium."""
    return shutil.which("chromium-headless-shell") or require_program("chromium")


def missing(reason):
    """Skip the test for want of something outside the project. In CI, fail it."""
    return pytest.fail(reason) if MUST_HAVE_PROGRAMS else pytest.skip(reason)
