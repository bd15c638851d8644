import jsonschema
import pytest

from tests.support.programs import missing
from tests.support.schema import SCHEMA_FILE, check_frame


def test_frames_are_checked_against_the_official_schema():
    if not SCHEMA_FILE:
        missing("no frame was checked against the ACP schema: set ACP_SCHEMA, as `.ci/run` does")
    update = {"sessionUpdate": "agent_message_chunk", "content": {"type": "text", "text": "Hello"}}
    frame = {"jsonrpc": "2.0", "method": "session/update", "params": {"sessionId": "s", "update": update}}
    check_frame(frame)
    del update["content"]
    with pytest.raises(jsonschema.ValidationError):
        check_frame(frame)
