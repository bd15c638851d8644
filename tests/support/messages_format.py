"""Anthropic's Messages format for the scripted server: its events, and what it demands of a request."""

import hashlib
import json
import re

from tests.support.chat_format import problem_with_schemas

_STOP_REASONS = {
    "stop": "end_turn",
    "tool_calls": "tool_use",
    "length": "max_tokens",
    "content_filter": "refusal",
}


def signature(request, count=None):
    """What binds a thinking block to the system prompt, the tools and the first `count` messages."""

    def content(blocks):
        kept = (block for block in blocks if block["type"] != "thinking")
        return [{key: value for key, value in block.items() if key != "cache_control"} for block in kept]

    messages = [content(message["content"]) for message in request["messages"][:count]]
    prefix = json.dumps([content(request.get("system", [])), request.get("tools"), messages])
    return hashlib.sha256(prefix.encode()).hexdigest()


def as_messages_events(chunks, request):
    """Translate a Chat Completions script. Whatever is not a chunk passes through."""
    message = {"id": "m", "type": "message", "role": "assistant", "model": "scripted", "content": []}
    yield {"type": "message_start", "message": message | {"usage": {"input_tokens": 0, "output_tokens": 0}}}
    yield {"type": "ping"}
    blocks, stop_reason, counts = _Blocks(signature(request)), None, {"output_tokens": 0}
    for chunk in chunks:
        if chunk == "[DONE]":
            yield from blocks.close()
            yield {"type": "message_delta", "delta": {"stop_reason": stop_reason}, "usage": counts}
            yield {"type": "message_stop"}
        elif not isinstance(chunk, dict) or "type" in chunk:
            yield chunk
        elif "error" in chunk:
            yield {"type": "error", "error": chunk["error"]}
        elif usage := chunk.get("usage"):
            counts = {
                "input_tokens": 1,
                "cache_read_input_tokens": usage["prompt_tokens"] - 1,
                "output_tokens": usage["completion_tokens"],
            }
        else:
            [choice] = chunk["choices"]
            stop_reason = _STOP_REASONS.get(choice["finish_reason"])
            yield from blocks.add(choice["delta"])


class _Blocks:
    def __init__(self, signature):
        self._signature = signature
        self._index, self._type = -1, None

    def add(self, delta):
        if thought := delta.get("reasoning_content"):
            yield from self._open({"type": "thinking", "thinking": "", "signature": ""})
            yield self._delta("thinking_delta", thinking=thought)
        if text := delta.get("content"):
            yield from self._open({"type": "text", "text": ""})
            yield self._delta("text_delta", text=text)
        for call in delta.get("tool_calls", ()):
            if "id" in call:
                yield from self.close()
                name = call["function"]["name"]
                yield from self._open({"type": "tool_use", "id": call["id"], "name": name, "input": {}})
            yield self._delta("input_json_delta", partial_json=call["function"]["arguments"])

    def close(self):
        if self._type == "thinking":
            yield self._delta("signature_delta", signature=self._signature)
        if self._type:
            yield {"type": "content_block_stop", "index": self._index}
        self._type = None

    def _open(self, block):
        if self._type != block["type"]:
            yield from self.close()
            self._index, self._type = self._index + 1, block["type"]
            yield {"type": "content_block_start", "index": self._index, "content_block": block}

    def _delta(self, kind, **fields):
        return {"type": "content_block_delta", "index": self._index, "delta": {"type": kind, **fields}}


def problem_with(request):
    """Why the real server would answer 400, if it would."""
    messages = [m for m in request["messages"] if isinstance(m["content"], list)]
    blocks = [block for message in messages for block in message["content"]]
    ids = [block["id"] for block in blocks if block["type"] == "tool_use"]
    asked = [[b["id"] for b in m["content"] if b["type"] == "tool_use"] for m in messages]
    answered = [[b["tool_use_id"] for b in m["content"] if b["type"] == "tool_result"] for m in messages]
    rules = {
        "max_tokens is required": request.get("max_tokens"),
        "roles must alternate": all(
            m["role"] == ("user", "assistant")[n % 2] for n, m in enumerate(messages)
        ),
        "text must not be blank": all(block["text"].strip() for block in blocks if block["type"] == "text"),
        "tool_use ids must be unique": len(set(ids)) == len(ids),
        "tool_use ids must be plain": all(re.fullmatch(r"[\w-]+", each) for each in ids),
        "each tool_use needs its tool_result next": [[], *asked] == [*answered, []],
        "at most four cache marks": str(request).count("'cache_control'") <= 4,
        "Invalid `signature` in `thinking` block. The block is bound to a different conversation": all(
            block["signature"] == signature(request, number)
            for number, message in enumerate(messages)
            for block in message["content"]
            if block["type"] == "thinking"
        ),
    }
    broken = next((rule for rule, holds in rules.items() if not holds), None)
    return broken or problem_with_schemas(
        (tool["name"], tool["input_schema"]) for tool in request.get("tools", ())
    )
