"""Turns `transports` in the config into the routes that a prompt takes."""

import logging
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from functools import partial
from typing import TYPE_CHECKING

import anyio

from core.config.file import ConfigFile
from core.config.settings import Settings
from core.gate.inbox import INBOX, Inbox
from core.gate.transport import EDITOR, Route
from core.processes.supervisor import Supervisor
from core.prompts import Notice
from core.store.state import State
from core.tasks import BackgroundTasks, task_group
from transport_plugins.api import TransportError

if TYPE_CHECKING:
    from transport_plugins.hosting.hosted import Hosted

log = logging.getLogger(__name__)

# How long an exiting process waits for the notices that are still on their way.
_LAST_NOTICE_SECONDS = 5


@asynccontextmanager
async def open_transports(
    state: State, config: ConfigFile, supervisor: Supervisor, *, max_outage: float | None = None
) -> AsyncIterator["Transports"]:
    """A plugin's process starts with its first prompt. `max_outage` limits its retries, in seconds."""
    async with task_group() as tasks:
        plugins: dict[str, Hosted] = {}
        notices = BackgroundTasks(tasks)

        def plugin(name: str) -> "Hosted":
            from transport_plugins.hosting.hosted import Hosted

            if name not in plugins:
                plugins[name] = Hosted(name, state.home, config, supervisor, tasks, max_outage)
            return plugins[name]

        try:
            yield Transports(Inbox(state), plugin, notices)
        finally:
            with anyio.move_on_after(_LAST_NOTICE_SECONDS):
                await notices.wait_for_all()
        tasks.cancel_scope.cancel()


class Transports:
    """One process's transports: gives the gate its routes, and sends the notices."""

    def __init__(self, inbox: Inbox, plugin: Callable[[str], "Hosted"], notices: BackgroundTasks) -> None:
        self.inbox = inbox
        self.plugin = plugin
        self._notices = notices

    def notify(self, settings: Settings, notice: Notice) -> None:
        """Start sending `notice` to each plugin in `notifications.transports`, without waiting."""
        for name in _notified(settings):
            self._notices.start(partial(self._send, name, notice))

    def listen_for_replies(self, settings: Settings) -> None:
        """With `notifications.replies` on, keep those plugins listening for as long as this process lives."""
        for name in _notified(settings) if settings.notifications.replies else ():
            self.plugin(name).keep_listening()

    def routes(self, settings: Settings) -> list[Route]:
        """Every route but the editor's."""
        routes = [Route(name, self.plugin(name), settings.transport(name).after) for name in _on(settings)]
        return [*routes, self.inbox.as_route()] if settings.transport(INBOX).enabled else routes

    async def _send(self, name: str, notice: Notice) -> None:
        try:
            await self.plugin(name).notify(notice)
        except TransportError as error:
            log.warning("%s did not send a notice: %s", name, error)


def _on(settings: Settings) -> list[str]:
    """The plugins that are turned on."""
    return [
        name for name, each in settings.transports.items() if each.enabled and name not in (EDITOR, INBOX)
    ]


def _notified(settings: Settings) -> list[str]:
    return [name for name in _on(settings) if name in settings.notifications.transports]
