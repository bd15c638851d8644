"""The Chat Completions format, as OpenAI and the many servers that imitate it speak it."""

import itertools
import os
from collections.abc import Collection, Iterable, Iterator
from typing import Any, ClassVar

import msgspec
from msgspec import Struct, field

from core.models.addresses import is_providers_own
from core.models.api import ModelApi, arguments_of
from core.models.failures import failure_in_stream
from core.models.messages import (
    AssistantMessage,
    Message,
    RefusalError,
    Reply,
    Request,
    ToolCall,
    ToolResult,
    TransientError,
    UserMessage,
)
from core.models.stream import Delta, Draft


class _Function(Struct):
    name: str | None = None
    arguments: Any = None


class _CallDelta(Struct):
    index: int | None = None
    id: str | None = None
    function: _Function | None = None
    extra_content: Any = None


class _Part(Struct):
    text: str = ""
    thinking: "str | list[_Part]" = ""


class _Delta(Struct):
    # Mistral's reasoning models send parts.
    content: str | list[_Part] | None = None
    reasoning: str | None = None
    reasoning_content: str | None = None
    reasoning_details: list[dict[str, Any]] | None = None
    tool_calls: list[_CallDelta] | None = None


class _Choice(Struct):
    delta: _Delta | None = None
    finish_reason: str | None = None


class _Usage(Struct):
    prompt_tokens: int | None = None
    completion_tokens: int | None = None
    # OpenRouter's is a number. Others have an object of their own.
    cost: Any = None


class _Chunk(Struct):
    choices: list[_Choice] | None = None
    usage: _Usage | None = None
    error: Any = None


# Some servers write a count as `12.0`.
_decode_chunk = msgspec.json.Decoder(_Chunk, strict=False).decode
# What a server may demand back with its own message.
_REASONING_FIELDS = ("reasoning", "reasoning_content", "reasoning_details")


class ChatCompletions(ModelApi):
    """Builds requests for the Chat Completions API."""

    path = "chat/completions"
    optional_parts: ClassVar = {
        "usage": "stream_options",
        "max_tokens": "max_completion_tokens",
        "reasoning": r"""[.'"`]reasoning\b""",
    }

    def body(self, request: Request, refused: Collection[str]) -> dict[str, Any]:
        settings = self.settings
        messages = [{"role": "system", "content": request.system}, *_encode_all(request.messages)]
        if "reasoning" in refused:
            for message in messages:
                message.pop("reasoning", None)
        body = {"model": settings.name, "messages": messages, "stream": True}
        if "usage" not in refused:
            body["stream_options"] = {"include_usage": True}
        if request.tools:
            body["tools"] = [{"type": "function", "function": tool} for tool in request.tools]
        if limit := settings.max_output_tokens:
            # Many servers know only the older name, which OpenAI's reasoning models refuse.
            takes_newer = is_providers_own(settings) or "max_tokens" in refused
            body["max_completion_tokens" if takes_newer else "max_tokens"] = limit
        if settings.reasoning_effort != "default":
            body["reasoning_effort"] = settings.reasoning_effort
        return body

    def draft(self, request: Request) -> Draft:
        return _Draft()


def _encode_all(messages: Iterable[Message]) -> Iterator[dict[str, Any]]:
    follows_result = False
    for message in _with_images_after_results(messages):
        if follows_result and isinstance(message, UserMessage):  # Mistral refuses `user` right after `tool`
            yield {"role": "assistant", "content": "(paused)"}
        follows_result = isinstance(message, ToolResult)
        yield _encode(message)


def _with_images_after_results(messages: Iterable[Message]) -> Iterator[Message]:
    """This API takes pictures only from the user, and nothing between the results of one reply's calls."""
    for _, neighbours in itertools.groupby(messages, type):
        yield from (group := list(neighbours))
        if images := tuple(image for each in group if isinstance(each, ToolResult) for image in each.images):
            yield UserMessage("[From Sayso, not the user: the images of those results, in order.]", images)


def _encode(message: Message) -> dict[str, Any]:
    match message:
        case UserMessage(text, images):
            parts = [{"type": "image_url", "image_url": {"url": image.url}} for image in images]
            return {"role": "user", "content": [{"type": "text", "text": text}, *parts] if parts else text}
        case ToolResult(call_id, text):
            return {"role": "tool", "tool_call_id": call_id, "content": text}
        case AssistantMessage(text, calls, extras):
            called = {"tool_calls": [_encode_call(call) for call in calls]} if calls else {}
            reasoning = {name: extras[name] for name in _REASONING_FIELDS if name in extras}
            return {"role": "assistant", "content": text, **called, **reasoning}


def _encode_call(call: ToolCall) -> dict[str, Any]:
    function = {"name": call.name, "arguments": arguments_of(call)}
    return {"id": call.id, "type": "function", "function": function, **call.extras}


def _delta_of(delta: _Delta) -> Delta:
    if isinstance(content := delta.content, list):
        return Delta(_text_of(content), "".join(_text_of(part.thinking) for part in content))
    return Delta(content or "", delta.reasoning_content or delta.reasoning or "")


def _text_of(content: str | list[_Part]) -> str:
    return content if isinstance(content, str) else "".join(part.text for part in content)


def _merged(pieces: Iterable[dict[str, Any]]) -> list[dict[str, Any]]:
    """Join the streamed pieces of each block of `reasoning_details`, since a signature is for the whole."""
    blocks: list[dict[str, Any]] = []
    latest: dict[str, dict[str, Any]] = {}
    for piece in pieces:
        block = latest.get(key := f"{piece.get('type')} {piece.get('index')}")
        # Encrypted blocks come whole, and a signature ends its block.
        if block is None or piece.get("data") or (block.get("signature") and piece.get("text")):
            latest[key] = block = dict(piece)
            blocks.append(block)
            continue
        for name, value in piece.items():
            if value:
                block[name] = f"{block.get(name) or ''}{value}" if name in ("text", "summary") else value
    return blocks


class _DraftCall(Struct):
    index: int | None
    id: str
    name: str = ""
    arguments: list[str] = field(default_factory=list)
    extras: dict[str, Any] = field(default_factory=dict)


class _Draft(Draft):
    """Puts a reply together from Chat Completions chunks."""

    def __init__(self) -> None:
        self._text: list[str] = []
        self._reasoning: list[str] = []
        # It goes back under the name that it came with.
        self._reasoning_field = "reasoning"
        self._reasoning_details: list[dict[str, Any]] = []
        self._calls: list[_DraftCall] = []
        self._finish_reason: str | None = None
        self._done = False
        self._usage = _Usage()

    def read(self, data: str) -> Delta | None:
        if data == "[DONE]":
            self._done = True
            return None
        chunk = _decode_chunk(data)
        if chunk.error:
            raise failure_in_stream(chunk.error)
        self._usage = chunk.usage or self._usage
        if not chunk.choices:
            return None
        choice = chunk.choices[0]
        self._finish_reason = choice.finish_reason or self._finish_reason
        if not (delta := choice.delta):
            return None
        piece = _delta_of(delta)
        self._text.append(piece.text)
        self._add(delta)
        return piece if piece.text or piece.thought or delta.tool_calls or delta.reasoning_details else None

    def finish(self) -> Reply | None:
        if self._finish_reason == "error":
            raise TransientError("The model server failed in mid-reply.")
        if self._finish_reason == "content_filter":
            raise RefusalError("The model server's content filter stopped the reply.")
        if not (self._finish_reason or self._done):
            return None
        cut_short = self._finish_reason == "length"
        # The last call of a reply that was cut short may be half a call.
        calls = [] if cut_short else self._calls
        details = _merged(self._reasoning_details)
        reasoning = {self._reasoning_field: "".join(self._reasoning), "reasoning_details": details}
        if details:  # they hold the same text
            reasoning.pop("reasoning", None)
        message = AssistantMessage(
            "".join(self._text),
            tuple(
                ToolCall(call.id, call.name, "".join(call.arguments) or "{}", call.extras) for call in calls
            ),
            {name: value for name, value in reasoning.items() if value},
        )
        usage = self._usage
        cost = usage.cost if isinstance(usage.cost, int | float) else None
        return Reply(message, cut_short, usage.prompt_tokens or 0, usage.completion_tokens or 0, cost)

    def _add(self, delta: _Delta) -> None:
        if delta.reasoning_content:
            self._reasoning_field = "reasoning_content"
        if thought := delta.reasoning_content or delta.reasoning:
            self._reasoning.append(thought)
        self._reasoning_details += delta.reasoning_details or ()
        for piece in delta.tool_calls or ():
            call, function = self._call_for(piece), piece.function or _Function()
            call.name = call.name or function.name or ""
            if isinstance(function.arguments, str):
                call.arguments.append(function.arguments)
            elif function.arguments:
                call.arguments = [msgspec.json.encode(function.arguments).decode()]
            if piece.extra_content is not None:
                call.extras["extra_content"] = piece.extra_content

    def _call_for(self, piece: _CallDelta) -> _DraftCall:
        """Some servers give every call index 0, or none, so a new id also starts a new call."""
        for call in reversed(self._calls):
            if piece.index in (None, call.index) and piece.id in (None, "", call.id):
                return call
        self._calls.append(_DraftCall(piece.index, piece.id or f"call_{os.urandom(6).hex()}"))
        return self._calls[-1]
