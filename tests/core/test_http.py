"""Proxies, through real ones on loopback. The server's name resolves only inside the proxy."""

import pytest

from core.config.settings import ModelSettings
from core.errors import SaysoError
from core.http import proxy_for
from core.models.catalog import Models
from core.models.messages import Request, UserMessage
from tests.support.proxy import Proxy
from transport_plugins.http import Service


async def ask(url):
    async with Models() as models:
        reply = await models.get(ModelSettings(name="m", base_url=url)).complete(
            Request("", [UserMessage("Hi")])
        )
    return reply.message.text


@pytest.mark.parametrize(("variable", "scheme"), [("ALL_PROXY", "socks5"), ("HTTP_PROXY", "http")])
async def test_clients_use_the_proxy_except_for_loopback(model, monkeypatch, variable, scheme):
    with Proxy(model.server_port) as proxy:
        monkeypatch.setenv(variable, f"{scheme}://{proxy.address}")
        assert await ask(model.url) == "Done."
        assert not proxy.asked_for
        assert await ask("http://models.test/v1") == "Done."
        assert (await Service("http://ntfy.test").request("GET", "/v1/models")).is_success
    assert proxy.asked_for == ["models.test", "ntfy.test"]


async def test_a_proxys_refusal_is_not_blamed_on_the_key(model, monkeypatch):
    with Proxy(model.server_port, refuses=True) as proxy:
        monkeypatch.setenv("HTTP_PROXY", proxy.address)
        with pytest.raises(SaysoError, match=r"403.*Check the proxy"):
            await ask("http://models.test/v1")


@pytest.mark.parametrize("listed", ["corp.test", ".corp.test", "*.corp.test", "*", "other.test, a.corp.test"])
def test_no_proxy_is_honoured(monkeypatch, listed):
    monkeypatch.setenv("ALL_PROXY", "socks5://127.0.0.1:9")
    assert proxy_for("https://a.corp.test/v1")
    monkeypatch.setenv("NO_PROXY", listed)
    assert proxy_for("https://a.corp.test/v1") is None
