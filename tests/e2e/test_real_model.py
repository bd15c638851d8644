"""A real model server, such as `transformers serve` or Ollama. A small model proves the wire format only.

MODEL_URL=http://127.0.0.1:8000/v1 MODEL_NAME=... uv run pytest tests/e2e/test_real_model.py -m on_request -s
"""

import os

import pytest

pytestmark = [
    pytest.mark.on_request,
    pytest.mark.timeout(600),
    pytest.mark.skipif("MODEL_URL" not in os.environ, reason="MODEL_URL and MODEL_NAME are not set"),
]


def test_a_turn_is_cancelled_in_mid_stream_and_the_next_one_streams_to_its_end(
    start_editor, configure, monkeypatch
):
    monkeypatch.setattr("tests.support.editor.PATIENCE", 240)
    configure(
        model={"base_url": os.environ["MODEL_URL"], "name": os.environ["MODEL_NAME"], "max_output_tokens": 40}
    )
    editor = start_editor("--surface", "unattended")
    turn = editor.prompt("Write a long story about a lighthouse.")
    for _ in range(3):
        editor.wait_for_text("agent_message_chunk")
    editor.cancel()
    assert editor.finish(turn) == "cancelled"
    since = len(editor.frames)
    assert editor.finish(editor.prompt("What is the capital of France?")) in ("end_turn", "max_tokens")
    assert len(editor.updates("agent_message_chunk", since)) > 1
    print(editor.said(since))
