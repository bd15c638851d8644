"""The Chat Completions format, as OpenAI and the many servers that imitate it speak it."""

import os
from dataclasses import dataclass, field
from typing import Any

import msgspec
from msgspec import Struct

from core.config.settings import ModelSettings
from core.models.http import Http, api_key, error_text
from core.models.messages import (
    AssistantMessage,
    Listener,
    Message,
    ModelError,
    Reply,
    Request,
    ToolCall,
    ToolResult,
    UserMessage,
)


class _Function(Struct):
    name: str | None = None
    arguments: str | dict[str, Any] | None = None


class _CallDelta(Struct):
    index: int | None = None
    id: str | None = None
    function: _Function | None = None
    extra_content: Any = None


class _Delta(Struct):
    content: str | None = None
    reasoning: str | None = None
    reasoning_content: str | None = None
    reasoning_details: list[Any] | None = None
    tool_calls: list[_CallDelta] | None = None


class _Choice(Struct):
    delta: _Delta | None = None
    finish_reason: str | None = None


class _Chunk(Struct):
    choices: list[_Choice] | None = None
    error: Any = None


_decode_chunk = msgspec.json.Decoder(_Chunk).decode


class ChatCompletions:
    def __init__(self, http: Http, settings: ModelSettings) -> None:
        self._http = http
        self._settings = settings

    async def complete(self, request: Request, listener: Listener | None = None) -> Reply:
        settings = self._settings
        url = f"{(settings.base_url or 'https://api.openai.com/v1').rstrip('/')}/chat/completions"
        key = api_key(settings, "OPENAI_API_KEY")
        headers = {"authorization": f"Bearer {key}"} if key else {}
        draft = _Draft()
        async with self._http.events(url, headers, self._body(request), settings.stall_timeout) as events:
            async for event in events:
                delta = draft.read(event.data)
                if delta and listener:
                    if thought := delta.reasoning_content or delta.reasoning:
                        await listener.think(thought)
                    if delta.content:
                        await listener.say(delta.content)
        return draft.finish()

    def _body(self, request: Request) -> dict[str, Any]:
        messages = [{"role": "system", "content": request.system}, *map(_encode, request.messages)]
        body = {"model": self._settings.name, "messages": messages, "stream": True}
        if request.tools:
            body["tools"] = [{"type": "function", "function": tool} for tool in request.tools]
        if limit := self._settings.max_output_tokens:
            body["max_tokens" if self._settings.base_url else "max_completion_tokens"] = limit
        return body


def _encode(message: Message) -> dict[str, Any]:
    match message:
        case UserMessage(text):
            return {"role": "user", "content": text}
        case ToolResult(call_id, text):
            return {"role": "tool", "tool_call_id": call_id, "content": text}
        case AssistantMessage(text, calls, extras):
            called = {"tool_calls": [_encode_call(call) for call in calls]} if calls else {}
            return {"role": "assistant", "content": text, **called, **extras}


def _encode_call(call: ToolCall) -> dict[str, Any]:
    try:
        msgspec.json.decode(arguments := call.arguments, type=dict[str, msgspec.Raw])
    except (msgspec.DecodeError, RecursionError):
        arguments = "{}"  # some servers refuse a history that holds broken JSON, even their own
    function = {"name": call.name, "arguments": arguments}
    return {"id": call.id, "type": "function", "function": function, **call.extras}


@dataclass
class _DraftCall:
    index: int | None
    id: str
    name: str = ""
    arguments: list[str] = field(default_factory=list)
    extras: dict[str, Any] = field(default_factory=dict)


class _Draft:
    """A reply while it arrives."""

    def __init__(self) -> None:
        self._text: list[str] = []
        self._reasoning: list[str] = []
        self._reasoning_details: list[Any] = []
        self._calls: list[_DraftCall] = []
        self._finish_reason: str | None = None
        self._done = False

    def read(self, data: str) -> _Delta | None:
        if data == "[DONE]" or not data:
            self._done = self._done or bool(data)
            return None
        try:
            chunk = _decode_chunk(data)
        except (msgspec.DecodeError, RecursionError) as error:
            raise ModelError(
                f"The model server sent something that is not Chat Completions ({error})."
            ) from error
        if chunk.error:
            raise ModelError(f"The model server failed in mid-reply: {error_text(chunk.error)}")
        if not chunk.choices:
            return None
        choice = chunk.choices[0]
        self._finish_reason = choice.finish_reason or self._finish_reason
        if choice.delta:
            self._add(choice.delta)
        return choice.delta

    def finish(self) -> Reply:
        if self._finish_reason == "error":
            raise ModelError("The model server failed in mid-reply. Try again.")
        if not (self._finish_reason or self._done):
            raise ModelError("The model server's reply broke off. Try again.")
        cut_short = self._finish_reason == "length"
        # The last call of a reply that was cut short may be half a call.
        calls = [] if cut_short else self._calls
        extras = {"reasoning_content": "".join(self._reasoning), "reasoning_details": self._reasoning_details}
        message = AssistantMessage(
            "".join(self._text),
            tuple(
                ToolCall(call.id, call.name, "".join(call.arguments) or "{}", call.extras) for call in calls
            ),
            {name: value for name, value in extras.items() if value},
        )
        return Reply(message, cut_short)

    def _add(self, delta: _Delta) -> None:
        if delta.content:
            self._text.append(delta.content)
        if delta.reasoning_content:
            self._reasoning.append(delta.reasoning_content)
        self._reasoning_details += delta.reasoning_details or ()
        for piece in delta.tool_calls or ():
            call, function = self._call_for(piece), piece.function or _Function()
            call.name = call.name or function.name or ""
            if isinstance(function.arguments, dict):
                call.arguments = [msgspec.json.encode(function.arguments).decode()]
            elif function.arguments:
                call.arguments.append(function.arguments)
            if piece.extra_content is not None:
                call.extras["extra_content"] = piece.extra_content

    def _call_for(self, piece: _CallDelta) -> _DraftCall:
        """Some servers give every call index 0, or none, so a new id also starts a new call."""
        for call in reversed(self._calls):
            if piece.index in (None, call.index) and piece.id in (None, "", call.id):
                return call
        self._calls.append(_DraftCall(piece.index, piece.id or f"call_{os.urandom(6).hex()}"))
        return self._calls[-1]
