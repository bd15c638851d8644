"""Follows the agent's mode, and warns when it is one in which the agent stops asking."""

import copy
import re
from dataclasses import replace

from acp_server.editor.session import EditorSession
from acp_server.wire.acp import Json
from acp_server.wrap.json_access import list_at, object_at, text_at
from core.text import code_span, visible

# Matched against a mode's id, in lower case and with only its letters.
_SKIPS_EDITS = re.compile(r"(accept|auto)edits?")
_SKIPS_MORE = re.compile(r"bypass|yolo|auto|dontask|fullaccess|never|danger|skip|allowall|acceptall|^agent$")


class Modes:
    """The mode that the agent is in, and whether the person picked it."""

    def __init__(self, editor: EditorSession) -> None:
        self._cards = editor.cards
        self._gate = editor.gate
        self._current = ""
        self._picked_by_person = ""

    @property
    def person_accepts_edits(self) -> bool:
        """Whether the person picked a mode that skips edits. An agent that announces one does not count."""
        return self._current == self._picked_by_person and bool(_unasked_in(self._current))

    def learn(self, message: Json) -> None:
        """Follow the mode that an update names, or the result of a request that opens the session."""
        if mode := _mode_in(message):
            self._enter(mode)

    def picked(self, params: Json, result: Json) -> None:
        """Follow the editor's `session/set_mode` or `session/set_config_option`."""
        mode = text_at(params, "modeId") or _mode_in(result)
        if mode and mode in (params.get("modeId"), params.get("value")):
            self._picked_by_person = mode
        self._enter(mode or self._current)

    def _enter(self, mode: str) -> None:
        if mode != self._current and (unasked := _unasked_in(mode)):
            self._cards.warn(
                f"The agent is now in {code_span(visible(mode))} mode, where it may {unasked} without "
                "asking. Sayso cannot stop what it is not asked about, and can only record it afterwards."
            )
        self._current = mode
        self._gate.update(replace(self._gate.context, agent_stops_asking="commands" in _unasked_in(mode)))


def stops_asking(opened: Json) -> bool:
    return bool(_unasked_in(_mode_in(opened)))


def with_mode(opened: Json, mode: str) -> Json:
    """The result of `session/new`, as it would be in another mode."""
    opened = copy.deepcopy(opened)
    object_at(opened, "modes")["currentModeId"] = mode
    _mode_picker(opened)["currentValue"] = mode
    return opened


def _mode_picker(message: Json) -> Json:
    options = list_at(message, "configOptions")
    return next((o for o in options if "mode" in (text_at(o, "category"), text_at(o, "id"))), {})


def _mode_in(message: Json) -> str:
    return (
        text_at(message, "currentModeId")
        or text_at(message, "modes", "currentModeId")
        or text_at(_mode_picker(message), "currentValue")
    )


def _unasked_in(mode: str) -> str:
    letters = re.sub(r"[^a-z]", "", mode.rpartition("#")[2].lower())
    if _SKIPS_EDITS.fullmatch(letters):
        return "edit files"
    return "run commands or edit files" if _SKIPS_MORE.search(letters) else ""
