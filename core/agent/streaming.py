"""Passes a reply on as it comes. Pieces that arrive together go out as one."""

import itertools
from operator import itemgetter

import anyio
from msgspec.structs import replace

from core.agent.context import AgentContext
from core.models.messages import Model, ModelError, Reply, Request
from core.tasks import task_group


class ReplyStream:
    """Shows one reply, over as many tries as it takes. What a broken try has shown is not shown again."""

    def __init__(self, agent: AgentContext) -> None:
        self._agent = agent
        self._said, self._thought = _Unrepeated(), _Unrepeated()
        # Each piece is marked with whether it is a thought.
        self._waiting: list[tuple[bool, str]] = []
        self._arrived = anyio.Event()
        self._ended = False

    async def read(self, model: Model, request: Request) -> Reply:
        """Try once. The reply's text leaves out what it repeats of earlier tries. Raises ModelError."""
        self._ended, shown = False, self._said.begin_try()
        self._thought.begin_try()
        result: Reply | ModelError
        async with task_group() as relaying:
            relaying.start_soon(self._relay)
            try:
                result = await model.complete(request, self)
                self._waiting.append((False, self._said.held))
            except ModelError as error:
                result = error  # what came before it is still shown
            self._ended = True
            self._arrived.set()
        if isinstance(result, ModelError):
            raise result
        return replace(result, message=replace(result.message, text=result.message.text.removeprefix(shown)))

    def say(self, text: str) -> None:
        self._waiting.append((False, self._said.add(text)))
        self._arrived.set()

    def think(self, text: str) -> None:
        self._waiting.append((True, self._thought.add(text)))
        self._arrived.set()

    async def _relay(self) -> None:
        """This gets its turn only when the reader has to wait for the network, so it finds a batch."""
        while self._waiting or not self._ended:
            await self._arrived.wait()
            batch, self._waiting, self._arrived = self._waiting, [], anyio.Event()
            for is_thought, pieces in itertools.groupby(batch, itemgetter(0)):
                if text := "".join(map(itemgetter(1), pieces)):
                    await self._pass_on(text, is_thought=is_thought)

    async def _pass_on(self, text: str, *, is_thought: bool) -> None:
        agent, session = self._agent, self._agent.session
        if not is_thought:
            agent.conversation.add_to_reply(text)
        if not agent.is_sub_agent:
            (session.log.think if is_thought else session.log.say)(text)
            await session.clients.drain()


class _Unrepeated:
    """Filters the pieces of a text whose new try may start by repeating the earlier ones."""

    def __init__(self) -> None:
        # The start of this try, for as long as it matches what was shown.
        self.held = ""
        self._shown: list[str] = []
        self._expected = ""

    def begin_try(self) -> str:
        """Return what has been shown so far."""
        self.held, self._expected = "", "".join(self._shown)
        return self._expected

    def add(self, piece: str) -> str:
        """Take in a piece, and return what there is to show."""
        if self._expected:
            self.held += piece
            if self._expected.startswith(self.held) and self.held != self._expected:
                return ""
            piece, self.held, self._expected = self.held.removeprefix(self._expected), "", ""
        self._shown.append(piece)
        return piece
