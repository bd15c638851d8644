"""Holds frames to the official SDK's types, which are generated from the ACP schema and always at hand.

The SDK is lenient: it drops an unknown field, and replaces a bad value by a default. So a payload conforms
only if it comes back from the SDK as it went in.
"""

_CALLS = {
    "session/update": "SessionNotification",
    "session/request_permission": "RequestPermissionRequest",
    "elicitation/create": "CreateFormSessionElicitationRequest",
    "fs/read_text_file": "ReadTextFileRequest",
    "fs/write_text_file": "WriteTextFileRequest",
    "terminal/create": "CreateTerminalRequest",
    "terminal/wait_for_exit": "WaitForTerminalExitRequest",
    "terminal/output": "TerminalOutputRequest",
    "terminal/kill": "KillTerminalRequest",
    "terminal/release": "ReleaseTerminalRequest",
    "$/cancel_request": "CancelRequestNotification",
}
_RESULTS = {
    "initialize": "InitializeResponse",
    "authenticate": "AuthenticateResponse",
    "session/new": "NewSessionResponse",
    "session/load": "LoadSessionResponse",
    "session/resume": "ResumeSessionResponse",
    "session/list": "ListSessionsResponse",
    "session/close": "CloseSessionResponse",
    "session/delete": "DeleteSessionResponse",
    "session/set_mode": "SetSessionModeResponse",
    "session/set_config_option": "SetSessionConfigOptionResponse",
    "session/prompt": "PromptResponse",
}


def check_shape(frame, method_answered=None):
    assert frame["jsonrpc"] == "2.0"
    if "method" in frame:
        assert frame.keys() - {"id"} == {"jsonrpc", "method", "params"}
        _check_payload(frame["params"], _CALLS[frame["method"]])
    elif "error" in frame:
        assert frame.keys() == {"jsonrpc", "id", "error"}
        _check_payload(frame["error"], "Error")
    else:
        assert frame.keys() == {"jsonrpc", "id", "result"}
        _check_payload(frame["result"], _RESULTS[method_answered])


def _check_payload(payload, type_name):
    from acp import schema  # it takes a second, which collecting the tests should not

    read = getattr(schema, type_name).model_validate(payload)
    assert _as_far_as(payload, read.model_dump(mode="json", by_alias=True, exclude_unset=True)) == payload


def _as_far_as(sent, read):
    """`read` without the fields that were not sent: the SDK fills in optional tags."""
    if isinstance(sent, dict) and isinstance(read, dict):
        return {key: _as_far_as(sent[key], value) for key, value in read.items() if key in sent}
    if isinstance(sent, list) and isinstance(read, list) and len(sent) == len(read):
        return list(map(_as_far_as, sent, read))
    return read
