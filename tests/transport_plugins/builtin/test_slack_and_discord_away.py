"""Slack and Discord through their real SDKs: notices, replies and proxies."""

from urllib.parse import urlsplit

import pytest

from tests.support.discord import DiscordUser, ScriptedDiscord
from tests.support.proxy import Proxy
from tests.support.slack import ScriptedSlack, SlackUser
from tests.support.with_service import WithService
from transport_plugins.away_contract import ReplyContract
from transport_plugins.contract import WithSayso


class Slack(WithService):
    name, Service, User = "slack", ScriptedSlack, SlackUser


class Discord(WithService):
    name, Service, User = "discord", ScriptedDiscord, DiscordUser


class TestSlackReplies(Slack, ReplyContract):
    pass


class TestDiscordReplies(Discord, ReplyContract):
    pass


class BehindProxy(WithSayso):
    @pytest.fixture
    def proxy(self, service):
        with Proxy(urlsplit(service.url).port) as proxy:
            yield proxy

    @pytest.mark.parametrize(
        ("scheme", "host"), [("http", "chat.invalid"), ("socks5h", "chat.invalid"), ("http", "127.0.0.1")]
    )
    def test_requests_and_the_socket_take_the_proxy_except_to_loopback(
        self, service, person, proxy, monkeypatch, request, scheme, host
    ):
        for name in ("HTTP_PROXY", "HTTPS_PROXY") if scheme == "http" else ("ALL_PROXY",):
            monkeypatch.setenv(name, f"{scheme}://{proxy.address}")
        service.settings["url"] = service.settings["url"].replace("127.0.0.1", host)
        service.socket_url = service.socket_url.replace("127.0.0.1", host)
        asked = request.getfixturevalue("sayso").approval()
        person.picks(asked.prompt, "once")
        assert asked.outcome.approved
        assert set(proxy.asked_for) == {host} - {"127.0.0.1"}


class TestSlackBehindProxy(Slack, BehindProxy):
    pass


class TestDiscordBehindProxy(Discord, BehindProxy):
    pass
