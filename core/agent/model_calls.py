"""Gets the model's next reply for a conversation, and keeps that conversation one that the server takes."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from msgspec.structs import replace

from core.agent import compaction
from core.agent.context import AgentContext
from core.agent.conversation import CHARACTERS_PER_TOKEN, estimate_tokens
from core.agent.images import with_fewer_images, without_images
from core.agent.streaming import ReplyStream
from core.errors import SaysoError
from core.models.catalog import SMALL_WINDOW_ADVICE
from core.models.messages import (
    ContextOverflowError,
    EmptyReplyError,
    Listener,
    RejectedError,
    Reply,
    Request,
    ToolSpec,
    TransientError,
    without_reasoning,
)
from core.session.events import Compacting, ContextUsed
from core.session.log import new_message_id
from core.session.retries import Retries
from core.store.live import Usage
from core.text.display import code_span

# Below this many tokens, a low count may be the estimate's fault.
_LEAST_TOKENS_TO_COMPARE = 6000
_BLAMES_REASONING = r"(?i)thinking|signature|reasoning|encrypted"
_BLAMES_TOOLS = r"(?i)schema|\btools\b|function"
_BLAMES_HISTORY = r"(?i)\bmessages\b|\brole|\binput[.\[]|tool[_ ](use|call|result|output)|function[_ ]call"


class ModelCalls:
    """One conversation's requests to the session's model. Its methods raise ModelError.

    Each request counts towards the turn's limits, and pauses the turn while the server is in trouble.
    """

    def __init__(self, agent: AgentContext) -> None:
        self._agent = agent
        self._session = agent.session
        self._gate = agent.session.gate
        self._conversation = agent.conversation
        self._refused_tools: set[str] = set()
        self._warned_of_window = False

    async def next_reply(self, tools: Sequence[ToolSpec]) -> Reply:
        """Stream the reply, and add it to the conversation. At a limit, the turn is cancelled instead."""
        self._session.limits.begin_step()
        await self._session.limits.go_on()
        conversation, window = self._conversation, self._gate.settings.model.context_window
        if fewer := with_fewer_images(conversation.messages):
            conversation.rewrite(fewer)
        if conversation.tokens + len(conversation.system) // CHARACTERS_PER_TOKEN > window * compaction.FULL:
            await self.compact()
        try:
            reply = await self._stream(self._request(tools))
        except ContextOverflowError:
            if not await self.compact():
                raise
            reply = await self._stream(self._request(tools))
        except RejectedError as error:
            reply = await self._recover(self._request(tools), error)
        if reply.message.text or reply.message.calls:
            conversation.add(reply.message)
        self._count(reply.tokens, window)
        return reply

    async def complete(self, request: Request, listener: Listener | None = None) -> Reply:
        """Try a request once, and count what it used."""
        session = self._session
        reply = await session.runtime.models.get(self._gate.settings.model).complete(request, listener)
        session.count(Usage(reply.input_tokens, reply.output_tokens, reply.cost, "USD"))
        if not reply.tokens:
            session.limits.unreported_tokens += self._conversation.tokens + estimate_tokens(reply.message)
        if not (reply.message.text.strip() or reply.message.calls or reply.cut_short):
            raise EmptyReplyError("The model sent an empty reply.")
        return reply

    async def compact(self, focus: str = "", *, everything: bool = False) -> bool:
        """Replace the older messages with a summary. Returns False if there is nothing to gain."""
        conversation, window = self._conversation, self._gate.settings.model.context_window
        older, recent = compaction.split(conversation.messages, window, everything=everything)
        if not older:
            return False
        before = conversation.tokens
        with self._compacting():
            conversation.rewrite([await compaction.summarise(self._ask, older, window, focus), *recent])
        self._agent.note(
            f"Compacted the conversation, from about {before:,} tokens to {conversation.tokens:,}."
        )
        self._show_usage(conversation.tokens, window)
        return True

    @contextmanager
    def _compacting(self) -> Iterator[None]:
        """Show that the history is being summarised, and how that ends."""
        compaction_id = new_message_id()
        ending = Compacting(compaction_id, "cancelled")
        self._agent.show(Compacting(compaction_id, "in_progress"))
        try:
            yield
            ending = Compacting(compaction_id, "completed")
        except SaysoError as error:
            ending = Compacting(compaction_id, "failed", str(error))
            raise
        finally:
            self._agent.show(ending)

    def _show_usage(self, tokens: int, window: int) -> None:
        used = self._session.summary.usage
        self._agent.show(ContextUsed(max(0, tokens), window, used.cost, used.currency))

    async def _recover(self, rejected: Request, error: RejectedError) -> Reply:
        """Try each remedy once. The conversation changes only if one works."""
        for description, request in _remedies(rejected, str(error)):
            self._agent.note(f"{error} Trying again {description}.")
            try:
                reply = await self._stream(request)
            except RejectedError:
                continue
            self._refused_tools |= {tool.name for tool in rejected.tools if tool not in request.tools}
            if request.messages != rejected.messages:
                self._conversation.rewrite(request.messages)
            return reply
        raise error

    def _request(self, tools: Sequence[ToolSpec]) -> Request:
        usable = [tool for tool in tools if tool.name not in self._refused_tools]
        return Request(self._conversation.system, list(self._conversation.messages), usable)

    async def _stream(self, request: Request) -> Reply:
        conversation, retries = self._conversation, Retries(self._session)
        stream = ReplyStream(self._agent)
        while True:
            try:
                return await stream.read(self, request)
            except TransientError as error:
                await retries.wait(error)
                added = conversation.resume(was_empty=isinstance(error, EmptyReplyError))
                request = replace(request, messages=[*request.messages, *added])

    async def _ask(self, request: Request) -> Reply:
        """Get a reply that nobody sees."""
        retries = Retries(self._session)
        while True:
            try:
                return await self.complete(request)
            except TransientError as error:
                await retries.wait(error)

    def _count(self, counted: int, window: int) -> None:
        conversation = self._conversation
        conversation.counted(counted)
        self._show_usage(counted or conversation.tokens, window)
        sent = conversation.tokens
        if sent > _LEAST_TOKENS_TO_COMPARE and 1000 < counted < sent * 0.6 and not self._warned_of_window:
            self._warned_of_window = True
            self._session.warn(
                f"The server read {counted:,} of about {sent:,} tokens, so it probably drops the rest. "
                f"{SMALL_WINDOW_ADVICE}"
            )


def _remedies(request: Request, error: str) -> Iterator[tuple[str, Request]]:
    """The requests to try in place of a rejected one, which would otherwise fail every later turn too.

    Those that give up least come first. Each has a phrase, such as "without the images".
    """
    messages = list(request.messages)
    plain = without_reasoning(messages)
    if plain != messages and re.search(_BLAMES_REASONING, error):
        yield "without the model's earlier reasoning", replace(request, messages=plain)
    if blamed := _blamed_tools(request, error):
        tools = [tool for tool in request.tools if tool.name not in blamed]
        yield f"without {', '.join(map(code_span, blamed))}", replace(request, tools=tools)
    if (no_images := [without_images(each, "this model did not take it") for each in plain]) != plain:
        yield "without the images", replace(request, messages=no_images)
    if len(messages) > 1 and re.search(_BLAMES_HISTORY, error):
        retold = compaction.as_one_message(messages)
        yield "with the history as plain text", replace(request, messages=[retold])


def _blamed_tools(request: Request, error: str) -> list[str]:
    """The MCP tools that an error names or numbers. If it blames a tool but says not which, all of them."""
    if not re.search(_BLAMES_TOOLS, error):
        return []
    numbers = set(map(int, re.findall(r"(?:tools|function_declarations)[.\[](\d{1,6})", error)))
    words = set(re.findall(r"[\w-]+", error))
    outside = {n: tool.name for n, tool in enumerate(request.tools) if tool.name.startswith("mcp__")}
    named = [name for name in outside.values() if name in words]
    return named or [name for n, name in outside.items() if n in numbers] or list(outside.values())
