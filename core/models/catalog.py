"""Finds the model that the settings name."""

from typing import TYPE_CHECKING, Self

from core.config.settings import ModelSettings
from core.models.addresses import api_of
from core.models.messages import Model

if TYPE_CHECKING:
    from core.models.connection import Connection

HOW_TO_SET_UP = """\
No model is set up yet. Run `sayso setup`, or name one on any Chat Completions server. The next message \
will use it:

```
sayso config set model.base_url http://localhost:11434/v1
sayso config set model.name qwen3-coder
```

If the server needs a key, set `model.api_key_env` to the name of the variable that holds it. \
`/run`, `/ask` and `/help` work without a model."""
SMALL_WINDOW_ADVICE = (
    "Give the server a larger window (for Ollama, set OLLAMA_CONTEXT_LENGTH=64000), and set "
    "`model.context_window` to match."
)


class Models:
    """Keeps connections open between requests. Nothing is imported until a model is used."""

    def __init__(self) -> None:
        self._connections: dict[str, Connection] = {}

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        for connection in self._connections.values():
            await connection.aclose()

    def get(self, settings: ModelSettings) -> Model:
        """A model that tries each request once. `core.session.retries` tries again."""
        match api_of(settings):
            case "messages":
                from core.models.anthropic import AnthropicMessages

                return AnthropicMessages(self._connections, settings)
            case "responses":
                from core.models.responses import Responses

                return Responses(self._connections, settings)
            case "chat_completions":
                from core.models.chat_completions import ChatCompletions

                return ChatCompletions(self._connections, settings)
