"""Turns `transports` in the config into the routes that a prompt takes."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from core.config.file import ConfigFile
from core.config.settings import Settings
from core.gate.inbox import INBOX, Inbox
from core.gate.transport import Route
from core.processes.supervisor import Supervisor
from core.store.state import State


@asynccontextmanager
async def open_transports(
    state: State, config: ConfigFile, supervisor: Supervisor
) -> AsyncIterator["Transports"]:
    yield Transports(Inbox(state))


class Transports:
    def __init__(self, inbox: Inbox) -> None:
        self._inbox = inbox

    def routes(self, settings: Settings) -> list[Route]:
        """Every route but the editor's."""
        return [self._inbox.as_route()] if settings.transport(INBOX).enabled else []
