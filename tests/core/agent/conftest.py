import pytest

from tests.support.agent import MANUAL


@pytest.fixture
def use_model(configure, model):
    """Write a config in which the scripted model drives the agent, and no reviewer takes from its script."""

    def write(**sections):
        configure(**{"model": model.settings, "approvals": MANUAL} | sections)

    write()
    return write


@pytest.fixture
def agent(use_model, start_editor):
    return start_editor()
