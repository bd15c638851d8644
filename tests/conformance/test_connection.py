"""The transport, JSON-RPC and the handshake."""

import json

from core import __version__
from tests.conformance.shapes import check_shape
from tests.support.programs import sayso as run_sayso


def hello(version=1, **more):
    return {"protocolVersion": version, "clientCapabilities": {}, **more}


def test_stdout_is_one_utf8_message_a_line_and_ends_with_stdin(monkeypatch):
    """ACP-TRANSPORT-001, ACP-TRANSPORT-002, ACP-SHUTDOWN-001, ACP-STDERR-001"""
    monkeypatch.setenv("PYTHONIOENCODING", "latin-1")
    ids = ["café", "two\nlines", "\N{SNOWMAN}\N{GRINNING FACE}"]
    requests = ({"jsonrpc": "2.0", "id": id_, "method": "initialize", "params": hello()} for id_ in ids)
    ended = run_sayso("acp", input="".join(json.dumps(r) + "\n" for r in requests), encoding="utf-8")
    *lines, rest = ended.stdout.split("\n")
    assert (ended.returncode, ended.stderr, rest) == (0, "", "")
    assert [json.loads(line)["id"] for line in lines] == ids
    for line in lines:
        check_shape(json.loads(line), "initialize")


def test_an_id_comes_back_as_it_was_sent(sayso):
    """ACP-JSONRPC-001, ACP-JSONRPC-002"""
    for request_id in (0, -1, 7, "7", "", "naïve id", 2**53 + 1):
        for params, outcome in (({}, "result"), ({"cursor": 1}, "error")):
            reply = sayso.reply_to(sayso.request_as(request_id, "session/list", params))
            assert type(reply["id"]) is type(request_id)
            assert reply.keys() == {"jsonrpc", "id", outcome}


def test_notifications_get_no_reply_and_break_nothing(sayso):
    """ACP-JSONRPC-003, ACP-JSONRPC-006, ACP-EXT-002"""
    before = sayso.replies()
    sayso.send(
        {"method": "session/cancel", "params": sayso.about()},
        {"method": "session/cancel", "params": {"sessionId": "nobody"}},
        {"method": "session/cancel", "params": {}},
        {"method": "session/new", "params": sayso.place()},
        {"method": "_example/hint"},
        {"method": "$/cancel_request", "params": {"requestId": "never-sent"}},
        {"method": "$/cancel_request", "params": {"requestId": [1]}},
        {"method": "$/cancel_request"},
        {"method": "mcp/message", "params": {"serverId": "a", "requestId": "b", "method": "ping"}},
        {"method": "mcp/message", "params": {"serverId": "a"}},
    )
    session = sayso.new_session()
    assert [reply["result"]["sessionId"] for reply in sayso.replies()[len(before) :]] == [session]


def test_an_unknown_method_is_refused_and_the_connection_goes_on(sayso):
    """ACP-EXT-001, ACP-JSONRPC-004, ACP-JSONRPC-005, ACP-ERROR-006"""
    sayso.send({"id": "bare", "method": "_example/nothing"})
    assert sayso.reply_to("bare")["error"]["code"] == -32601
    for method in ("_example/nothing", "session/fork", "session/archive", "logout", "auth/status"):
        assert sayso.error_of(method, sayso.about(**sayso.place()))["code"] == -32601
    assert sayso.new_session()


def test_a_line_that_is_no_message_is_refused_and_the_connection_goes_on(sayso):
    """ACP-INFO-PARSE-001, ACP-INFO-INVALIDREQ-001"""
    for line, code in ((b"hello\n", -32700), (b'{"some":"object"}\n', -32600)):
        sayso.write(line)
        assert sayso.reply_to(None)["error"]["code"] == code
    assert sayso.new_session()


def test_the_handshake(sayso):
    """ACP-INIT-001, ACP-INIT-002, ACP-INIT-004, ACP-AUTH-002, ACP-AUTH-005"""
    check_shape({"jsonrpc": "2.0", "id": 0, "result": sayso.initialized}, "initialize")
    assert sayso.initialized["protocolVersion"] == 1
    assert sayso.initialized["agentInfo"].items() >= {"name": "sayso", "version": __version__}.items()
    assert sayso.initialized["authMethods"] == []
    assert sayso.new_session()


def test_only_what_is_checked_here_is_advertised(built_in):
    """A new capability brings requirements: add their tests, and its row in docs/reference/protocol.md."""
    assert built_in.initialized["agentCapabilities"] == {
        "loadSession": True,
        "promptCapabilities": {"image": True, "embeddedContext": True},
        "mcpCapabilities": {"http": True},
        "sessionCapabilities": {
            name: {}
            for name in ("list", "resume", "close", "delete", "additionalDirectories", "systemPrompt")
        },
    }


def test_a_version_from_the_future_gets_the_latest_that_sayso_has(fresh):
    """ACP-INIT-003"""
    from_v2 = {"info": {"name": "later", "version": "2"}, "capabilities": {}}
    assert fresh.call("initialize", hello(65535, **from_v2))["protocolVersion"] == 1


def test_a_client_with_terminal_authentication_is_offered_setup(fresh):
    """ACP-AUTH-001, ACP-AUTH-006"""
    welcome = fresh.call("initialize", hello(clientCapabilities={"auth": {"terminal": True}}))
    [method] = welcome["authMethods"]
    assert (method["type"], method["args"]) == ("terminal", ["--setup"])
    assert fresh.new_session()


def test_a_session_opens_after_authenticate(fresh):
    """ACP-AUTH-002, ACP-AUTH-003: Zed's older form is the only method that is not of the terminal type."""
    offers = {"auth": {"terminal": False}, "_meta": {"terminal-auth": True}}
    [method] = fresh.call("initialize", hello(clientCapabilities=offers))["authMethods"]
    assert "type" not in method
    assert fresh.call("authenticate", {"methodId": method["id"]}) == {}
    assert fresh.new_session()
