"""The fixtures that the contract kit needs, for a transport with a scripted service."""

import pytest


class WithService:
    """A subclass names its `Service` and its `User`."""

    @pytest.fixture
    def service(self):
        with self.Service() as service:
            yield service

    @pytest.fixture
    def settings(self, service):
        return service.settings

    @pytest.fixture
    def person(self, service):
        return self.User(service)
