"""Checks the frames that Sayso sends against the official ACP schema, where a copy is at hand."""

import functools
import json
import os
from pathlib import Path

from tests.support.programs import ROOT

SCHEMA_FILE = Path(os.environ.get("ACP_SCHEMA", ROOT.parent / "shared" / "acp" / "schema-v1.json"))


def check_frame(frame, method_answered=None):
    assert frame["jsonrpc"] == "2.0"
    assert ("method" in frame) + ("result" in frame) + ("error" in frame) == 1, frame
    if "error" in frame:
        assert isinstance(frame["error"]["code"], int)
        assert frame["error"]["message"]
    elif SCHEMA_FILE.exists():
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
