"""OpenAI's Responses API. Nothing is stored on the server: reasoning comes back encrypted, and is resent."""

from collections.abc import Collection, Iterator
from typing import Any, ClassVar

import msgspec
from msgspec import Struct

from core.models.api import CallIds, ModelApi, arguments_of, in_order
from core.models.failures import failure_in_stream
from core.models.messages import (
    AssistantMessage,
    Message,
    RefusalError,
    Reply,
    Request,
    ToolCall,
    ToolResult,
    UserMessage,
)
from core.models.stream import Delta, Draft, SignOfLife

Item = dict[str, Any]

# The keys in a message's extras: its reasoning items, and whether its text was commentary or the answer.
_REASONING, _PHASE = "reasoning_items", "phase"
# And all its items, with None for each call, if reasoning came between them. It must keep its place.
_INTERLEAVED = "interleaved_items"


class _Part(Struct):
    text: str = ""
    refusal: str = ""


class _Item(Struct):
    type: str = ""
    id: str | None = None
    call_id: str = ""
    name: str = ""
    arguments: Any = None
    content: list[_Part] | None = None
    summary: list[Any] | None = None
    encrypted_content: str | None = None
    phase: str | None = None

    @property
    def text(self) -> str:
        return "".join(part.text or part.refusal for part in self.content or ())


class _Usage(Struct):
    input_tokens: int = 0
    output_tokens: int = 0


class _Incomplete(Struct):
    reason: str | None = None


class _Response(Struct):
    output: list[_Item] | None = None
    usage: _Usage | None = None
    incomplete_details: _Incomplete | None = None
    error: Any = None


class _Event(Struct):
    type: str = ""
    delta: Any = None
    item: _Item | None = None
    response: _Response | None = None
    error: Any = None


_decode_event = msgspec.json.Decoder(_Event, strict=False).decode


class Responses(ModelApi):
    """Builds requests for the Responses API."""

    path = "responses"
    optional_parts: ClassVar = {
        "summary": r"(?i)reasoning.summar|parameter: .reasoning'",
        "encrypted_reasoning": r"(?i)encrypted content is not supported|parameter: .include",
    }

    def body(self, request: Request, refused: Collection[str]) -> dict[str, Any]:
        settings, ids = self.settings, CallIds()
        body = {
            "model": settings.name,
            "instructions": request.system,
            "input": [item for message in request.messages for item in _items(message, ids)],
            "stream": True,
            "store": False,
        }
        if "encrypted_reasoning" not in refused:
            body["include"] = ["reasoning.encrypted_content"]
        reasoning = {} if "summary" in refused else {"summary": "auto"}
        if settings.reasoning_effort != "default":
            reasoning["effort"] = settings.reasoning_effort
        if reasoning:
            body["reasoning"] = reasoning
        if request.tools:
            # A strict schema would make every optional argument required.
            tools = map(msgspec.structs.asdict, request.tools)
            body["tools"] = [{"type": "function", "strict": False, **tool} for tool in tools]
        if settings.max_output_tokens:
            body["max_output_tokens"] = settings.max_output_tokens
        return body

    def draft(self, request: Request) -> Draft:
        return _Draft()


def _content(message: UserMessage | ToolResult) -> str | list[Item]:
    parts = [{"type": "input_image", "image_url": image.url, "detail": "auto"} for image in message.images]
    return [{"type": "input_text", "text": message.text}, *parts] if parts else message.text


def _items(message: Message, ids: CallIds) -> Iterator[Item]:
    match message:
        case UserMessage():
            yield {"role": "user", "content": _content(message)}
        case ToolResult():
            yield {"type": "function_call_output", "call_id": ids.answer(), "output": _content(message)}
        case AssistantMessage(text, calls, extras):
            said = [_said(text, extras.get(_PHASE))] if text else []
            usual = [*extras.get(_REASONING, ()), *said, *[None] * len(calls)]
            yield from in_order(extras.get(_INTERLEAVED, usual), (_call(call, ids) for call in calls))


def _said(text: str, phase: str | None) -> Item:
    return {"role": "assistant", "content": text} | ({_PHASE: phase} if phase else {})


def _call(call: ToolCall, ids: CallIds) -> Item:
    function = {"name": call.name, "arguments": arguments_of(call)}
    return {"type": "function_call", "call_id": ids.use(call.id), **function}


class _Draft(Draft):
    """Puts a reply together from the Responses API's events."""

    def __init__(self) -> None:
        self._said: list[str] = []
        self._items: list[_Item] = []
        self._response: _Response | None = None

    def read(self, data: str) -> Delta | SignOfLife | None:
        if data == "[DONE]":  # from gateways that also speak Chat Completions
            return None
        event = _decode_event(data)
        match event.type.removeprefix("response."):
            case "output_text.delta" | "refusal.delta":
                self._said.append(str(event.delta))
                return Delta(self._said[-1])
            case "reasoning_summary_text.delta" | "reasoning_text.delta":
                return Delta(thought=str(event.delta))
            case "reasoning_summary_part.done":
                return Delta(thought="\n\n")
            case "function_call_arguments.delta":
                return Delta()
            case "output_item.added" if event.item and event.item.type == "reasoning":
                return "silence"
            case "keepalive":
                return "ping"
            case "output_item.done" if event.item:
                self._items.append(event.item)
            case "completed" | "incomplete":
                self._response = event.response or _Response()
            case "failed":
                raise failure_in_stream(event.response and event.response.error)
            case "error":
                raise failure_in_stream(event.error or msgspec.json.decode(data))
            case "" if event.error:
                raise failure_in_stream(event.error)
        return None

    def finish(self) -> Reply | None:
        if (response := self._response) is None:
            return None
        cut_short = response.incomplete_details is not None
        if response.incomplete_details and response.incomplete_details.reason == "content_filter":
            raise RefusalError("The model server's content filter stopped the reply.")
        # The last call of a reply that was cut short may be half a call.
        items = [] if cut_short else self._items or response.output or []
        messages = [item for item in items if item.type == "message"]
        calls = (item for item in items if item.type == "function_call")
        parts = [part for item in items for part in _to_resend(item)]
        while parts and _is_reasoning(parts[-1]):  # it is refused with nothing after it
            parts.pop()
        reasoning = list(filter(_is_reasoning, parts))
        extras = {
            _REASONING: reasoning,
            _PHASE: messages[-1].phase if messages else None,
            _INTERLEAVED: parts[: len(reasoning)] != reasoning and parts,
        }
        message = AssistantMessage(
            "".join(self._said or (item.text for item in messages)),
            tuple(ToolCall(call.call_id, call.name, str(call.arguments or "{}")) for call in calls),
            {name: value for name, value in extras.items() if value},
        )
        usage = response.usage or _Usage()
        return Reply(message, cut_short, usage.input_tokens, usage.output_tokens)


def _to_resend(item: _Item) -> Iterator[Item | None]:
    if item.type == "function_call":
        yield None
    elif item.type == "message" and item.text:
        yield _said(item.text, item.phase)
    elif item.type == "reasoning" and item.encrypted_content:
        sealed = {"summary": item.summary or [], "encrypted_content": item.encrypted_content}
        yield {"type": "reasoning", "id": item.id, **sealed}


def _is_reasoning(item: Item | None) -> bool:
    return item is not None and item.get("type") == "reasoning"
