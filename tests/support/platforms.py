"""Skips the tests that need another platform.

A test says so with `@pytest.mark.platforms("linux")`, or by being listed here.
"""

import sys

import pytest

LINUX = ("linux",)
POSIX = ("linux", "darwin")

# By the start of a test's id, less `tests/`: the platforms that it needs, and why.
NEEDS = {
}


def pytest_configure(config):
    config.addinivalue_line("markers", "platforms(*names): runs only where sys.platform is one of these")


def pytest_ignore_collect(collection_path, config):
    """Leave out a listed folder or file, since it may not even import here. The summary names it."""
    name = collection_path.as_posix().removeprefix(f"{config.rootpath.as_posix()}/tests/")
    return True if name in _unmet() else None


def pytest_collection_modifyitems(items):
    unmet = _unmet()
    for item in items:
        reasons = [why for start, why in unmet.items() if item.nodeid.startswith(f"tests/{start}")]
        needs = (marker.args for marker in item.iter_markers("platforms"))
        reasons += [f"needs {' or '.join(names)}" for names in needs if sys.platform not in names]
        if reasons:
            item.add_marker(pytest.mark.skip(reason=reasons[0]))


def pytest_terminal_summary(terminalreporter):
    for name, why in _unmet().items():
        if "::" not in name:
            terminalreporter.write_line(f"SKIPPED tests/{name}: {why}")


def _unmet():
    return {
        start: f"needs {' or '.join(names)}, for {why}"
        for (names, why), starts in NEEDS.items()
        for start in starts
        if sys.platform not in names
    }
