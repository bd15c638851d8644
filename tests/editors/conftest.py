import sys
from contextlib import ExitStack

import pytest

from tests.support.model import ScriptedModel
from tests.support.peers.network import loopback_only


@pytest.fixture
def model():
    """A scripted model, in a network that holds nothing else. What the test starts is in there too."""
    if sys.platform != "linux":
        pytest.skip("the editors are driven on Linux only")
    with ExitStack() as stack:
        try:
            stack.enter_context(loopback_only())
        except PermissionError as error:
            pytest.skip(str(error))
        yield stack.enter_context(ScriptedModel())
