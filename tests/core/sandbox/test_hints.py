"""Which errors point to the sandbox. A wrong guess has the agent ask to leave it."""

import pytest

from core.sandbox.hints import LIKE_A_REFUSAL


@pytest.mark.parametrize(
    "error",
    [
        "Error: connect ECONNREFUSED 127.0.0.1:5432",
        "curl: (7) Failed to connect to localhost port 5000 after 0 ms: Couldn't connect to server",
        "npm error code ENOTFOUND",
        "ssh: Could not resolve hostname git.example",
        "mv: cannot move '.env' to 'old': Device or resource busy",
        "Error: EBUSY: resource busy or locked, rename '.env'",
    ],
)
def test_an_error_that_the_sandbox_causes(error):
    assert LIKE_A_REFUSAL.search(error)


@pytest.mark.parametrize(
    "error",
    [
        "ModuleNotFoundError: No module named 'app'",
        "FileNotFoundError: [Errno 2] No such file or directory: 'data.csv'",
        "FAILED test_filePermissions, test_revokeAccess, test_busy_signal",
        'error: Could not resolve "./missing.js"',
    ],
)
def test_an_ordinary_error(error):
    assert not LIKE_A_REFUSAL.search(error)
