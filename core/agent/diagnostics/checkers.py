"""A session's language servers. Each starts with the first edit of a file that it checks."""

from collections import Counter
from functools import partial
from typing import TYPE_CHECKING

import anyio

from core.agent.files.documents import Place
from core.config.settings import LanguageServerSettings
from core.errors import SaysoError
from core.processes.programs import configured_program
from core.processes.spec import CommandSpec
from core.session.session import Session
from core.session.shell import confine_server
from core.tasks import preload

if TYPE_CHECKING:
    from core.agent.diagnostics.client import LanguageServer, Problem

_PROBLEMS_SHOWN = 20
# A server that has failed this often stays off until its settings change.
_FAILURES = 2


class Checkers:
    """Asks the configured language servers what an edit broke."""

    def __init__(self, session: Session) -> None:
        self._session = session
        self._gate = session.gate
        self._running: dict[LanguageServerSettings, tuple[LanguageServer, anyio.CancelScope]] = {}
        self._are_confined = False
        self._failures: Counter[LanguageServerSettings] = Counter()

    def follow_mode(self) -> None:
        """Stop the servers if the session has entered or left `auto`, where they run confined.

        They load plugins and settings from the workspace, which the agent changes unasked there.
        """
        # A mode that was only lowered, as by a failed checkpoint, must not let them out.
        mode = self._gate.context.mode if self._are_confined else self._gate.mode
        if (is_auto := mode == "auto") != self._are_confined:
            self._are_confined = is_auto
            for settings in list(self._running):
                self._stop(settings)

    async def check(self, place: Place, old: str | None, new: str) -> str:
        """What an edit broke, for the model. Empty if nothing, or if no server checks such files."""
        self.follow_mode()
        configured = self._gate.settings.language_servers
        for settings in self._running.keys() - configured.values():
            self._stop(settings)
        reports = []
        for name, settings in configured.items():
            endings = tuple(ending.lstrip("*") for ending in settings.extensions)
            if place.name.endswith(endings) and self._failures[settings] < _FAILURES:
                reports.append(await self._ask(name, settings, place, old, new))
        return "\n\n".join(filter(None, reports))

    async def _ask(
        self, name: str, settings: LanguageServerSettings, place: Place, old: str | None, new: str
    ) -> str:
        try:
            server = await self._server(settings)
            before = await server.diagnose(place.real, old) if old else []
            after = await server.diagnose(place.real, new, saved=True)
        except SaysoError as error:
            if settings in self._running:
                self._stop(settings)
            self._failures[settings] += 1
            self._session.warn(f"The language server `{name}` {error}. Check `language_servers.{name}`.")
            return f"The edit was not checked: {name} {error}."
        if after is None:
            return f"{name} reported nothing in time, so the edit may not have been checked."
        return _report(name, place, before or [], after)

    async def _server(self, settings: LanguageServerSettings) -> "LanguageServer":
        if settings not in self._running:
            await preload("core.agent.diagnostics.client")
            from core.agent.diagnostics.client import LanguageServer

            gate = self._gate
            try:
                argv = (configured_program(settings.command, gate.cwd), *settings.args)
            except OSError as error:
                raise SaysoError(f"could not be started ({error})") from error
            spec = CommandSpec(argv, gate.cwd, unset=gate.settings.secret_variables)
            if self._are_confined:
                spec = await confine_server(self._session, spec)
            server = LanguageServer(settings, gate.cwd)
            run = partial(server.run, self._session.runtime.supervisor, spec)
            self._running[settings] = server, self._session.background.start(run)
        return self._running[settings][0]

    def _stop(self, settings: LanguageServerSettings) -> None:
        self._running.pop(settings)[1].cancel()


def _report(name: str, place: Place, before: "list[Problem]", after: "list[Problem]") -> str:
    """An edit moves lines, so a problem is known by its message and the text of its line."""
    known = Counter((problem.message, problem.code) for problem in before)
    fresh = []
    for problem in after:
        known[problem.message, problem.code] -= 1
        if known[problem.message, problem.code] < 0:
            fresh.append(problem)
    lines = [f"{place.name}:{problem.line}: {problem.message}" for problem in fresh[:_PROBLEMS_SHOWN]]
    if len(fresh) > len(lines):
        lines.append(f"[and {len(fresh) - len(lines)} more]")
    return "\n".join([f"New problems, according to {name}:", *lines]) if lines else ""
