"""A configured plugin as the gate sees it: one transport, whichever process is behind it just now."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial

import anyio
from anyio.abc import TaskGroup
from msgspec.structs import replace

from core.config.file import ConfigFile
from core.config.home import Home
from core.config.settings import Settings
from core.processes.supervisor import Supervisor
from core.prompts import Answer, Notice, Outcome, Prompt
from core.tasks import backoff
from core.text.redaction import transport_masker
from transport_plugins.api import TransportError
from transport_plugins.hosting.child import Child, StuckError
from transport_plugins.hosting.messages import Start
from transport_plugins.retry import NOTICE_SECONDS

# A process stays this long after its last prompt: the next one is quick, and a late click gets a reply.
_IDLE_SECONDS = 600
_REVIEW_SECONDS = 1
# The pause before a listener's process is started again. It doubles while the process keeps dying.
_FIRST_RESTART_SECONDS = 1
_LONGEST_RESTART_SECONDS = 300
_restart_pauses = partial(backoff, _FIRST_RESTART_SECONDS, _LONGEST_RESTART_SECONDS)


class Hosted:
    """Starts a plugin's process when it is needed, and replaces one that is out of date, stuck or dead."""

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
        self._keeps_listening = False

    async def ask(self, prompt: Prompt) -> Answer | None:
        while True:
            settings = self._config.current()
            if not self._is_on(settings):
                return None  # it was turned off while the prompt waited for `after`
            if problem := settings.transport(self._name).problem:
                raise TransportError(problem)
            child = self._asked_in[prompt.id] = self._child_for(settings)
            with suppress(StuckError):
                return await child.ask(self._as_allowed(prompt))

    async def settled(self, prompt: Prompt, outcome: Outcome) -> None:
        self._last_used = anyio.current_time()
        if child := self._asked_in.pop(prompt.id, None):
            # Plugins know four choices, and `edits` is a grant for the session.
            known = replace(outcome, choice="session") if outcome.choice == "edits" else outcome
            await child.settled(self._as_allowed(prompt), known)

    async def notify(self, notice: Notice) -> None:
        """Send `notice`, and wait until it has gone. Raises TransportError."""
        settings = self._config.current()
        if problem := settings.transport(self._name).problem:
            raise TransportError(problem)
        self._last_used = anyio.current_time()
        with anyio.move_on_after(NOTICE_SECONDS + 30):
            return await self._child_for(settings).notify(notice)
        raise TransportError("Its `notify` did not return.")

    def keep_listening(self) -> None:
        """Keep a process running while replies are on, and start a new one if it dies."""
        if not self._keeps_listening:
            self._keeps_listening = True
            self._tasks.start_soon(self._keep_listening)

    async def _keep_listening(self) -> None:
        pauses = _restart_pauses()
        with suppress(TransportError):  # a bad setting, which the next prompt reports
            while self._takes_replies(settings := self._config.current()):
                child, started = self._child_for(settings), anyio.current_time()
                await child.gone.wait()
                if not child.may_listen:
                    break
                if anyio.current_time() - started > _LONGEST_RESTART_SECONDS:
                    pauses = _restart_pauses()
                await anyio.sleep(next(pauses))
        self._keeps_listening = False

    def _gets_notices(self, settings: Settings) -> bool:
        return self._is_on(settings) and self._name in settings.notifications.transports

    def _takes_replies(self, settings: Settings) -> bool:
        is_usable = not settings.transport(self._name).problem
        return is_usable and settings.notifications.replies and self._gets_notices(settings)

    def _as_allowed(self, prompt: Prompt) -> Prompt:
        """The person's own words go only to a plugin that they chose for notices."""
        return prompt if self._gets_notices(self._config.current()) else replace(prompt, task="")

    def _is_on(self, settings: Settings) -> bool:
        return self._name in settings.transports and settings.transport(self._name).enabled

    def _fingerprint(self, settings: Settings) -> object:
        """What a process has to be replaced for: its settings, and a drop-in plugin's code."""
        code = b""
        with suppress(OSError):
            code = (self._home.plugins_dir / f"{self._name}.py").read_bytes()
        options = settings.transport(self._name).options
        return options, code, self._gets_notices(settings), self._takes_replies(settings)

    def _child_for(self, settings: Settings) -> Child:
        options, fingerprint = settings.transport(self._name).options, self._fingerprint(settings)
        if self._child is None or self._child.stopped or self._child_fingerprint != fingerprint:
            config_dir, state_dir = map(str, self._home)
            away = self._gets_notices(settings), self._takes_replies(settings)
            start = Start(self._name, options, config_dir, state_dir, self._max_outage, *away)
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
        await child.stop_listening()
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
        listens = self._keeps_listening and child.may_listen and self._takes_replies(settings)
        return is_current and (in_use or listens) and child is self._child


async def _wait_until(condition: Callable[[], bool]) -> None:
    while not condition():  # noqa: ASYNC110 (neither the config file nor the clock sends an event)
        await anyio.sleep(_REVIEW_SECONDS)
