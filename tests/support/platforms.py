"""Skips the tests that need another platform.

A test says so with `@pytest.mark.platforms("linux")`, or by being listed here.
"""

import sys

import pytest

LINUX = ("linux",)
POSIX = ("linux", "darwin")

# By the start of a test's id, less `tests/`: the platforms that it needs, and why.
NEEDS = {
    (LINUX, "bubblewrap"): ["core/sandbox/test_confinement.py", "e2e/test_working_alone.py"],
    (LINUX, "a network namespace"): ["editors", "e2e/test_hooked_agents.py", "e2e/test_real_agents.py"],
    (LINUX, "GNU's tools and marks that can be read"): ["core/policy/test_against_bash.py", "soak"],
    (LINUX, "Linux's own tools"): [
        "core/agent/test_file_tools.py::test_a_change_by_a_command_survives",
        "core/agent/test_file_tools.py::test_a_refused_edit_is_asked_about_again_as_a_command",
        "core/agent/test_file_tools.py::test_a_buffer_that_lags_behind_the_disk",
        "core/agent/test_file_tools.py::test_an_acl_attributes_and_a_long_name",
        "e2e/test_lost_work.py::test_a_folder_whose_name_is_not_utf8",
        "e2e/test_lost_work.py::test_a_process_that_loses_its_environment",
        "e2e/test_processes.py::test_a_cancel_ends_the_whole_family",
        "e2e/test_processes.py::test_nothing_outlives_the_server",
    ],
    (POSIX, "links, pipes or paths without backslashes"): [
        "core/config/test_editing.py::test_encoding_line_ends_and_links_stay",
        "core/config/test_editing.py::test_broken_yaml_is_left_alone",
        "core/config/test_file.py::test_broken_from_the_start",
        "core/config/test_file.py::test_the_last_good_config_stays_and_says_so_once[a pipe]",
        "core/config/test_file.py::test_a_dead_link_at_start",
        "core/config/test_projects.py::test_a_grant_belongs_to_the_project_that_holds_the_folder",
    ],
    (POSIX, "a real disk under Linux's path rules"): ["core/policy/test_auto.py", "core/policy/test_disk.py"],
    # These drive whole sessions, as tests/wine does on Windows.
    (POSIX, "its paths, file modes and signals"): [
        "acp_server/cli/test_approvals.py",
        "acp_server/cli/test_transports.py",
        "acp_server/editor",
        "acp_server/lsp",
        "acp_server/serve",
        "acp_server/web",
        "acp_server/wrap",
        "conformance",
        "core/agent",
        "core/checkpoints",
        "core/policy/test_cases.py",
        "core/policy/test_selfcheck.py",
        "e2e",
        "transport_plugins/builtin",
        "transport_plugins/test_hosting.py",
        "transport_plugins/test_tutorial.py",
    ],
    (POSIX, "a pseudo-terminal"): [
        "acp_server/cli/test_config.py",
        "acp_server/cli/test_inbox.py",
        "acp_server/cli/test_install.py",
        "acp_server/cli/test_phone_setup.py",
    ],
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
