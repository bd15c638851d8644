"""Real, harmless tries of a model, a server and a transport. A failure is a SaysoError with its fix."""

import inspect
import tempfile
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import anyio
import anyio.to_process

from acp_server.cli.chat.connection import open_connection
from acp_server.wire.dispatch import Dispatcher
from core.config.home import Home
from core.config.settings import ModelSettings, Settings
from core.errors import SaysoError
from core.models.catalog import Models
from core.models.messages import Request, UserMessage
from core.redaction import transport_masker
from transport_plugins import discovery

_MODEL_SECONDS = 90
_PLUGIN_SECONDS = 30


async def try_model(settings: ModelSettings) -> None:
    with anyio.move_on_after(_MODEL_SECONDS):
        async with Models() as models:
            await models.get(settings).complete(Request("Reply with one word.", [UserMessage("Ready?")]))
        return
    raise SaysoError(f"The model did not finish a one-word reply within {_MODEL_SECONDS} seconds. Try again.")


async def try_handshake(command: Sequence[str], env: Mapping[str, str] | None = None) -> str:
    """Start a server as an editor would, and open a session. Returns the name that the agent goes by."""
    with tempfile.TemporaryDirectory(prefix="sayso-") as folder:
        async with open_connection(command, Dispatcher(), folder, env) as connection:
            return connection.agent_name


async def try_transport(home: Home, settings: Settings, name: str) -> None:
    """Load the plugin and give it its settings, in a process that can be killed. Nothing is sent."""
    chosen = settings.transport(name)
    problem = chosen.problem
    try:
        with anyio.fail_after(_PLUGIN_SECONDS):
            problem = problem or await anyio.to_process.run_sync(
                _create, home, name, chosen.options, cancellable=True
            )
    except (TimeoutError, anyio.BrokenWorkerProcess):
        problem = f"It hung or exited while loading. Mend the plugin, or remove `transports.{name}`."
    if problem:
        raise SaysoError(transport_masker(chosen.options, settings.secret_variables)(problem))


def _create(home: Home, name: str, options: dict[str, Any]) -> str:
    async def create(make: Callable[..., object]) -> None:
        if inspect.isawaitable(transport := make(options)):
            await transport

    try:
        anyio.run(create, discovery.find(home, name).load())
    except (Exception, SystemExit) as error:
        return str(error) if isinstance(error, SaysoError) else f"The plugin failed to load: {error!r}"
    return ""
