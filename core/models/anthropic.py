"""Anthropic's Messages format, with prompt caching."""

import hashlib
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import Any, ClassVar

import msgspec
from msgspec import Struct

from core.models.api import CallIds, ModelApi, arguments_of, in_order
from core.models.failures import failure_in_stream
from core.models.messages import (
    AssistantMessage,
    Image,
    Message,
    RefusalError,
    Reply,
    Request,
    ToolCall,
    ToolResult,
    UserMessage,
    without_reasoning,
)
from core.models.stream import Delta, Draft, SignOfLife

Block = dict[str, Any]

# This API demands a limit, and thinking counts against it. A model that refuses one is given the next.
_OUTPUT_LIMITS = {"64k": 64_000, "32k": 32_000, "8k": 8_192}
_LOWEST_OUTPUT_LIMIT = 4096
_CACHE_UP_TO_HERE = {"cache_control": {"type": "ephemeral"}}
_COUNTS = ("input_tokens", "cache_creation_input_tokens", "cache_read_input_tokens", "output_tokens")
_THINKING_TYPES = ("thinking", "redacted_thinking")
# The key in a message's extras for its signed thinking, which must come back unchanged.
_THINKING = "thinking_blocks"
# And for a digest of the model, system prompt and tools. Under any others, the thinking is refused.
_PREFIX = "thinking_prefix"
# And for all its blocks, with None for each call, if thinking came between them. It must keep its place.
_INTERLEAVED = "interleaved_blocks"


class _Delta(Struct):
    text: str = ""
    thinking: str = ""
    signature: str = ""
    partial_json: str = ""
    stop_reason: str | None = None


class _Start(Struct):
    usage: dict[str, Any] | None = None


class _Event(Struct):
    type: str
    index: int = 0
    message: _Start | None = None
    content_block: Block = {}
    delta: _Delta | None = None
    usage: dict[str, Any] | None = None
    error: Any = None


_decode_event = msgspec.json.Decoder(_Event).decode


class AnthropicMessages(ModelApi):
    """Builds requests for the Messages API."""

    path = "messages"
    optional_parts: ClassVar = dict.fromkeys(_OUTPUT_LIMITS, r"max_tokens: \d+ >")

    def body(self, request: Request, refused: Collection[str]) -> dict[str, Any]:
        settings = self.settings
        limits = (limit for name, limit in _OUTPUT_LIMITS.items() if name not in refused)
        body = {
            "model": settings.name,
            "max_tokens": settings.max_output_tokens or next(limits, _LOWEST_OUTPUT_LIMIT),
            "stream": True,
            # The tools come before the system prompt, so this caches them too.
            "system": [{"type": "text", "text": request.system, **_CACHE_UP_TO_HERE}],
            "messages": _turns(_with_valid_thinking(request.messages, self._prefix(request))),
        }
        if request.tools:
            body["tools"] = [
                {"name": tool.name, "description": tool.description, "input_schema": tool.parameters}
                for tool in request.tools
            ]
        if (effort := settings.reasoning_effort) != "default":
            body["output_config"] = {"effort": "low" if effort in ("none", "minimal") else effort}
        return body

    def draft(self, request: Request) -> Draft:
        return _Draft(self._prefix(request))

    def _prefix(self, request: Request) -> str:
        prefix = msgspec.json.encode((self.settings.name, request.system, request.tools))
        return hashlib.sha256(prefix).hexdigest()[:16]


def _with_valid_thinking(messages: Sequence[Message], prefix: str) -> list[Message]:
    """Drop the thinking up to the last that had another prefix. None may be left out between others."""
    extras = (message.extras if isinstance(message, AssistantMessage) else {} for message in messages)
    stale = [n for n, each in enumerate(extras, 1) if _THINKING in each and each.get(_PREFIX) != prefix]
    count = max(stale, default=0)
    return [*without_reasoning(messages[:count]), *messages[count:]]


def _turns(messages: Iterable[Message]) -> list[dict[str, Any]]:
    """The roles must alternate, and tool results count as the user's."""
    turns: list[dict[str, Any]] = []
    ids = CallIds()
    for message in messages:
        role = "assistant" if isinstance(message, AssistantMessage) else "user"
        if blocks := list(_blocks(message, ids)):
            if not turns or turns[-1]["role"] != role:
                turns.append({"role": role, "content": []})
            turns[-1]["content"] += blocks
    # The last mark writes the cache. The one before reads what the last request wrote.
    for turn in [turn for turn in turns if turn["role"] == "user"][-2:]:
        turn["content"][-1] |= _CACHE_UP_TO_HERE
    return turns


def _image(image: Image) -> Block:
    return {
        "type": "image",
        "source": {"type": "base64", "media_type": image.media_type, "data": image.base64},
    }


def _blocks(message: Message, ids: CallIds) -> Iterator[Block]:
    match message:
        case UserMessage(text, images):
            yield from map(_image, images)
            yield {"type": "text", "text": "(no text)" if _is_blank(text) else text}
        case ToolResult(_, text, failed, images):
            content = [{"type": "text", "text": text}, *map(_image, images)] if images else text
            yield {"type": "tool_result", "tool_use_id": ids.answer(), "content": content, "is_error": failed}
        case AssistantMessage(text, calls, extras):
            usual = [*extras.get(_THINKING, ()), *_text_blocks(text), *[None] * len(calls)]
            yield from in_order(extras.get(_INTERLEAVED, usual), (_tool_use(call, ids) for call in calls))


def _text_blocks(text: str) -> list[Block]:
    return [] if _is_blank(text) else [{"type": "text", "text": text}]


def _tool_use(call: ToolCall, ids: CallIds) -> Block:
    arguments = msgspec.Raw(arguments_of(call))
    return {"type": "tool_use", "id": ids.use(call.id), "name": call.name, "input": arguments}


def _is_blank(text: str) -> bool:
    return not text or text.isspace()


class _DraftBlock(Struct):
    """One content block of a reply, while it arrives."""

    start: Block
    pieces: list[str] = []
    signature: str = ""

    def content(self, name: str) -> str:
        return str(self.start.get(name) or "") + "".join(self.pieces)

    def to_call(self) -> ToolCall:
        arguments = "".join(self.pieces) or msgspec.json.encode(self.start.get("input") or {}).decode()
        return ToolCall(str(self.start.get("id", "")), str(self.start.get("name", "")), arguments)

    def to_thinking(self) -> Block:
        if self.start["type"] == "redacted_thinking":
            return self.start
        signature = self.signature or self.start.get("signature", "")
        return {"type": "thinking", "thinking": self.content("thinking"), "signature": signature}

    def to_parts(self) -> Sequence[Block | None]:
        if self.start.get("type") in _THINKING_TYPES:
            return [self.to_thinking()]
        return [None] if self.start.get("type") == "tool_use" else _text_blocks(self.content("text"))


class _Draft(Draft):
    """Puts a reply together from the Messages API's events."""

    def __init__(self, prefix: str) -> None:
        self._prefix = prefix
        self._blocks: dict[int, _DraftBlock] = {}
        self._counts: dict[str, int] = {}
        self._stop_reason: str | None = None

    def read(self, data: str) -> Delta | SignOfLife | None:
        if data == "[DONE]":  # from gateways that also speak Chat Completions
            return None
        event = _decode_event(data)
        delta = event.delta
        match event.type:
            case "content_block_delta" if delta and (block := self._blocks.get(event.index)):
                block.pieces.append(delta.text or delta.thinking or delta.partial_json)
                block.signature += delta.signature
                return Delta(delta.text, delta.thinking)
            case "content_block_start":
                start = event.content_block
                self._blocks[event.index] = _DraftBlock(start)
                return Delta(str(start.get("text") or ""), str(start.get("thinking") or ""))
            case "message_start" | "message_delta":
                usage = (event.message or event).usage or {}
                given = (name for name in _COUNTS if isinstance(usage.get(name), int | float))
                self._counts |= {name: int(usage[name]) for name in given}
                self._stop_reason = (delta and delta.stop_reason) or self._stop_reason
            case "ping":
                return "ping"
            case "error":
                raise failure_in_stream(event.error)
        return None

    def finish(self) -> Reply | None:
        if self._stop_reason is None:
            return None
        if self._stop_reason == "refusal":
            raise RefusalError("The model declined to go on with this request.")
        cut_short = self._stop_reason in ("max_tokens", "model_context_window_exceeded")
        message = AssistantMessage(
            "".join(block.content("text") for block in self._of("text")),
            () if cut_short else tuple(block.to_call() for block in self._of("tool_use")),
            {} if cut_short else self._extras(),
        )
        output = self._counts.get("output_tokens", 0)
        return Reply(message, cut_short, sum(self._counts.values()) - output, output)

    def _extras(self) -> dict[str, Any]:
        if not (thinking := [block.to_thinking() for block in self._of(*_THINKING_TYPES)]):
            return {}
        parts = [part for block in self._blocks.values() for part in block.to_parts()]
        order = {} if parts[: len(thinking)] == thinking else {_INTERLEAVED: parts}
        return {_THINKING: thinking, _PREFIX: self._prefix, **order}

    def _of(self, *types: str) -> list[_DraftBlock]:
        return [block for block in self._blocks.values() if block.start.get("type") in types]
