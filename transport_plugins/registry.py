"""Turns `transports` in the config into the routes that a prompt takes."""

from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from functools import cache

from core.config.file import ConfigFile
from core.config.settings import Settings
from core.gate.inbox import INBOX, Inbox
from core.gate.session import EDITOR
from core.gate.transport import Route, Transport
from core.processes.supervisor import Supervisor
from core.store.state import State
from core.tasks import task_group


@asynccontextmanager
async def open_transports(
    state: State, config: ConfigFile, supervisor: Supervisor, *, max_outage: float | None = None
) -> AsyncIterator["Transports"]:
    """A plugin's process starts with its first prompt. `max_outage` limits its retries, in seconds."""
    async with task_group() as tasks:

        @cache
        def plugin(name: str) -> Transport:
            from transport_plugins.hosting.hosted import Hosted

            return Hosted(name, state.home, config, supervisor, tasks, max_outage)

        yield Transports(Inbox(state), plugin)
        tasks.cancel_scope.cancel()


class Transports:
    def __init__(self, inbox: Inbox, plugin: Callable[[str], Transport]) -> None:
        self.inbox = inbox
        self.plugin = plugin

    def routes(self, settings: Settings) -> list[Route]:
        """Every route but the editor's."""
        routes = [
            Route(name, self.plugin(name), chosen.after)
            for name, chosen in settings.transports.items()
            if chosen.enabled and name not in (EDITOR, INBOX)
        ]
        return [*routes, self.inbox.as_route()] if settings.transport(INBOX).enabled else routes
