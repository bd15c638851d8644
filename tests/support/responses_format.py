"""OpenAI's Responses API for the scripted server: its events, and what it demands of a request."""

import itertools

from tests.support.chat_format import problem_with_schemas

ENCRYPTED = "c2VhbGVk"
_INCOMPLETE = {"length": "max_output_tokens", "content_filter": "content_filter"}
_ids = itertools.count()


def as_responses_events(chunks):
    """Translate a Chat Completions script. Whatever is not a chunk passes through."""
    numbers = itertools.count()
    for event in _events(chunks):
        yield event | {"sequence_number": next(numbers)} if isinstance(event, dict) else event


def _events(chunks):
    output, finish, usage = _Output(), None, None
    response = {
        "id": "r",
        "object": "response",
        "created_at": 0,
        "model": "scripted",
        "output": [],
        "tools": [],
    }
    response |= {"parallel_tool_calls": True, "tool_choice": "auto"}
    yield {"type": "response.created", "response": response | {"status": "in_progress"}}
    for chunk in chunks:
        if chunk == "[DONE]":
            yield from output.close()
            status = "failed" if finish == "error" else "incomplete" if finish in _INCOMPLETE else "completed"
            ended = {"status": status, "output": output.items, "usage": usage}
            if status == "incomplete":
                ended["incomplete_details"] = {"reason": _INCOMPLETE[finish]}
            if status == "failed":
                ended["error"] = {"code": "invalid_prompt", "message": "Try again"}
            yield {"type": f"response.{status}", "response": response | ended}
        elif not isinstance(chunk, dict) or "type" in chunk:
            yield chunk
        elif "error" in chunk:
            yield {
                "type": "error",
                "code": chunk["error"].get("type"),
                "message": chunk["error"].get("message", ""),
            }
        elif counts := chunk.get("usage"):
            usage = {"input_tokens": counts["prompt_tokens"], "output_tokens": counts["completion_tokens"]}
            usage["total_tokens"] = counts["total_tokens"]
        else:
            [choice] = chunk["choices"]
            finish = choice["finish_reason"]
            yield from output.add(choice["delta"])


class _Output:
    def __init__(self):
        self.items = []
        self._open = None

    def add(self, delta):
        if thought := delta.get("reasoning_content"):
            yield from self._start({"type": "reasoning", "summary": []})
            self._open["summary"] = [{"type": "summary_text", "text": thought}]
            self._open["encrypted_content"] = ENCRYPTED
            yield self._event("reasoning_summary_text.delta", summary_index=0, delta=thought)
        if text := delta.get("content"):
            yield from self._start(
                {"type": "message", "role": "assistant", "content": [], "phase": "commentary"}
            )
            if not self._open["content"]:
                part = {"type": "output_text", "text": "", "annotations": []}
                self._open["content"] = [dict(part)]
                yield self._event("content_part.added", content_index=0, part=part)
            self._open["content"][0]["text"] += text
            yield self._event("output_text.delta", content_index=0, delta=text, logprobs=[])
        for call in delta.get("tool_calls", ()):
            if "id" in call:
                yield from self.close()
                name = call["function"]["name"]
                yield from self._start(
                    {"type": "function_call", "call_id": call["id"], "name": name, "arguments": ""}
                )
            self._open["arguments"] += call["function"]["arguments"]
            yield self._event("function_call_arguments.delta", delta=call["function"]["arguments"])

    def close(self):
        if self._open:
            yield self._event("output_item.done", item=self._open | {"status": "completed"})
        self._open = None

    def _start(self, item):
        if not self._open or self._open["type"] != item["type"]:
            yield from self.close()
            self._open = item | {"id": f"item_{next(_ids)}"}
            self.items.append(self._open)
            yield self._event("output_item.added", item=dict(self._open))

    def _event(self, kind, **fields):
        where = {"item_id": self._open["id"], "output_index": len(self.items) - 1}
        return {"type": f"response.{kind}", **where, **fields}


def problem_with(request):
    """Why the real server would answer 400, if it would."""
    items = request["input"] if isinstance(request["input"], list) else []
    kinds = [item.get("type") or item["role"] for item in items]
    called, answered = (
        [item["call_id"] for item in items if item.get("type") == kind]
        for kind in ("function_call", "function_call_output")
    )
    reasoning = [item for item in items if item.get("type") == "reasoning"]
    followers = [after for kind, after in itertools.pairwise([*kinds, None]) if kind == "reasoning"]
    rules = {
        "No tool output found for function call": called == answered,
        "Duplicate call_id in input": len(set(called)) == len(called),
        "The encrypted content for an item could not be verified": all(
            item.get("encrypted_content") == ENCRYPTED for item in reasoning
        ),
        "Item of type 'reasoning' was provided without its required following item": all(
            after in ("reasoning", "assistant", "function_call") for after in followers
        ),
        "Unknown parameter: 'max_tokens'": "max_tokens" not in request,
    }
    broken = next((rule for rule, holds in rules.items() if not holds), None)
    return broken or problem_with_schemas(
        (tool["name"], tool["parameters"]) for tool in request.get("tools", ())
    )
