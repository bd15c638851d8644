import pytest

from tests.support.agent import MANUAL
from tests.support.programs import require_program


@pytest.fixture
def use_auto(configure, model):
    """Write a config in which the scripted model works in `auto`."""
    require_program("bwrap")

    def write(**sections):
        configure(
            **{"model": model.settings, "approvals": MANUAL, "agent": {"default_mode": "auto"}} | sections
        )

    write()
    return write
