"""Passes a reply on as it comes. Pieces that arrive together go out as one, and none is held back."""

import itertools
from collections.abc import Callable
from operator import itemgetter

import anyio

from core.agent.view import View
from core.models.messages import Model, ModelError, Reply, Request
from core.tasks import task_group


async def stream_reply(model: Model, request: Request, view: View, on_said: Callable[[str], None]) -> Reply:
    relay = _Relay(view, on_said)
    result: Reply | ModelError
    async with task_group() as relaying:
        relaying.start_soon(relay.run)
        try:
            result = await model.complete(request, relay)
        except ModelError as error:
            result = error  # what came before it is still shown
        relay.end()
    if isinstance(result, ModelError):
        raise result
    return result


class _Relay:
    """`run` gets its turn only when the reader has to wait for the network, so it finds a batch."""

    def __init__(self, view: View, on_said: Callable[[str], None]) -> None:
        self._view = view
        self._on_said = on_said
        self._waiting: list[tuple[bool, str]] = []
        self._arrived = anyio.Event()
        self._ended = False

    async def say(self, text: str) -> None:
        self._waiting.append((False, text))
        self._arrived.set()

    async def think(self, text: str) -> None:
        self._waiting.append((True, text))
        self._arrived.set()

    def end(self) -> None:
        self._ended = True
        self._arrived.set()

    async def run(self) -> None:
        while self._waiting or not self._ended:
            await self._arrived.wait()
            batch, self._waiting, self._arrived = self._waiting, [], anyio.Event()
            for is_thought, pieces in itertools.groupby(batch, itemgetter(0)):
                text = "".join(map(itemgetter(1), pieces))
                if is_thought:
                    await self._view.think(text)
                else:
                    self._on_said(text)
                    await self._view.say(text)
