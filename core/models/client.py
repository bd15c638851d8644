"""A reply as server-sent events, under a limit on silence and on size."""

import os
from collections.abc import Mapping

import anyio
import httpx2
import msgspec

from core.config.settings import ModelSettings
from core.http import http_client
from core.models.draft import Draft
from core.models.failures import refusal
from core.models.messages import Listener, ModelError, Reply, TransientError
from core.redaction import redact
from core.time_format import format_duration

_CONNECT_SECONDS = 15
# Far above any model's output limit: only a broken server gets here.
_REPLY_BYTES = 256 * 2**20
_EVENT_BYTES = 32 * 2**20
_ERROR_BYTES = 4096
_UNREACHABLE = (httpx2.ConnectError, httpx2.ConnectTimeout, httpx2.UnsupportedProtocol, httpx2.InvalidURL)


def api_key(settings: ModelSettings, usual_variable: str) -> str:
    """The provider's usual variable is for its own server only, so that its key goes nowhere else."""
    variable = settings.api_key_env or ("" if settings.base_url else usual_variable)
    key = os.environ.get(variable, "").strip()
    if not (key.isascii() and key.isprintable()):
        raise ModelError(f"The key in ${variable} holds characters that no key has. Set it again.")
    return key


class ModelClient:
    def __init__(self) -> None:
        # The addresses that refuse to be asked for token counts.
        self.without_usage: set[str] = set()
        self._reached: set[str] = set()
        self._clients: dict[str, httpx2.AsyncClient] = {}

    async def aclose(self) -> None:
        for client in self._clients.values():
            await client.aclose()

    async def stream(
        self,
        url: str,
        headers: Mapping[str, str],
        body: object,
        settings: ModelSettings,
        draft: Draft,
        listener: Listener | None,
    ) -> Reply:
        """Post `body`, and put the reply together in `draft`. Raises ModelError."""
        reading = _Reading(draft, listener, settings.stall_timeout)
        try:
            with reading.silence:
                async with self._client_for(url).stream(
                    "POST",
                    url,
                    headers={"content-type": "application/json", "accept": "text/event-stream", **headers},
                    content=msgspec.json.encode(body),
                ) as response:
                    self._reached.add(url)
                    if not response.is_success:
                        said = await anext(response.aiter_bytes(_ERROR_BYTES), b"")
                        raise refusal(response.status_code, response.headers, said, settings)
                    return await reading.read(response)
        except _UNREACHABLE as error:
            # A server that has answered before is probably restarting. Otherwise the address is wrong.
            kind = TransientError if url in self._reached else ModelError
            fix = "Check that it is running, and `model.base_url`."
            raise kind(redact(f"Cannot reach the model server at {url} ({error}). {fix}")) from error
        except httpx2.HTTPError as error:
            raise reading.broke_off(redact(f" ({error or type(error).__name__})")) from error
        silence = f"The model server sent nothing for {format_duration(settings.stall_timeout)}."
        raise ModelError(f"{silence} If it is only slow, raise `model.stall_timeout`.")

    def _client_for(self, url: str) -> httpx2.AsyncClient:
        if url not in self._clients:
            self._clients[url] = http_client(url, timeout=httpx2.Timeout(None, connect=_CONNECT_SECONDS))
        return self._clients[url]


class _Reading:
    def __init__(self, draft: Draft, listener: Listener | None, stall_timeout: float) -> None:
        # Only a piece of the reply puts this off. A server can send keep-alives for ever.
        self.silence = anyio.move_on_after(stall_timeout)
        self._draft = draft
        self._listener = listener
        self._stall_timeout = stall_timeout
        self._begun = False

    async def read(self, response: httpx2.Response) -> Reply:
        kind = response.headers.get("content-type", "").partition(";")[0].strip()
        if kind.lower() != "text/event-stream":
            raise ModelError(f"The model server did not stream: it sent {kind!r}. Check `model.base_url`.")
        listener = self._listener
        try:
            async for event in httpx2.EventSource(response, _EVENT_BYTES):
                if response.num_bytes_downloaded > _REPLY_BYTES:
                    raise ModelError("The model server's reply has no end. Set `model.max_output_tokens`.")
                if not (event.data and (piece := self._draft.read(event.data))):
                    continue
                self._begun = True
                self._put_off_silence()
                if listener and piece.thought:
                    await listener.think(piece.thought)
                if listener and piece.text:
                    await listener.say(piece.text)
        except httpx2.SSEError as error:
            raise ModelError(f"The model server sent an event of over {_EVENT_BYTES >> 20} MiB.") from error
        except (msgspec.DecodeError, RecursionError) as error:
            fix = "Check `model.provider` and `model.base_url`."
            raise ModelError(f"The model server's reply makes no sense ({error}). {fix}") from error
        except TransientError as error:
            if self._begun:
                raise ModelError(str(error)) from error
            raise
        if (reply := self._draft.finish()) is None:
            raise self.broke_off()
        return reply

    def broke_off(self, cause: str = "") -> ModelError:
        """Once a reply has begun, asking again would show its start twice."""
        kind = ModelError if self._begun else TransientError
        return kind(f"The model server's reply broke off{cause}. Try again.")

    def _put_off_silence(self) -> None:
        deadline = anyio.current_time() + self._stall_timeout
        if deadline > self.silence.deadline:
            self.silence.deadline = deadline + 0.05  # with slack, as moving a timer for each token is slow
