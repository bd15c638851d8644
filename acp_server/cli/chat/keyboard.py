"""What the person types: messages, and answers under a countdown."""

import re
import time
from collections.abc import Callable, Sequence

from prompt_toolkit import PromptSession
from prompt_toolkit.completion import WordCompleter
from prompt_toolkit.formatted_text import StyleAndTextTuples
from prompt_toolkit.input.typeahead import clear_typeahead
from prompt_toolkit.validation import Validator

from acp_server.wire.acp import Json
from core.config.wording import format_countdown

_KEYS = {"deny": "n", "allow_once": "y", "allow_session": "s", "allow_always": "a"}
_WORDS = {"no": "n", "yes": "y", "session": "s", "always": "a"}


class InterruptError(Exception):
    """Ctrl-C. An event loop would take KeyboardInterrupt as the end of the program."""


class Keyboard:
    def __init__(self) -> None:
        self.commands: list[str] = []
        completer = WordCompleter(lambda: self.commands, sentence=True)
        self._messages = PromptSession[str](
            completer=completer, interrupt_exception=InterruptError, reserve_space_for_menu=0
        )

    async def message(self) -> str:
        """Raises EOFError or InterruptError."""
        return await self._messages.prompt_async([("bold ansicyan", "\n> ")], handle_sigint=False)

    async def pick(self, options: Sequence[Json], expires_at: float) -> Json:
        """The response to a permission request. Enter alone picks nothing."""
        keyed = {_KEYS.get(option["optionId"], str(n)): option for n, option in enumerate(options, 1)}

        def read(line: str) -> tuple[str, str]:
            word, _, reason = line.strip().partition(" ")
            return _WORDS.get(word.lower(), word.lower()), reason.strip()

        def is_valid(line: str) -> bool:
            key, reason = read(line)
            return key in keyed and (key == "n" or not reason)

        menu = [
            f"  {key}  {option['name']}{' (a reason may follow)' * (key == 'n')}"
            for key, option in keyed.items()
        ]
        key, reason = read(await self._line(menu, expires_at, is_valid, f"Type one of: {', '.join(keyed)}"))
        outcome = {"outcome": "selected", "optionId": keyed[key]["optionId"]}
        return {"outcome": outcome, "_meta": {"sayso": {"reason": reason}}}

    async def fill(self, schema: Json, expires_at: float) -> Json:
        """The response to one of Sayso's forms, where `NAME_other` takes a person's own words for `NAME`."""
        fields, content = schema["properties"], {}
        names = [name for name in fields if not name.endswith("_other")]
        for name in names:
            heading = [fields[name]["title"]] if len(names) > 1 else []
            content.update(await self._field(name, fields, heading, expires_at))
        return {"action": "accept", "content": content} if content else {"action": "decline"}

    async def _field(self, name: str, fields: Json, heading: list[str], expires_at: float) -> Json:
        several = fields[name]["type"] == "array"
        choices = fields[name].get("items", fields[name]).get("enum", [])
        words_go_in = f"{name}_other" if choices else name

        def picks(line: str) -> list[str]:
            numbered = {str(n): choice for n, choice in enumerate(choices, 1)}
            words = [line.strip()] if line.strip() in choices else re.split(r"[,\s]+", line.strip())
            found = [word if word in choices else numbered.get(word, "") for word in words]
            return found if all(found) and (several or len(found) == 1) else []

        def is_valid(line: str) -> bool:
            return bool(line.strip() == "-" or picks(line) or (line.strip() and words_go_in in fields))

        ways = ["numbers" if several else "a number"] * bool(choices) + ["your own words"] * (
            words_go_in in fields
        )
        hint = f"Type {' or '.join(ways)}; - skips."
        menu = [*heading, *(f"  {n}  {choice}" for n, choice in enumerate(choices, 1)), hint]
        line = (await self._line(menu, expires_at, is_valid, hint)).strip()
        if picked := picks(line):
            return {name: picked if several else picked[0]}
        return {} if line == "-" else {words_go_in: line}

    async def _line(
        self, menu: list[str], expires_at: float, is_valid: Callable[[str], bool], hint: str
    ) -> str:
        def message() -> StyleAndTextTuples:
            return [
                ("", "\n".join(menu)),
                ("bold ansiyellow", f"\n{format_countdown(expires_at - time.time())} left > "),
            ]

        session = PromptSession[str](
            message,
            validator=Validator.from_callable(is_valid, hint),
            validate_while_typing=False,
            refresh_interval=0.25,
            erase_when_done=True,
            interrupt_exception=InterruptError,
            eof_exception=InterruptError,
        )
        # Keys that were pressed before the prompt was there are not an answer to it.
        clear_typeahead(session.input)
        with session.input.raw_mode():
            while session.input.read_keys():
                pass
        return await session.prompt_async(handle_sigint=False)
