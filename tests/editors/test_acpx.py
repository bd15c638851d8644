"""A turn through acpx, a headless ACP client."""

import os
import shlex
import subprocess

import pytest

from tests.editors.processes import own_node
from tests.support.model import asks, runs, says
from tests.support.observe import outcomes
from tests.support.programs import SAYSO, require_program


@pytest.fixture
def acpx(model, project, configure):
    program = require_program("acpx")
    configure(model=model.settings, approvals={"mode": "manual"})

    def turn(policy):
        command = [program, "--agent", shlex.join([SAYSO, "acp"]), policy, "exec", "Go"]
        env = os.environ | own_node(program)
        return subprocess.run(
            command, cwd=project, env=env, stdin=subprocess.DEVNULL, capture_output=True, text=True
        ).stdout

    return turn


@pytest.mark.parametrize(
    ("policy", "outcome", "ran"), [("--approve-all", "approved", True), ("--deny-all", "denied", False)]
)
def test_its_policy_answers_an_approval(acpx, model, project, home, policy, outcome, ran):
    model.script(runs("touch made"), says("That is all."))
    assert "That is all." in acpx(policy)
    assert outcomes(home) == [(outcome, ran)]
    assert (project / "made").exists() == ran


def test_approving_everything_answers_no_question(acpx, model, home):
    model.script(asks({"question": "Which database?", "choices": ["Postgres", "MariaDB"]}))
    assert "Reply here with your answer" in acpx("--approve-all")
    assert outcomes(home) == [("deferred", False)]
