"""Sessions that outlive their editor, through the real processes and with both drivers."""

import json
import signal
from contextlib import closing

import psutil
import pytest

from acp_server.detached.address import Address
from core import __version__
from core.store.sessions import Sessions
from core.store.state import State
from tests.support.editor import title_of
from tests.support.jobs import all_sessions, hosts, no_session_left, status_when
from tests.support.model import calls, runs, says
from tests.support.observe import eventually, outcomes
from tests.support.programs import sayso
from tests.support.puppet import Puppet

pytestmark = pytest.mark.usefixtures(no_session_left.__name__)
KEEP = {"agent": {"keep_running": True}}
FILES = {"fs": {"readTextFile": True, "writeTextFile": True}, "terminal": True}
SLOW_CONNECTIONS = """
import anyio.abc

async def slowly(connection, connect=anyio.abc.SocketStream.from_socket):
    await anyio.sleep(0.3)
    return await connect(connection)

anyio.abc.SocketStream.from_socket = slowly
"""


def load(editor, session_id):
    editor.session = session_id
    return editor.call("session/load", {"sessionId": session_id, "cwd": str(editor.cwd), "mcpServers": []})


def expiry(asked):
    return asked["params"]["_meta"]["sayso"]["expiresAt"]


@pytest.fixture
def keep_running(configure, model):
    configure(model=model.settings | {"context_window": 10**7}, approvals={"mode": "manual"}, **KEEP)


def test_a_prompt_outlives_its_editor_with_its_deadline(desk, model, project, home):
    desk.configure(timeout=600, **KEEP)
    model.script(says("Before.")[:1] + runs("touch made"), says("After."))
    first = desk.open()
    first.prompt("Make it")
    original = first.asked()
    first.process.kill()
    status_when(first.session, "waiting")

    second, third = desk.open(), desk.open()
    assert first.session in str(second.call("session/list", {"cwd": str(project)}))
    assert load(second, first.session)["modes"]["currentModeId"] == "default"
    load(third, first.session)
    asked, also_asked = second.asked(), third.asked()
    assert expiry(asked) == expiry(also_asked) == expiry(original)
    assert "10 minutes" in title_of(original)
    assert "9 minutes" in title_of(asked)
    second.pick(asked, "allow_once")

    third.wait_for(lambda frame: frame.get("params") == {"requestId": also_asked["id"]})
    for editor in (second, third):
        editor.wait_for_text("After.")
        assert [editor.said().count(words) for words in ("Before.", "After.")] == [1, 1]
    assert (project / "made").exists()
    assert outcomes(home) == [("approved", True)]
    assert "Done." in third.turn("More")


def test_closing_a_thread_leaves_a_turn_running_and_closes_an_idle_session(desk, model):
    desk.configure(**KEEP)
    model.script(runs("touch made"))
    editor = desk.open()
    editor.prompt("Make it")
    editor.asked()
    editor.call("session/close", {"sessionId": editor.session})
    load(editor, editor.session)
    editor.pick(editor.asked(), "allow_once")
    status_when(editor.session, "idle")

    editor.call("session/close", {"sessionId": editor.session})
    eventually(lambda: not hosts())
    assert not status_when(editor.session, "finished").open
    since = len(editor.frames)
    load(editor, editor.session)
    assert editor.said(since).count("Done.") == 1


def test_with_no_client_a_prompt_goes_at_once_to_a_delayed_transport(configure, model, home, start_editor):
    home.plugins_dir.mkdir()
    plugin = "class Yes:\n    async def ask(self, p): return p.answer('once')\ndef create(_): return Yes()"
    (home.plugins_dir / "yes.py").write_text(plugin)
    configure(model=model.settings, approvals={"mode": "manual"}, transports={"yes": {"after": 200}}, **KEEP)
    editor = start_editor()
    editor.prompt("/run touch made")
    editor.asked()
    editor.close()
    eventually(lambda: outcomes(home) == [("approved", True)])


def test_buffers_are_used_until_the_editor_stops_reading(keep_running, model, project, start_editor):
    (project / "notes").write_text("on the disk")
    editor = start_editor(
        capabilities=FILES, handlers={"fs/read_text_file": lambda _: {"content": "unsaved"}}
    )
    read = calls(("read_file", {"path": "notes"}))
    model.script(read, runs("ls"), says("Seen."), says(*["x" * 10_000] * 200)[:-2] + read)
    editor.turn("Read it")
    assert "unsaved" in model.tool_results()[0]
    assert not editor.sent("terminal/create")

    load(other := start_editor(), editor.session)
    editor.process.send_signal(signal.SIGSTOP)
    try:
        assert other.turn("Again").endswith("Done.")
    finally:
        editor.process.send_signal(signal.SIGCONT)
    assert "on the disk" in model.tool_results()[-1]


def test_a_killed_session_is_interrupted_and_its_socket_reaches_nobody(keep_running, home, start_editor):
    editor = start_editor()
    turn = editor.prompt("/run touch made")
    asked = editor.asked()
    eventually(lambda: [each for each in all_sessions() if each.state == "waiting"])
    with State(home) as state:  # the turn's start is saved in a batch
        eventually(lambda: list(Sessions(state).entries(editor.session, "events", object)))
    (host,) = hosts()
    host.kill()
    assert "Open it again" in editor.reply_to(turn)["error"]["message"]
    editor.wait_for(lambda frame: frame.get("params") == {"requestId": asked["id"]})
    status_when(editor.session, "interrupted")
    assert "1 interrupted" in sayso("status").stdout
    assert "--resume" in sayso("attach", editor.session).stderr
    load(editor, editor.session)
    assert "Interrupted" in editor.said()

    editor.prompt("/run touch made")
    editor.asked()
    hosts()[0].terminate()  # as at a shutdown
    eventually(lambda: not hosts())
    assert "signal" in status_when(editor.session, "interrupted").last_words


def test_a_load_that_meets_a_dying_process_starts_a_new_one(keep_running, start_editor):
    def sockets():
        return {each.fd for each in psutil.Process(editor.process.pid).net_connections("unix")}

    editor = start_editor()
    editor.turn("Hello")
    (host,) = hosts()
    host.suspend()  # its socket still takes connections
    params = {"sessionId": editor.session, "cwd": str(editor.cwd), "mcpServers": []}
    before = sockets()
    loading = editor.request("session/load", params)
    eventually(lambda: sockets() - before)
    host.kill()
    editor.result_of(loading)
    assert "Done." in editor.turn("More")


def test_a_process_that_is_slow_to_start_waits_for_its_first_client(keep_running, start_editor, inject):
    assert start_editor(env=inject(SLOW_CONNECTIONS)).turn("Hello") == "Done."
    assert len(hosts()) == 1


def test_another_version_and_an_agent_are_refused(keep_running, home, start_editor):
    editor = start_editor()
    with State(home) as state, (address := Address(state, editor.session)).connect() as client:
        client.settimeout(30)
        assert address.file.stat().st_mode & 0o077 == address.file.parent.stat().st_mode & 0o077 == 0
        for frame in (
            {"method": "_sayso/hello", "params": {"version": "9.9"}},
            {"id": 1, "method": "initialize", "params": {"protocolVersion": 1}},
        ):
            client.sendall(json.dumps({"jsonrpc": "2.0", **frame}).encode() + b"\n")
        message = json.loads(client.recv(10_000))["error"]["message"]
    assert f"Sayso {__version__}, but this client is Sayso 9.9" in message

    mark = {"SAYSO_CHILD_0": f"1:{home.state_dir.resolve()}"}
    agents = start_editor(env=mark)
    params = {"sessionId": editor.session, "cwd": str(editor.cwd), "mcpServers": []}
    assert "An agent started this process" in agents.error_of("session/load", params)["message"]
    assert len(hosts()) == 1


def test_a_wrapped_agent_goes_on_with_the_disk_and_its_end_closes_the_session(
    configure, project, start_editor
):
    configure(**KEEP)
    (project / "notes").write_text("one\ntwo\nthree\n")
    unsaved = {"fs/read_text_file": lambda _: {"content": "unsaved"}}
    with closing(Puppet()) as agent:
        editor = start_editor("--", *agent.argv, capabilities=FILES, handlers=unsaved, handshake=False)
        request = editor.request("initialize", editor._hello)
        agent.connect()
        agent.answer(
            agent.hear("initialize"),
            welcome := {"protocolVersion": 1, "agentCapabilities": {"loadSession": True}},
        )
        editor.result_of(request)

        request = editor.request("session/load", {"sessionId": "s", "cwd": str(project), "mcpServers": []})
        agent.connect()  # the session has an agent of its own
        hello = agent.hear("initialize")
        assert hello["params"]["clientCapabilities"]["terminal"] is False
        agent.answer(hello, welcome)
        loading = agent.hear("session/load")
        agent.say("From before Sayso.")
        agent.answer(loading, {})
        editor.result_of(request)
        assert editor.said() == "From before Sayso."

        def read(**where):
            request = agent.request("fs/read_text_file", path=str(project / "notes"), **where)
            return agent.reply_to(request)["result"]["content"]

        editor.prompt("Read", "s")
        agent.hear("session/prompt")
        assert read() == "unsaved"
        editor.close()
        assert read(line=2, limit=1) == "two\n"

        configure(**KEEP | {"approvals": {"mode": "off"}})
        (project / "notes").write_bytes(b"\x0ccaf\xe9 one\r\ntwo\r\n")
        assert read(line=2) == "two\n"
        changed = read().replace("two", "three")
        agent.reply_to(agent.request("fs/write_text_file", path=str(project / "notes"), content=changed))
        assert (project / "notes").read_bytes() == b"\x0ccaf\xe9 one\r\nthree\r\n"
    eventually(lambda: not hosts())
    assert "exited" in status_when("s", "failed").last_words
