"""`fetch`, through the real process, in a network that has only loopback."""

import gzip
import socket
import ssl
import threading
from contextlib import contextmanager, suppress

import httpx2
import pytest
import trustme

from core.agent import web
from core.errors import SaysoError
from tests.core.agent.test_images import encoded, images_in
from tests.support.agent import MANUAL, set_mode
from tests.support.editor import PROMPT_METHODS, title_of
from tests.support.hosts import ADDRESS, Site, with_names
from tests.support.model import calls, delegates, runs
from tests.support.programs import require_program

pytestmark = [
    pytest.mark.platforms("linux", reason="network namespaces"),
    pytest.mark.usefixtures("isolated"),
]


def fetches(*urls):
    return calls(*(("fetch", {"url": url}) for url in urls))


def asked_about(editor):
    return [title_of(asked).split()[1] for asked in editor.sent(*PROMPT_METHODS)]


@pytest.fixture
def start(use_model, start_editor, tmp_path):
    def start(*flags, hosts=(ADDRESS, "docs.test"), ports=(), env=None):
        use_model(sandbox={"hosts": list(hosts), "ports": list(ports)}, approvals=MANUAL)
        return with_names(tmp_path, lambda: start_editor(*flags, env=env))

    return start


@contextmanager
def answering(*responses):
    """A server that sends these bytes, one item for each connection."""

    def serve():
        for response in responses:
            with listener.accept()[0] as client, suppress(OSError):
                client.recv(9999)
                client.sendall(response)

    with socket.create_server((ADDRESS, 0)) as listener:
        threading.Thread(target=serve, daemon=True).start()
        yield f"http://docs.test:{listener.getsockname()[1]}/"


def test_a_listed_hosts_page_comes_as_text_with_no_prompt_and_no_login(start, model, site, home):
    (home.config_dir.parent / ".netrc").write_text("default login me password hunter2")
    page = (
        '<meta charset="latin-1"><script>run()</script><h1>Café</h1><a href="/a_b">a_b</a><pre>x  = 1</pre>'
    )
    site.files = {"/": page.encode("latin-1"), "/long": b"a" * 50_000 + b"the end"}
    url = site.url("docs.test")
    model.script(
        fetches(url, f"{url}long", f"{url}gone", url.replace("//", "//me:pw@"), "file:///a.txt"),
        calls(("fetch", {"url": f"{url}long", "offset": 50_000})),
    )
    start().turn("go")
    text, first, gone, login, file, rest = model.tool_results()
    assert text.endswith("# Café\n\n[a_b](/a_b)\n\n```\nx  = 1\n```")
    assert "run()" not in text
    assert ("set offset to 50000" in first, rest.endswith("]\nthe end")) == (True, True)
    assert ("404" in gone, "no credentials" in login, "http://" in file) == (True, True, True)
    sent = {name for _, headers, _ in site.requests for name in headers}
    assert sent == {"Host", "User-Agent", "Accept", "Accept-Encoding", "Connection"}


def test_each_host_of_a_redirect_passes_the_gate_and_a_grant_covers_fetches_alone(
    start, model, site, project
):
    other, third = site.url("host1.test"), site.url("host2.test")
    model.script(fetches(site.url("docs.test", f"/redirect?{other}"), f"{other}redirect?{third}", third))
    editor = start()
    editor.turn("go", "allow_always", "deny")
    assert asked_about(editor) == [other, third]
    assert site.hosts_asked == ["docs.test", "host1.test", "host1.test"]
    assert "got no yes earlier" in model.tool_results()[2]
    require_program("bwrap")
    require_program("curl")
    set_mode(editor, "auto")
    (project / "get.sh").write_text(f"curl {other}")
    model.script(delegates("get"))
    model.script_task("get", runs("sh get.sh"))
    editor.turn("go", "deny")
    assert "The sub-agent `get` asks. It connects to host1.test" in str(editor.sent(*PROMPT_METHODS)[-1])


def test_in_auto_the_sessions_own_server_is_read_unasked_and_not_the_users_on_that_port(
    start, model, project
):
    require_program("bwrap")
    require_program("curl")
    (project / "index.html").write_text("<h1>Confined</h1>")
    editor = start()
    set_mode(editor, "auto")
    with Site("127.0.0.1") as users:
        serve = {"command": f"python3 -m http.server -b 127.0.0.1 {users.port}", "background": True}
        wait = {"command": f"until curl -s localhost:{users.port}; do sleep 0.1; done"}
        model.script(calls(("terminal", serve), ("terminal", wait)), fetches(users.url("localhost")))
        editor.turn("go")
    assert model.tool_results()[-1].endswith("# Confined")
    assert not users.requests


def test_private_addresses_and_this_machines_ports_follow_the_proxys_rules(start, model, site):
    with Site("127.0.0.1") as listed, Site("127.0.0.1") as unlisted:
        urls = [site.url("docs.test"), listed.url("localhost"), unlisted.url("localhost"), site.url(ADDRESS)]
        model.script(fetches(*urls))
        editor = start("--yolo", hosts=(), ports=[listed.port])
        editor.turn("go", "deny", "allow_once")
    assert asked_about(editor) == urls[2:]
    assert "leads to the private address" in model.tool_results()[0]
    assert (site.hosts_asked, len(listed.requests), unlisted.requests) == ([ADDRESS], 1, [])


def test_https_needs_a_certificate_for_the_host(start, model, site, tmp_path):
    authority, context = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.cert_pem.write_to_path(trusted := tmp_path / "ca.pem")
    authority.issue_cert("docs.test").configure_cert(context)
    site.get_request = lambda: (context.wrap_socket(site.socket.accept()[0], server_side=True), ("", 0))
    model.script(fetches(*(f"https://{host}:{site.port}/" for host in ("docs.test", ADDRESS))))
    start(env={"SSL_CERT_FILE": str(trusted)}).turn("go")
    page, error = model.tool_results()
    assert ("served docs.test" in page, "certificate" in error) == (True, True)
    assert site.hosts_asked == ["docs.test"]


def test_the_users_proxy_is_followed(start, model):
    with Site("127.0.0.1") as proxy:
        model.script(fetches("http://docs.test/a"))
        start(env={"HTTP_PROXY": proxy.url("127.0.0.1", "")}).turn("go")
    assert [path for path, _, _ in proxy.requests] == ["http://docs.test/a"]


def test_a_picture_is_known_by_its_bytes_whatever_the_server_calls_it(start, model):
    kinds = (b"image/png", b"image/jpg", b"application/octet-stream")
    with answering(
        *(b"HTTP/1.1 200 OK\r\nContent-Type: %s\r\n\r\n%s" % (k, encoded()) for k in kinds)
    ) as url:
        model.script(fetches(url, url, url))
        start().turn("go")
    assert len(images_in(model.requests[-1])) == 3


def test_a_page_past_a_limit_or_a_broken_answer_gets_a_message(start, model):
    head = b"HTTP/1.1 200 OK\r\n"
    with answering(
        head + b"Content-Encoding: gzip\r\n\r\n" + gzip.compress(b"a" * 20_000_000, 1),
        head + b"\r\n" + b"a" * 6_000_000,
        head + b"Content-Length: 99\r\n\r\nshort",
        head + b"Content-Type: application/zip\r\n\r\nPK\0",
        b"",
        *[b"HTTP/1.1 302 Found\r\nLocation: /\r\n\r\n"] * 11,
    ) as url:
        model.script(fetches(*[url] * 6))
        start().turn("go")
    expected = [
        "first 4 MiB",
        "first 4 MiB",
        "no whole answer",
        "not text",
        "no whole answer",
        "more than 10",
    ]
    assert all(words in result for words, result in zip(expected, model.tool_results(), strict=True))


@pytest.mark.parametrize(
    ("kind", "content"),
    [
        ("text/html", b"<div>" * 3000 + b"Words"),
        ("text/html", b"<![odd[ ]]>Words"),
        ("text/html", "<ol start='²'><li>Words".encode()),
        ("text/plain; charset=utf-16", "Words".encode("utf-16-le")),
        ("text/plain; charset=hex", b"Words"),
    ],
    ids=range(5),
)
def test_a_page_that_is_badly_made_still_gives_its_text(kind, content):
    assert "Words" in web.readable_text(httpx2.Response(200, headers={"Content-Type": kind}, content=content))


@pytest.mark.parametrize("text", ["docs.test", "http://", "http://a:99999/", "http://a/\n.", "ftp://a/"])
def test_an_address_that_is_not_the_webs_is_refused(text):
    with pytest.raises(SaysoError, match="address"):
        web.parse_url(text)
