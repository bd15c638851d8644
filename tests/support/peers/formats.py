"""A model's reply in each of the APIs that agents speak."""

import json
from dataclasses import dataclass


@dataclass(frozen=True)
class Text:
    """Distinct words (w0, w1, ...), one a chunk, `delay` seconds apart."""

    chunks: int = 1
    delay: float = 0
    prefix: str = "w"

    def words(self):
        return [f"{self.prefix}{number} " for number in range(self.chunks)]


@dataclass(frozen=True)
class ToolCall:
    name: str
    arguments: dict


def _sse(data):
    name = f"event: {data['type']}\n" if "type" in data else ""
    return f"{name}data: {json.dumps(data)}\n\n".encode()


def _chat(kind, uid, **choice):
    usage = {"usage": {"prompt_tokens": 10, "completion_tokens": 10, "total_tokens": 20}}
    reply = {"id": uid, "object": kind, "created": 0, "model": "mock", "choices": [{"index": 0, **choice}]}
    return reply | (usage if choice["finish_reason"] else {})


def _chat_whole(text):
    return _chat(
        "chat.completion", "aux", message={"role": "assistant", "content": text}, finish_reason="stop"
    )


def _chat_stream(step, uid):
    def chunk(finish=None, **delta):
        return _sse(_chat("chat.completion.chunk", uid, delta=delta, finish_reason=finish))

    yield chunk(role="assistant", content="")
    if isinstance(step, Text):
        yield from (chunk(content=word) for word in step.words())
        yield chunk("stop")
    else:
        function = {"name": step.name, "arguments": json.dumps(step.arguments)}
        yield chunk(tool_calls=[{"index": 0, "id": f"call_{uid}", "type": "function", "function": function}])
        yield chunk("tool_calls")
    yield b"data: [DONE]\n\n"


def _responses_stream(step, uid):
    def event(kind, **fields):
        return _sse({"type": f"response.{kind}", **fields})

    yield event("created", response={"id": uid})
    if isinstance(step, Text):
        item = {"type": "message", "id": f"msg_{uid}", "role": "assistant", "content": []}
        yield event("output_item.added", output_index=0, item=item)
        for word in step.words():
            yield event("output_text.delta", item_id=item["id"], output_index=0, content_index=0, delta=word)
        item["content"] = [{"type": "output_text", "text": "".join(step.words())}]
    else:
        arguments = json.dumps(step.arguments)
        item = {"type": "function_call", "call_id": f"call_{uid}", "name": step.name, "arguments": arguments}
    yield event("output_item.done", output_index=0, item=item)
    usage = {"input_tokens": 10, "output_tokens": 10, "total_tokens": 20}
    yield event("completed", response={"id": uid, "usage": usage})


def _anthropic_whole(text):
    return {
        "id": "msg_aux",
        "type": "message",
        "role": "assistant",
        "model": "mock",
        "stop_reason": "end_turn",
        "content": [{"type": "text", "text": text}],
        "usage": {"input_tokens": 10, "output_tokens": 1},
    }


def _anthropic_stream(step, uid):
    def event(kind, **fields):
        return _sse({"type": kind, **fields})

    if isinstance(step, Text):
        block, stop_reason = {"type": "text", "text": ""}, "end_turn"
        deltas = [{"type": "text_delta", "text": word} for word in step.words()]
    else:
        block, stop_reason = (
            {"type": "tool_use", "id": f"toolu_{uid}", "name": step.name, "input": {}},
            "tool_use",
        )
        deltas = [{"type": "input_json_delta", "partial_json": json.dumps(step.arguments)}]
    opening = _anthropic_whole("") | {"id": f"msg_{uid}", "content": [], "stop_reason": None}
    yield event("message_start", message=opening)
    yield event("content_block_start", index=0, content_block=block)
    yield from (event("content_block_delta", index=0, delta=delta) for delta in deltas)
    yield event("content_block_stop", index=0)
    yield event("message_delta", usage={"output_tokens": 10}, delta={"stop_reason": stop_reason})
    yield event("message_stop")


def _gemini(part, last=True):
    candidate = {"index": 0, "content": {"role": "model", "parts": [part]}}
    if not last:
        return {"candidates": [candidate]}
    usage = {"promptTokenCount": 10, "candidatesTokenCount": 10, "totalTokenCount": 20}
    return {"candidates": [candidate | {"finishReason": "STOP"}], "usageMetadata": usage}


def _gemini_stream(step, _):
    if isinstance(step, Text):
        for number, word in enumerate(step.words(), 1):
            yield _sse(_gemini({"text": word}, last=number == step.chunks))
    else:
        yield _sse(_gemini({"functionCall": {"name": step.name, "args": step.arguments}}))


# Both by how the URL's path ends.
STREAMS = {
    "/chat/completions": _chat_stream,
    "/responses": _responses_stream,
    "/v1/messages": _anthropic_stream,
    ":streamGenerateContent": _gemini_stream,
}
WHOLES = {
    "/chat/completions": _chat_whole,
    "/v1/messages": _anthropic_whole,
    ":generateContent": lambda text: _gemini({"text": text}),
}
