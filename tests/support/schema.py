"""Checks the frames that Sayso sends against the ACP schema in npm's `@agentclientprotocol/sdk`."""

import functools
import json
import os
from pathlib import Path

SCHEMA_FILE = Path(os.environ["ACP_SCHEMA"]) if os.environ.get("ACP_SCHEMA") else None


def check_frame(frame, method_answered=None):
    assert frame["jsonrpc"] == "2.0"
    assert ("method" in frame) + ("result" in frame) + ("error" in frame) == 1, frame
    if "error" in frame:
        assert isinstance(frame["error"]["code"], int)
        assert frame["error"]["message"]
    elif SCHEMA_FILE:
        is_result = "result" in frame
        if validator := _validator(method_answered if is_result else frame["method"], is_result):
            validator.validate(frame["result"] if is_result else frame["params"])


@functools.cache
def _validator(method, is_result):
    import jsonschema

    definitions = json.loads(SCHEMA_FILE.read_text())["$defs"]
    for name, definition in definitions.items():
        if method and definition.get("x-method") == method and name.endswith("Response") == is_result:
            return jsonschema.Draft202012Validator({"$ref": f"#/$defs/{name}", "$defs": definitions})
    return None
