import pytest

from transport_plugins import TransportError
from transport_plugins.builtin import ntfy, telegram, webhook

BOT = {"token": "1:hunter2", "allowed_users": [1]}


@pytest.mark.parametrize(
    ("module", "settings", "said"),
    [
        (ntfy, {}, "Set `transports.ntfy.topic`"),
        (ntfy, {"topik": "hunter2"}, "Did you mean `topic`?"),
        (ntfy, {"topic": "hunter2/x"}, "up to 64 letters"),
        (ntfy, {"topic": ["hunter2"]}, "`transports.ntfy.topic` is wrong"),
        (ntfy, {"topic": "t", "url": "ntfy.example"}, "starts with https://"),
        (ntfy, {"topic": "t", "url": "https://ntfy.example:hunter2"}, "starts with https://"),
        (ntfy, {"topic": "t", "url": "https://me:hunter2@ntfy.example"}, "cannot hold a login"),
        (ntfy, {"topic": "t", "token": "hunter2\nX: y"}, "characters that no token has"),
        (telegram, BOT | {"allowed_users": []}, "Set `transports.telegram.allowed_users`"),
        (telegram, BOT | {"allowed_users": ["@me"]}, "numeric user ids"),
        (telegram, BOT | {"token": "hunter2"}, "@BotFather"),
        (webhook, {"url": "http://127.0.0.1", "secret": "hunter2"}, "openssl rand"),
        (webhook, {"url": "http://127.0.0.1", "secret": "hunter2", "poll_seconds": 0}, "poll_seconds"),
    ],
)
def test_a_wrong_setting_is_named_without_its_value(module, settings, said):
    with pytest.raises(TransportError) as raised:
        module.create(settings)
    assert said in str(raised.value)
    assert "hunter2" not in str(raised.value)


@pytest.mark.parametrize("users", [[1, "2"], "1, 2"])
def test_users_may_be_numbers_or_come_from_one_variable(users):
    assert telegram.create(BOT | {"allowed_users": users, "after": 5}).allowed_users == {"1", "2"}
