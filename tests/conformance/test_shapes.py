"""Every other test here leans on `check_shape`, so it must be able to fail."""

import pytest

from tests.conformance.shapes import check_shape

CARD = {"sessionUpdate": "tool_call", "toolCallId": "c", "title": "Look", "kind": "read"}


def update(fields, **root):
    params = {"sessionId": "s", "update": fields, **root}
    return {"jsonrpc": "2.0", "method": "session/update", "params": params}


def test_what_the_sdk_would_forgive_is_caught():
    check_shape(update(CARD))
    for frame in [
        update(CARD, custom=1),
        update(CARD | {"kind": 7}),
        update(CARD | {"locations": [{"line": 1}]}),
        update(CARD | {"locations": [{"path": "/a", "line": "1"}]}),
        update({"sessionUpdate": "tool_call", "tool_call_id": "c", "title": "Look"}),
        {"jsonrpc": "2.0", "id": 1, "result": {"stopReason": "tired"}},
        {"jsonrpc": "2.0", "id": 1, "error": {"code": -32600, "message": "No", "_meta": {}}},
        {"jsonrpc": "2.0", "id": 1, "error": {"code": -32600, "message": "No"}, "result": {}},
    ]:
        with pytest.raises((AssertionError, ValueError)):
            check_shape(frame, "session/prompt")
