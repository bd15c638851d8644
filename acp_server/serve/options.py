"""The built-in agent's pickers: the mode, the model and its effort, and the approval timeout."""

from typing import TYPE_CHECKING, NamedTuple

from acp_server.editor.modes import MODES
from acp_server.wire.acp import Choice, ConfigOption, Json
from acp_server.wire.agent_methods import Modes
from core.config.settings import Settings
from core.jsonrpc.frames import INVALID_PARAMS, RpcError
from core.session.options import EFFORTS
from core.text.time_format import format_duration

if TYPE_CHECKING:  # `initialize` does not wait for it to load
    from core.session.session import Session

_TIMEOUTS = (30, 60, 300, 900, 3600, 8 * 3600)


class _Option(NamedTuple):
    name: str
    category: str | None
    current: str
    # Each value with its label. Zed shows only the label, so that must make sense alone.
    labels: dict[str, str]


class Options:
    """Shows a session's options as the editor's `Pickers`, and checks what is picked there."""

    def __init__(self, session: "Session") -> None:
        self._session = session

    @property
    def mode_id(self) -> str:
        return self._session.gate.context.mode

    def options(self) -> list[ConfigOption]:
        return [
            ConfigOption(option_id, name, category, current, [Choice(*pair) for pair in labels.items()])
            for option_id, (name, category, current, labels) in self._offered().items()
        ]

    def with_modes(self, opened: Json) -> Json:
        return opened | {"modes": Modes(self.mode_id, list(MODES.values())), "configOptions": self.options()}

    async def pick(self, option_id: str, value: str) -> None:
        options = self._offered()
        if option_id not in options:
            raise RpcError(INVALID_PARAMS, f"There is no option {option_id!r}. Use: {', '.join(options)}.")
        if value not in (labels := options[option_id].labels):
            raise RpcError(
                INVALID_PARAMS, f"{value!r} is no choice of {option_id}. Use: {', '.join(labels)}."
            )
        is_configured = (option_id, value) == ("approval_timeout", _seconds(self._config().approvals.timeout))
        await self._session.pick(option_id, None if is_configured else value)

    def _config(self) -> Settings:
        return self._session.runtime.services.settings(self._session.gate.cwd)

    def _offered(self) -> dict[str, _Option]:
        configured = self._config()
        in_force = self._session.gate.context.override(configured)
        options = {
            "mode": _Option("Mode", "mode", self.mode_id, {mode.id: mode.name for mode in MODES.values()})
        }
        if configured.model.name:
            names = (configured.model.name, *configured.model.alternatives)
            options["model"] = _Option("Model", "model", in_force.model.name, {name: name for name in names})
        timeouts = sorted({*_TIMEOUTS, configured.approvals.timeout, in_force.approvals.timeout})
        labels = {_seconds(timeout): f"Approvals wait {format_duration(timeout)}" for timeout in timeouts}
        current = _seconds(in_force.approvals.timeout)
        options["approval_timeout"] = _Option("Approval timeout", None, current, labels)
        if configured.model.name:
            labels = {effort: f"Reasoning: {effort}" for effort in EFFORTS}
            current = in_force.model.reasoning_effort
            options["reasoning_effort"] = _Option("Reasoning effort", "thought_level", current, labels)
        return options


def _seconds(timeout: float) -> str:
    return str(timeout).removesuffix(".0")
