from contextlib import ExitStack, contextmanager

import pytest

pytest.register_assert_rewrite("tests.conformance.probe", "tests.conformance.shapes")

from tests.conformance.probe import SETUPS, Probe, Probes  # noqa: E402


def pytest_itemcollected(item):
    """With `--dist loadgroup` one worker takes all these tests, and so starts their processes only once."""
    item.add_marker(pytest.mark.xdist_group("conformance"))


@pytest.fixture(scope="package")
def probes(tmp_path_factory):
    with Probes(tmp_path_factory) as running:
        yield running


@pytest.fixture
def borrow(probes, project):
    """A shared process with a new session in `project`. Afterwards every frame that it sent is checked."""

    @contextmanager
    def lent(probe):
        probe.forget()
        probe.handlers = {}
        if probe.model:
            probe.model.replies.clear()
        probe.cwd = project
        probe.opened = probe.call("session/new", probe.place())
        probe.session = probe.opened["sessionId"]
        yield probe
        probe.call("session/delete", probe.about())
        probe.check_shapes()

    with ExitStack() as loans:
        yield lambda *kind: loans.enter_context(lent(probes.get(*kind)))


@pytest.fixture(params=SETUPS)
def sayso(request, borrow):
    return borrow(request.param)


@pytest.fixture(params=["model", "wrapped"])
def with_model(request, borrow):
    return borrow(request.param)


@pytest.fixture
def built_in(borrow):
    return borrow("model")


@pytest.fixture
def fresh(project):
    """A process of its own, which has not been sent `initialize`."""
    with Probe(cwd=project, handshake=False) as probe:
        yield probe
        probe.check_shapes()
