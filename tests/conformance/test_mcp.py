"""The stdio MCP servers that a client names."""

import json
import secrets
import sys

from tests.support.observe import eventually

# It notes how it was started once it is sent `initialize`, and then fails with its secret as its last words.
SERVER = """
import json, os, pathlib, sys
for line in sys.stdin:
    request = json.loads(line)
    if request["method"] == "initialize":
        pathlib.Path("draft").write_text(json.dumps({"argv": sys.orig_argv, "word": os.environ["WORD"]}))
        os.rename("draft", "greeted.json")
        sys.exit("I was given " + os.environ["WORD"])
    unknown = {"code": -32601, "message": "Method not found"}
    print(json.dumps({"jsonrpc": "2.0", "id": request["id"], "error": unknown}), flush=True)
"""


def test_a_server_is_greeted_and_its_environment_stays_secret(borrow):
    """ACP-SESSION-003, ACP-SESSION-004, ACP-SESSION-006"""
    for sayso in (borrow("model"), borrow("no-model")):
        secret, greeted = secrets.token_hex(12), sayso.cwd / "greeted.json"
        env = [{"name": "WORD", "value": secret}]
        servers = [{"name": "stub", "command": sys.executable, "args": ["-S", "-c", SERVER], "env": env}]
        sayso.session = sayso.new_session(mcpServers=servers)
        eventually(greeted.exists)
        started = json.loads(greeted.read_text())
        greeted.unlink()
        assert started["word"] == secret
        eventually(lambda sayso=sayso: "could not be started" in sayso.turn("Hello"))
        sayso.catch_up()
        sayso.call("session/load", sayso.about(**sayso.place()))
        seen = [sayso.frames, sayso.stderr, started["argv"], sayso.model and sayso.model.requests]
        assert secret not in json.dumps(seen)
