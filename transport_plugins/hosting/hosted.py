"""A configured plugin as the gate sees it: one transport, whichever process is behind it just now."""

from collections.abc import Callable
from contextlib import suppress

import anyio
from anyio.abc import TaskGroup

from core.config.file import ConfigFile
from core.config.home import Home
from core.config.settings import Settings
from core.processes.supervisor import Supervisor
from core.prompts import Answer, Outcome, Prompt
from core.redaction import transport_masker
from transport_plugins.api import TransportError
from transport_plugins.hosting.child import Child, StuckError
from transport_plugins.hosting.messages import Start

# A process stays this long after its last prompt: the next one is quick, and a late click gets a reply.
_IDLE_SECONDS = 600
_REVIEW_SECONDS = 1


class Hosted:
    def __init__(
        self,
        name: str,
        home: Home,
        config: ConfigFile,
        supervisor: Supervisor,
        tasks: TaskGroup,
        max_outage: float | None,
    ) -> None:
        self._name = name
        self._home = home
        self._config = config
        self._supervisor = supervisor
        self._tasks = tasks
        self._max_outage = max_outage
        self._child: Child | None = None
        self._child_fingerprint: object = None
        self._asked_in: dict[str, Child] = {}
        self._last_used = anyio.current_time()

    async def ask(self, prompt: Prompt) -> Answer | None:
        while True:
            settings = self._config.current()
            if not self._is_on(settings):
                return None  # it was turned off while the prompt waited for `after`
            if problem := settings.transport(self._name).problem:
                raise TransportError(problem)
            child = self._asked_in[prompt.id] = self._child_for(settings)
            with suppress(StuckError):
                return await child.ask(prompt)

    async def settled(self, prompt: Prompt, outcome: Outcome) -> None:
        self._last_used = anyio.current_time()
        if child := self._asked_in.pop(prompt.id, None):
            await child.settled(prompt, outcome)

    def _is_on(self, settings: Settings) -> bool:
        return self._name in settings.transports and settings.transport(self._name).enabled

    def _fingerprint(self, settings: Settings) -> object:
        """What a process has to be replaced for: its settings, and a drop-in plugin's code."""
        code = b""
        with suppress(OSError):
            code = (self._home.plugins_dir / f"{self._name}.py").read_bytes()
        return settings.transport(self._name).options, code

    def _child_for(self, settings: Settings) -> Child:
        options, fingerprint = settings.transport(self._name).options, self._fingerprint(settings)
        if self._child is None or self._child.stopped or self._child_fingerprint != fingerprint:
            config_dir, state_dir = map(str, self._home)
            start = Start(self._name, options, config_dir, state_dir, self._max_outage)
            self._child = Child(start, transport_masker(options, settings.secret_variables))
            self._child_fingerprint = fingerprint
            self._tasks.start_soon(self._child.run, self._supervisor)
            self._tasks.start_soon(self._retire_in_time, self._child)
        return self._child

    async def _retire_in_time(self, child: Child) -> None:
        """Once its settings are out of date, a process takes no more clicks, and ends with its prompts."""
        await _wait_until(lambda: child.stopped or not self._is_wanted(child))
        if child.stopped:
            return
        child.stop_listening()
        if self._child is child:
            self._child = None
        settings = self._config.current()
        if self._asked_in and self._is_on(settings) and not settings.transport(self._name).problem:
            with suppress(TransportError):  # the next prompt reports it
                self._child_for(settings)  # to listen in its place
        await _wait_until(lambda: child.stopped or not child.is_busy)
        child.stop()

    def _is_wanted(self, child: Child) -> bool:
        settings = self._config.current()
        is_current = self._is_on(settings) and self._fingerprint(settings) == self._child_fingerprint
        in_use = bool(self._asked_in) or anyio.current_time() < self._last_used + _IDLE_SECONDS
        return is_current and in_use and child is self._child


async def _wait_until(condition: Callable[[], bool]) -> None:
    while not condition():  # noqa: ASYNC110 (neither the config file nor the clock sends an event)
        await anyio.sleep(_REVIEW_SECONDS)
