import pytest

from tests.support.telegram import ScriptedTelegram, TelegramUser
from transport_plugins.contract import TransportContract


@pytest.fixture
def telegram():
    with ScriptedTelegram() as service:
        yield service


@pytest.fixture
def settings(telegram):
    return telegram.settings


@pytest.fixture
def person(telegram):
    return TelegramUser(telegram)


class TestTelegram(TransportContract):
    name = "telegram"
