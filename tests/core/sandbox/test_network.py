"""Hosts and ports, through the real process and against scripts that the policy cannot read."""

import re
import subprocess
from urllib.parse import urlsplit
from urllib.request import urlopen

import pytest

from tests.support.agent import MANUAL, load
from tests.support.editor import PROMPT_METHODS, title_of
from tests.support.hosts import ADDRESS, Site, with_names
from tests.support.model import calls, runs
from tests.support.observe import eventually, records
from tests.support.packages import add_npm_package, add_wheel
from tests.support.programs import SAYSO, require_program
from tests.support.proxy import Proxy

pytestmark = [pytest.mark.platforms("linux", reason="bubblewrap"), pytest.mark.usefixtures("isolated")]

NO_PORT_FOR_THE_PROXY = """
from core.sandbox.loopback import Loopback

async def listen(self, port=0, address="127.0.0.1", listen=Loopback.listen):
    if not port:
        raise OSError("no port is free")
    return await listen(self, port, address)

Loopback.listen = listen
"""
# Nothing else shows that Sayso has seen a command end while its prompt is still open.
MARK_THE_END = """
from pathlib import Path
from core.session.connections import Connections
async def finish(self, finish=Connections.finish):
    Path({mark!r}).touch()
    await finish(self)
Connections.finish = finish
"""


@pytest.fixture
def start(use_auto, start_editor, tmp_path):
    """Start an editor in `auto`, with those hosts and ports listed."""
    require_program("curl")

    def start(*flags, hosts=(ADDRESS, "packages.test"), ports=(), env=None, **approvals):
        use_auto(sandbox={"hosts": list(hosts), "ports": list(ports)}, approvals=MANUAL | approvals)
        return with_names(tmp_path, lambda: start_editor(*flags, env=env))

    return start


@pytest.fixture
def script(project):
    """Write a script, and return the command that runs it."""

    def write(text):
        name = f"script{len(list(project.glob('*.sh')))}.sh"
        (project / name).write_text(text)
        return f"sh {name}"

    return write


def connections(home):
    rows = (row for row in records(home) if row.action == "connect")
    return [(row.title.removeprefix("Connect to "), row.decided_by, row.ran) for row in rows]


def asked_about(editor):
    return [title_of(asked) for asked in editor.sent(*PROMPT_METHODS)]


def test_a_listed_host_is_reached_unasked_and_only_through_the_proxy(start, script, model, site, home):
    url = site.url("packages.test")
    model.script(
        runs(
            script(f"curl -s {url}a {url}b; curl -sp {url}c; curl -s -d text -H 'Host: docs.test' {url}d"),
            script(f"curl -s --noproxy '*' {url} {site.url('unknown.test')}"),
        )
    )
    (editor := start()).turn("go")
    proxied, direct = model.tool_results()
    assert proxied.splitlines() == [f"served packages.test:{site.port}/{path}" for path in "abcd"]
    assert [body for _, _, body in site.requests] == [b"", b"", b"", b"text"]
    assert "tried to reach the network directly" in direct
    assert not asked_about(editor)
    assert connections(home) == [("packages.test", "rule:sandbox.hosts: packages.test", True)]


def test_retries_share_a_prompt_and_a_yes_covers_one_host_for_one_command(start, script, model, site):
    docs = site.url("docs.test")
    retries = script(f"curl -s {docs} & curl -sp {docs}; wait; curl -s {docs}")
    redirected = f"curl -sSfL {site.url('docs.test', '/redirect?' + site.url('telemetry.test'))}"
    model.script(runs(retries, redirected, retries, retries))
    editor = start()
    editor.turn("go", "allow_once", "allow_once", "deny", "allow_session")
    docs_title = "Connect to docs.test"
    titles = [docs_title, redirected, "Connect to telemetry.test", docs_title]
    assert all(title in asked for title, asked in zip(titles, asked_about(editor), strict=True))
    assert "connection to telemetry.test was refused" in model.tool_results()[1]
    assert [result.count("served") for result in model.tool_results()] == [3, 0, 3, 3]
    assert set(site.hosts_asked) == {"docs.test"}


def test_a_host_that_the_command_did_without_costs_the_turn_nothing(start, script, model, site, home):
    optional = [script(f"curl -sf {site.url(name)}; true") for name in ("telemetry.test", "docs.test")]
    model.script(runs(*optional, optional[0], f"curl {site.url('docs.test')}"))
    editor = start(timeout=0.2, denial_breaker_threshold=1)
    assert "/retry" not in editor.turn("go")
    # A prompt this short may expire before it is sent, so they are counted in the ledger.
    assert sum(bool(row.prompt) for row in records(home)) == 2
    assert "got no yes earlier" in model.tool_results()[2]
    assert model.tool_results()[3].startswith("BLOCKED")
    assert [row[1:] for row in connections(home)][2] == ("rule:refused-earlier", False)
    assert "Nothing has expired" in editor.turn("/retry")
    assert not site.requests


def test_a_command_that_fails_for_an_expired_host_can_be_retried(start, use_auto, script, model, site):
    model.script(runs(script(f"curl -sf {site.url('docs.test')}")))
    editor = start(timeout=0.2)
    assert "Send `/retry`" in editor.turn("go")
    use_auto(sandbox={"hosts": [ADDRESS]})
    editor.forget()
    editor.turn("/retry", "allow_once")
    assert site.hosts_asked == ["docs.test"]


def test_a_yes_that_comes_after_the_tool_gave_up_is_kept_for_the_rerun(
    start, script, model, site, project, tmp_path, inject
):
    fetch = f"curl -sf {site.url('docs.test')}"
    wait = "until [ -e give-up ]; do sleep 0.02; done"
    impatient = script(f"[ -e give-up ] && exec {fetch}; {fetch} & {wait}; kill $!; exit 1")
    model.script(runs(impatient, impatient))
    editor = start(env=inject(MARK_THE_END.format(mark=str(ended := tmp_path / "ended"))))
    turn, asked = editor.prompt("go"), editor.asked()
    (project / "give-up").touch()
    eventually(ended.exists)
    editor.pick(asked, "allow_once")
    editor.finish(turn)
    assert "Run it again" in model.tool_results()[0]
    assert "served" in model.tool_results()[1]


def test_one_command_cannot_ask_without_end(start, script, model, site, home):
    model.script(runs(script("; ".join(f"curl -sf {site.url(f'host{n}.test')}" for n in range(6)))))
    editor = start()
    editor.turn("go", "deny", "deny", "deny")
    assert [row[1] for row in connections(home)] == ["editor"] * 3 + ["rule:too-many-prompts"] * 3


def test_a_name_leads_to_no_private_address_that_is_not_listed(start, script, model, site, home):
    model.script(
        runs(script(f"curl -s {site.url('packages.test')} {site.url('docs.test')} {site.url(ADDRESS)}"))
    )
    start("--yolo", hosts=["packages.test"]).turn("go")
    assert f"packages.test leads to the private address {ADDRESS}" in model.tool_results()[0]
    assert not site.requests
    assert not any(ran for _, _, ran in connections(home))


def test_only_listed_ports_are_reached_and_never_saysos_own(start, script, model, home):
    with (
        Site("127.0.0.1") as listed,
        Site("127.0.0.1") as other,
        subprocess.Popen([SAYSO, "web", "--port", "0"], stdout=subprocess.PIPE, text=True) as web,
    ):
        try:
            page = web.stdout.readline().strip()
            own = urlsplit(page).port
            urls = [listed.url("localhost"), listed.url("[::1]"), other.url("localhost")]
            proxied = f"curl -s --noproxy '' {other.url('localhost')} '{page}'"
            model.script(runs(script(f"curl -s --noproxy '*' {' '.join(urls)} '{page}'; {proxied}")))
            start(hosts=["127.0.0.1"], ports=[listed.port, own]).turn("go")
        finally:
            web.terminate()
    assert (len(listed.requests), other.requests) == (2, [])
    assert f"Port {own} is Sayso's own" in model.tool_results()[0]
    assert [name for name, _, ran in connections(home) if ran] == [f"port {listed.port} of this machine"]


@pytest.mark.parametrize("scheme", ["http", "socks5"])
def test_the_users_own_proxy_is_followed_and_resolves_names(start, script, model, scheme):
    with Site("127.0.0.1") as behind, Proxy(behind.port) as upstream:
        url = "http://only-upstream.example/"
        model.script(runs(script(f"curl -s {url}a; curl -sp {url}b; curl -s http://other.example; env")))
        login = "user:hunter2hunter2@" if scheme == "http" else ""
        env = {"ALL_PROXY": f"{scheme}://{login}{upstream.address}"}
        start(hosts=["only-upstream.example"], env=env).turn("go", "deny")
    assert upstream.asked_for == ["only-upstream.example"] * 2
    assert model.tool_results()[0].count("served only-upstream.example") == 2
    assert "hunter2" not in model.tool_results()[0]


def test_allow_holds_for_the_session_and_is_saved_with_it(start, script, model, site):
    with Site("127.0.0.1") as service:
        fetch = script(f"curl -s {site.url('docs.test')} {service.url('localhost')}")
        editor = start()
        assert "is not a host" in editor.turn("/allow docs.test https://docs.test")
        assert "port 1 of this machine" in editor.turn(f"/allow DOCS.test {service.port}, 1")
        editor.turn(f"/run {fetch}")
        editor.close()
        load(later := start(), editor.session)
        later.turn(f"/run {fetch}")
        assert (len(site.requests), len(service.requests)) == (2, 2)
        other = start()
        other.turn(f"/run {fetch}", "deny")
        assert (len(site.requests), len(service.requests)) == (2, 2)


def test_jobs_gives_an_address_for_a_confined_server(start, model, project):
    (project / "page").write_text("from the sandbox")
    serve = {"command": "python3 -m http.server --bind ::1 8123", "background": True}
    model.script(calls(("terminal", serve)))
    (editor := start()).turn("go")
    address = eventually(lambda: re.search(r"Port 8123 in the sandbox: (\S+)", editor.turn("/jobs")))[1]
    assert urlsplit(address).port != 8123
    with urlopen(f"{address}/page") as page:
        assert page.read() == b"from the sandbox"
    assert editor.turn("/jobs").count("http://127.0.0.1:") == 1


def test_stopping_a_turn_withdraws_the_prompt_for_a_host(start, script, model, site, home):
    model.script(runs(script(f"curl -s {site.url('docs.test')}")))
    editor = start()
    turn, asked = editor.prompt("go"), editor.asked()
    editor.cancel()
    editor.finish(turn)
    editor.pick(asked, "allow_once")
    assert "Nothing has expired" in editor.turn("/retry")
    assert ([row.outcome for row in records(home)], site.requests) == (["approved", "cancelled"], [])


def test_the_model_can_ask_for_hosts_and_ports_first_and_gets_them_for_that_command(
    start, script, model, site
):
    with Site("127.0.0.1") as service:
        fetch = script(f"curl -s {site.url('docs.test')} {service.url('localhost')}")
        asking = {"command": fetch, "hosts": ["Docs.test"], "ports": [service.port]}
        local = script(f"curl -s {service.url('localhost')}")
        wide = asking | {"hosts": ["*.test"]}
        model.script(calls(("terminal", asking)), runs(local), calls(("terminal", wide)))
        (editor := start()).turn("go", "allow_once")
    [asked] = editor.sent(*PROMPT_METHODS)
    assert f"may reach docs.test, port {service.port} of this machine" in str(asked)
    assert (len(site.requests), len(service.requests)) == (1, 1)
    assert "is not a host" in model.tool_results()[2]
    assert "Warning" not in editor.said()
    assert "Allowed hosts: 127.0.0.2, packages.test" in str(model.requests[0])


def test_a_request_to_a_service_of_this_machine_is_asked_about_and_then_works(start, model):
    with Site("127.0.0.1") as service:
        model.script(runs(f"curl -s {service.url('localhost')}"))
        (editor := start()).turn("go", "allow_once")
    [asked] = editor.sent(*PROMPT_METHODS)
    assert f"may reach port {service.port} of this machine" in str(asked)
    assert len(service.requests) == 1


def test_a_probe_that_ignores_the_proxy_is_explained_even_if_its_command_succeeds(start, model, site):
    nc = 'nc() { curl -s --noproxy "*" "$1:$2"; }'
    model.script(runs(f"{nc}; nc unknown.test {site.port} || echo down"))
    start().turn("go")
    assert "tried to reach the network directly" in model.tool_results()[0]


def test_real_installs_need_no_prompt_once_their_hosts_are_listed(start, model, site, project):
    for program in ("uv", "npm"):
        require_program(program)
    add_wheel(site, "part", files_host="docs.test")
    add_npm_package(site, "part")
    index = site.url("packages.test")
    model.script(
        runs(
            f"npm install --no-audit --registry {index} part", f"uv pip install -t site -i {index}simple part"
        )
    )
    (editor := start()).turn("go", "allow_once")
    assert ["Connect to docs.test" in title for title in asked_about(editor)] == [True]
    assert (project / "node_modules/part/index.js").exists()
    assert (project / "site/part.py").exists()


def test_a_proxy_that_cannot_listen_leaves_the_network_shut_and_says_why(start, script, model, site, inject):
    model.script(runs(script(f"touch ran; curl -s {site.url('packages.test')}")))
    (editor := start(env=inject(NO_PORT_FOR_THE_PROXY))).turn("go")
    assert "proxy failed (no port is free), so the sandbox's network is shut" in model.tool_results()[0]
    assert ((editor.cwd / "ran").exists(), site.requests) == (True, [])


def test_a_port_that_is_out_of_reach_or_taken_is_explained(start, script, model):
    with Site("127.0.0.1") as listed, Site("127.0.0.1") as other:
        serve = f"python3 -m http.server --bind 127.0.0.1 {listed.port}"
        model.script(runs(script(f"curl -sS {other.url('localhost')}"), serve))
        editor = start(ports=[listed.port])
        editor.turn("go")
    unlisted, taken = model.tool_results()
    assert "`/allow PORT`" in unlisted
    assert f"cannot listen on an allowed port ({listed.port})" in taken
    assert "Give the port" in editor.turn("/allow localhost:5432")


def test_jobs_gives_an_address_for_a_server_on_another_address_of_loopback(start, model, project):
    (project / "page").write_text("from the sandbox")
    serve = {"command": "python3 -m http.server --bind 127.0.1.1 8123", "background": True}
    model.script(calls(("terminal", serve)))
    (editor := start()).turn("go")
    address = eventually(lambda: re.search(r"Port 8123 in the sandbox: (\S+)", editor.turn("/jobs")))[1]
    with urlopen(f"{address}/page") as page:
        assert page.read() == b"from the sandbox"
