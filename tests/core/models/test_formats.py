"""Each API against the scripted server, whose streams the official SDKs must be able to read."""

import asyncio
import socket
import threading
import time
from contextlib import nullcontext
from email.utils import formatdate
from unittest import mock

import msgspec
import pytest
from anyio.from_thread import BlockingPortal
from msgspec.structs import replace

from core.config.settings import ModelSettings
from core.models.addresses import api_of
from core.models.catalog import Models
from core.models.messages import (
    AssistantMessage,
    ContextOverflowError,
    Image,
    ModelError,
    RejectedError,
    Request,
    ToolCall,
    ToolResult,
    ToolSpec,
    TransientError,
    UserMessage,
)
from tests.support.chat_format import from_openrouter, in_pieces, quota_exceeded
from tests.support.clock import let_tasks_run
from tests.support.messages_format import signature
from tests.support.model import CUT, STALL, Status, calls, chunk, says, usage
from tests.support.responses_format import ENCRYPTED

HELLO = Request("Be brief.", [UserMessage("Hello")])
TWO_CALLS = calls(("f", {"a": 1}), ("g", {"b": "é"}))
RICH = [
    chunk(role="assistant", reasoning_content="Hm."),
    *says("A", "B")[:2],
    *TWO_CALLS[:-1],
    usage(30, 4),
    "[DONE]",
]
each_api = pytest.mark.parametrize("provider", ["openai", "anthropic", "responses"])


@pytest.fixture
def provider():
    return "openai"


@pytest.fixture
async def get(model, provider):
    async with Models() as models:
        settings = ModelSettings(**getattr(model, f"{provider}_settings", model.settings))
        yield lambda **changes: models.get(replace(settings, **changes))


def called(reply):
    return [(call.name, call.arguments) for call in reply.message.calls]


def piece(name=None, arguments=None, **fields):
    return chunk(tool_calls=[{"function": {"name": name, "arguments": arguments}, **fields}])


def test_the_openai_sdk_reads_the_scripted_stream(model):
    import openai

    model.script(RICH)
    client = openai.OpenAI(base_url=model.url, api_key="none")
    with client, client.chat.completions.stream(model="m", messages=[]) as stream:
        whole = stream.get_final_completion()
    message = whole.choices[0].message
    assert (message.content, whole.usage.total_tokens) == ("AB", 34)
    assert [call.function.arguments for call in message.tool_calls] == ['{"a": 1}', '{"b": "\\u00e9"}']


def test_the_anthropic_sdk_reads_the_scripted_stream(model):
    import anthropic

    model.script(RICH)
    client = anthropic.Anthropic(base_url=model.url.removesuffix("/v1"), api_key="none")
    with client, client.messages.stream(model="m", max_tokens=9, messages=[]) as stream:
        whole = stream.get_final_message()
    thinking, text, *uses = whole.content
    assert (thinking.signature, text.text, whole.stop_reason) == (
        signature(model.requests[0]),
        "AB",
        "tool_use",
    )
    assert [use.input for use in uses] == [{"a": 1}, {"b": "é"}]
    assert whole.usage.cache_read_input_tokens == 29


def test_the_openai_sdk_reads_the_scripted_responses_stream(model):
    import openai

    model.script(RICH)
    client = openai.OpenAI(base_url=model.url, api_key="none")
    with client, client.responses.stream(model="m", input="Hello") as stream:
        whole = stream.get_final_response()
    reasoning, _, *called = whole.output
    assert (reasoning.encrypted_content, whole.output_text, whole.usage.total_tokens) == (ENCRYPTED, "AB", 34)
    assert [call.arguments for call in called] == ['{"a": 1}', '{"b": "\\u00e9"}']


@pytest.mark.parametrize("provider", ["responses"])
async def test_a_responses_request_fits_the_sdks_types_and_carries_the_reasoning(get, model):
    import pydantic
    from openai.types.responses import FunctionToolParam, ResponseInputItemParam
    from openai.types.responses.response_create_params import ResponseCreateParamsStreaming

    model.script(RICH)
    reasoned = (await get().complete(HELLO)).message
    history = [
        UserMessage("See", (Image("image/png", "iVBO"),)),
        reasoned,
        ToolResult("", "1"),
        ToolResult("", "2"),
    ]
    tools = [ToolSpec("f", "Does", {"type": "object"})]
    await get(reasoning_effort="high", max_output_tokens=99).complete(Request("System", history, tools))
    request = model.requests[1]
    assert request.keys() <= ResponseCreateParamsStreaming.__annotations__.keys()
    pydantic.TypeAdapter(ResponseCreateParamsStreaming).validate_python(request)
    for sent, kind in ((request["input"], ResponseInputItemParam), (request["tools"], FunctionToolParam)):
        read = pydantic.TypeAdapter(list[kind]).validate_python(sent)
        assert [item.keys() for item in read] == [item.keys() for item in sent]
    assert (request["store"], request["reasoning"]["effort"]) == (False, "high")
    assert (request["input"][1]["encrypted_content"], request["input"][2]["phase"]) == (
        ENCRYPTED,
        "commentary",
    )


@pytest.mark.parametrize(
    ("settings", "api"),
    [
        ({}, "responses"),
        ({"base_url": "https://api.openai.com/v1/"}, "responses"),
        ({"api": "chat_completions"}, "chat_completions"),
        ({"base_url": "https://api.openai.com.example/v1"}, "chat_completions"),
        ({"provider": "anthropic", "api": "responses"}, "messages"),
    ],
)
def test_auto_picks_responses_only_at_openais_own_address(settings, api):
    assert api_of(ModelSettings(**settings)) == api


async def test_a_server_that_demands_responses_is_answered_with_the_fix(get):
    with pytest.raises(ModelError, match=r"config set model\.api responses"):
        await get(name="gpt-5.6").complete(replace(HELLO, tools=[ToolSpec("f", "", {"type": "object"})]))


async def test_a_gateway_that_refuses_max_tokens_gets_the_newer_name_from_then_on(get, model):
    for _ in range(2):
        await get(name="o4-mini", max_output_tokens=99).complete(HELLO)
    assert [request.get("max_completion_tokens") for request in model.requests] == [None, 99, 99]


@pytest.mark.parametrize(
    ("provider", "refusal", "part"),
    [
        ("anthropic", "max_tokens: 64000 > 32000, which is the maximum allowed", "max_tokens"),
        ("responses", "Your organization must be verified to generate reasoning summaries", "reasoning"),
        ("responses", "Encrypted content is not supported with this model", "include"),
    ],
)
async def test_an_optional_part_that_a_model_refuses_is_given_up(get, model, refusal, part):
    model.script(Status(400, {"error": {"message": refusal}}))
    assert (await get().complete(HELLO)).message.text == "Done."
    assert model.requests[0][part] != model.requests[1].get(part)


@each_api
@pytest.mark.parametrize(
    "words",
    [
        "Input length 9 exceeds the maximum allowed input length of 8 tokens",
        "Your input exceeds the context window of this model",
        "This model's maximum prompt length is 8 but the request contains 9 tokens",
        "Please reduce the length of the messages",
        "Your request exceeded model token limit: 8",
        "the request exceeds the available context size",
    ],
)
async def test_an_overflow_is_known_in_a_status_and_in_a_stream(get, model, words):
    model.script(Status(400, {"error": {"message": words}}), [{"error": {"message": words}}])
    for _ in range(2):
        with pytest.raises(ContextOverflowError):
            await get().complete(HELLO)


async def test_a_502_inside_a_stream_is_worth_another_try(get, model):
    model.script([{"error": {"code": 502, "message": "Provider returned error"}}])
    with pytest.raises(TransientError):
        await get().complete(HELLO)


@each_api
async def test_a_surrogate_pair_may_be_split_over_events(get, model):
    model.script(says("a\ud83d", "\ude00b", "\ude00c"))
    assert (await get().complete(HELLO)).message.text == "a\N{GRINNING FACE}b\N{REPLACEMENT CHARACTER}c"


@pytest.mark.parametrize("provider", ["anthropic"])
@pytest.mark.parametrize(("seconds", "finishes"), [(1.0, True), (60, False)])
async def test_pings_put_off_the_stall_limit_but_not_for_ever(get, model, seconds, finishes):
    loop = asyncio.get_running_loop()
    now = loop.time()

    async def tick():
        """Time passes only here, once the client has read what was sent."""
        nonlocal now
        await let_tasks_run()
        now += 0.02

    def thinks_unseen():
        for _ in range(int(seconds / 0.02)):
            portal.call(tick)
            yield {"type": "ping"}
        yield from says("At last")

    model.script(thinks_unseen())
    async with BlockingPortal() as portal:
        outcome = nullcontext() if finishes else pytest.raises(ModelError, match="stall_timeout")
        with pytest.MonkeyPatch.context() as patch, outcome:
            patch.setattr(loop, "time", lambda: now)
            assert (await get(stall_timeout=0.4).complete(HELLO)).message.text == "At last"


@each_api
async def test_a_reply_is_put_together(get, model):
    model.script(RICH)
    reply = await get().complete(HELLO)
    assert (reply.message.text, reply.tokens) == ("AB", 34)
    assert called(reply) == [("f", '{"a": 1}'), ("g", '{"b": "\\u00e9"}')]


@each_api
async def test_a_count_of_tokens_may_be_written_as_a_float(get, model):
    model.script([*says("A")[:-1], usage(30.0, 4.0), "[DONE]"])
    assert (await get().complete(HELLO)).tokens == 34


@pytest.mark.parametrize("index", [{"index": 0}, {}])
@pytest.mark.parametrize("finish", [None, "stop", "tool_calls"])
async def test_a_new_id_starts_a_new_call_whatever_the_index_and_finish_reason(get, model, index, finish):
    first, second = piece("f", '{"a"', id="1", **index), piece("g", {"b": 2}, id="2", **index)
    model.script([first, piece(None, ":1}", **index), second, chunk(finish), "[DONE]"])
    assert called(await get().complete(HELLO)) == [("f", '{"a":1}'), ("g", '{"b":2}')]


async def test_content_may_come_in_parts(get, model):
    thinking = {"type": "thinking", "thinking": [{"type": "text", "text": "Hm."}]}
    parts = [thinking, {"type": "text", "text": "A"}, {"type": "reference", "reference_ids": [1]}]
    model.script([chunk(content=parts), *says("B")])
    listener = mock.Mock()
    assert (await get().complete(HELLO, listener)).message.text == "AB"
    assert listener.method_calls == [mock.call.think("Hm."), mock.call.say("A"), mock.call.say("B")]


async def test_broken_arguments_are_kept_for_the_tool_and_not_sent_back(get, model):
    model.script(calls(("f", '{"a": ')))
    reply = await get().complete(HELLO)
    assert called(reply) == [("f", '{"a": ')]
    await get().complete(Request("", [reply.message]))
    assert model.requests[1]["messages"][1]["tool_calls"][0]["function"]["arguments"] == "{}"


async def test_a_server_that_refuses_to_count_is_not_asked_again(get, model):
    model.script(Status(422, {"detail": [{"loc": ["body", "stream_options"], "msg": "Extra inputs"}]}))
    await get().complete(HELLO)
    await get().complete(HELLO)
    assert ["stream_options" in request for request in model.requests] == [True, False, False]


@pytest.mark.parametrize("provider", ["anthropic"])
async def test_an_anthropic_request_is_cached_and_valid_wherever_the_history_began(get, model, monkeypatch):
    monkeypatch.setenv("KEY", "k")
    model.script(RICH)
    first = Request(
        "System",
        [UserMessage("", (Image("image/png", "iVBO"),))],
        [ToolSpec("f", "Does", {"type": "object"})],
    )
    signed = (await get().complete(first)).message
    foreign = AssistantMessage(
        " ", (ToolCall("c0", "f", "{"), ToolCall("a.b:1", "f", "{}")), {"reasoning_content": "x"}
    )
    results = [ToolResult("", "one"), ToolResult("", "two", failed=True)]
    history = [
        *first.messages,
        signed,
        *results,
        foreign,
        *results,
        UserMessage("Go"),
    ]
    await get(api_key_env="KEY").complete(replace(first, messages=history))
    request = model.requests[1]
    assert model.headers[1]["x-api-key"] == "k"
    assert request["messages"][0]["content"][0]["source"]["data"] == "iVBO"
    assert request["messages"][1]["content"][0] == {
        "type": "thinking",
        "thinking": "Hm.",
        "signature": signature(model.requests[0]),
    }
    assert request["tools"] == [{"name": "f", "description": "Does", "input_schema": {"type": "object"}}]
    assert "cache_control" in request["system"][0]
    assert "cache_control" in request["messages"][-1]["content"][-1]


@each_api
@pytest.mark.parametrize(
    ("reply", "words"),
    [
        ([chunk("content_filter"), "[DONE]"], "filter|declined"),
        (Status(200, {"choices": []}), "did not stream"),
        (Status(401, {"error": {"message": "Bad"}}), "401: Bad. No key was sent. Set `model.api_key_env`"),
        (Status(400, [{"error": {"message": "API key not valid"}}]), "model.api_key_env"),
        (Status(404, {"error": "model 'x' not found"}), r"`model.name` \(now 'scripted'\)"),
        (Status(400, {"error": {"message": "x is not a valid model ID"}}), "`model.name`"),
        (Status(429, {"error": {"message": "Pay", "code": "insufficient_quota"}}), "429: Pay"),
        (Status(402, {"error": {"message": "Insufficient credits"}}), "balance"),
        (Status(400, {"error": {"message": "Your credit balance is too low"}}), "account's balance"),
        ([{"error": {"code": 429, "type": "insufficient_quota", "message": "Pay"}}], "Pay"),
        ([{"error": {"type": "invalid_request_error", "message": "Too odd"}}], "mid-reply: Too odd"),
        (Status(500, {"error": "model 'x' not found"}), "`model.name`"),
        (Status(400, from_openrouter("Too odd")), "400: Too odd"),
    ],
)
async def test_failures_that_trying_again_would_not_mend(get, model, reply, words):
    model.script(reply)
    with pytest.raises(ModelError, match=words) as raised:
        await get().complete(HELLO)
    assert not isinstance(raised.value, TransientError)


async def test_a_wrong_key_is_named_and_not_repeated(get, model, monkeypatch):
    monkeypatch.setenv("KEY", "my-own-words")
    model.script(
        Status(401, {"error": "my-own-words is wrong"}), Status(400, {"error": "maximum context length"})
    )
    with pytest.raises(ModelError, match=r"\[redacted\] is wrong. Check the key in \$KEY"):
        await get(api_key_env="KEY").complete(HELLO)
    with pytest.raises(ContextOverflowError):
        await get().complete(HELLO)


@each_api
async def test_a_stalled_stream_is_ended(get, model):
    model.script([chunk(content="A"), STALL])
    with pytest.raises(TransientError, match=r"model\.stall_timeout"):
        await get(stall_timeout=0.3).complete(HELLO)


async def test_keep_alives_do_not_put_off_the_stall_limit(get, model):
    ended = threading.Event()

    def keep_alives():
        while not ended.wait(0.01):
            yield chunk()

    model.script(keep_alives())
    with pytest.raises(ModelError, match="sent nothing"):
        await get(stall_timeout=0.3).complete(HELLO)
    ended.set()


async def test_a_server_that_was_never_there_fails_at_once(get):
    with socket.socket() as unlistening:
        unlistening.bind(("127.0.0.1", 0))
        with pytest.raises(ModelError, match="Cannot reach") as raised:
            await get(base_url=f"http://127.0.0.1:{unlistening.getsockname()[1]}").complete(HELLO)
    assert not isinstance(raised.value, TransientError)


@each_api
@pytest.mark.parametrize(
    ("reply", "wait"),
    [
        ([*TWO_CALLS[:3], CUT], None),
        (TWO_CALLS[:4], None),
        ([chunk(content="A"), {"error": {"type": "overloaded_error", "message": "Full"}}], None),
        ([chunk(content="A"), {"error": {"message": "Upstream connection reset"}}], None),
        (Status(500, "Oops", {"Retry-After": "soon"}), None),
        (Status(429, "Slow", {"Retry-After": 7}), 7),
        (Status(429, quota_exceeded("45.837906927s")), 45.837906927),
        (Status(429, {"error": {"type": "usage_limit_reached", "resets_in_seconds": 14400}}), 14400),
    ],
)
async def test_failures_that_may_pass_and_the_wait_that_they_ask_for(get, model, reply, wait):
    model.script(reply)
    with pytest.raises(TransientError) as raised:
        await get().complete(HELLO)
    assert raised.value.retry_after == wait


async def test_the_wait_may_be_a_date(get, model):
    model.script(Status(529, "Full", {"Retry-After": formatdate(time.time() + 600, usegmt=True)}))
    with pytest.raises(TransientError) as raised:
        await get().complete(HELLO)
    assert 500 < raised.value.retry_after <= 600


@pytest.mark.parametrize("provider", ["anthropic"])
async def test_an_overload_may_follow_an_empty_block(get, model):
    empty = {"type": "content_block_start", "index": 0, "content_block": {"type": "text", "text": ""}}
    model.script([empty, {"error": {"type": "overloaded_error", "message": "Overloaded"}}])
    with pytest.raises(TransientError, match="Overloaded"):
        await get().complete(HELLO)


FIRST, SECOND = TWO_CALLS[:2], TWO_CALLS[2:]
INTERLEAVED = [
    *(chunk(reasoning_content="One."), chunk(content="A"), *FIRST),
    *(chunk(reasoning_content="Two."), chunk(content="B"), *SECOND),
]


@pytest.mark.parametrize(
    ("provider", "reply"),
    [
        ("anthropic", INTERLEAVED),
        ("responses", INTERLEAVED),
        ("openai", [chunk(reasoning="As vLLM "), chunk(reasoning="names it."), *TWO_CALLS]),
        ("openai", [chunk(reasoning_content="As DeepSeek does."), *TWO_CALLS]),
        ("openai", [*in_pieces(0, "Let", " me"), *in_pieces(1, "see."), *TWO_CALLS]),
    ],
)
async def test_reasoning_goes_back_whole_and_in_its_place(get, model, reply):
    model.script(reply)
    stored = msgspec.json.encode((await get().complete(HELLO)).message)
    message = msgspec.json.decode(stored, type=AssistantMessage)
    results = [ToolResult("c0", "1"), ToolResult("c1", "2")]
    grouped = {
        name: kept for name, kept in message.extras.items() if name.startswith(("think", "reasoning_i"))
    }
    with pytest.raises(RejectedError):  # the server does mind
        await get().complete(
            replace(HELLO, messages=[*HELLO.messages, replace(message, extras=grouped), *results])
        )
    reply = await get().complete(replace(HELLO, messages=[*HELLO.messages, message, *results]))
    assert (reply.message.text, len(model.requests)) == ("Done.", 3)


async def test_a_server_that_refuses_its_own_reasoning_is_not_sent_it(get, model):
    model.script(Status(400, {"error": {"message": "messages.1: property 'reasoning' is unsupported"}}))
    await get().complete(Request("", [AssistantMessage("A", extras={"reasoning": "Hm."})]))
    assert ["reasoning" in request["messages"][1] for request in model.requests] == [True, False]
