"""The terminal's side of a session: it takes turns, and answers what the server asks."""

import signal
from collections.abc import AsyncIterator, Awaitable, Mapping, Sequence
from contextlib import asynccontextmanager
from enum import IntEnum
from functools import cached_property
from typing import TYPE_CHECKING

import anyio
from anyio.abc import TaskStatus

from acp_server.cli.chat import InterruptError
from acp_server.cli.chat.connection import Connection, open_connection
from acp_server.cli.chat.screen import Screen
from acp_server.editor.form import form_content
from acp_server.editor.permission import APPROVAL_OPTIONS, prompt_from
from acp_server.wire.acp import Json, WithMeta
from acp_server.wire.client_methods import ElicitationResponse, PermissionOutcome, PermissionResponse
from acp_server.wire.received import Commands, TurnEnd, read_update
from core import platform
from core.jsonrpc.dispatch import Dispatcher
from core.jsonrpc.frames import RpcError
from core.prompts import Answer, Prompt
from core.tasks import task_group

if TYPE_CHECKING:
    from acp_server.cli.chat.keyboard import Keyboard

_PAUSE_SECONDS = 0.5


class Exit(IntEnum):
    """How a turn ended, as the exit code of `sayso chat -q`."""

    DONE = 0
    FAILED = 1
    # An action was not allowed, or a question got no answer.
    BLOCKED = 2
    INTERRUPTED = 130


@asynccontextmanager
async def open_chat(
    command: Sequence[str],
    cwd: str,
    *,
    keyboard: bool,
    scripted: bool = False,
    env: Mapping[str, str] | None = None,
) -> AsyncIterator["Chat"]:
    """Start the server `command` for a chat. The caller opens the session.

    Without a `keyboard`, prompts are shown and left to expire. If `scripted`, stdout has only the answer.
    """
    chat = Chat(keyboard=keyboard, scripted=scripted)
    async with open_connection(command, chat.methods, cwd, env) as chat.connection:
        yield chat


class Chat:
    """A conversation in the terminal: sends messages, shows updates and answers prompts."""

    connection: Connection

    def __init__(self, *, keyboard: bool, scripted: bool, is_guest: bool = False) -> None:
        """A guest of a detached session leaves on Ctrl-C, and stops nothing."""
        self.screen = Screen(steps_to_stderr=scripted, reply_to_stderr=scripted and is_guest)
        self.has_left = False
        self._is_guest = is_guest
        self._has_keyboard = keyboard
        self._commands: list[str] = []
        # For the demo: the next approval is shown, and then allowed once.
        self.allows_next = False
        self._one_prompt = anyio.Lock()
        self._typing = anyio.CancelScope()
        self._updated = anyio.Event()
        self.methods = Dispatcher()
        self.methods.on_notification("session/update", Json, self._update)
        self.methods.on_request("session/request_permission", WithMeta, self._permission)
        self.methods.on_request("elicitation/create", WithMeta, self._form)

    @cached_property
    def _keyboard(self) -> "Keyboard":
        """Its library is slow to load, so a session's history is shown first."""
        from acp_server.cli.chat.keyboard import Keyboard

        return Keyboard(lambda: self._commands)

    async def resume(self, session_id: str, cwd: str) -> None:
        """Load an earlier session. Its history is shown only to somebody at the keyboard."""
        with self.screen.replaying(show=self._has_keyboard):
            await self.connection.load_session(session_id, cwd)

    async def converse(self) -> None:
        """Take messages from the keyboard until Ctrl-D."""
        while True:
            text = ""
            try:
                # The scope covers the wait too, or a prompt that came meanwhile would wait for a message.
                with anyio.CancelScope() as self._typing:
                    async with self._one_prompt:
                        text = await self._read_message(self._keyboard)
            except InterruptError:
                continue
            except EOFError:
                return
            if text in ("/exit", "/quit"):
                return
            if text:
                await self.turn(text)

    async def _read_message(self, keyboard: "Keyboard") -> str:
        """Read a message. A turn that was started from elsewhere is shown above it meanwhile."""
        with self.screen.above_input():
            async with task_group() as showing:
                showing.start_soon(self._end_reply_after_pause)
                text = await keyboard.message()
                showing.cancel_scope.cancel()
        return text.strip()

    async def _end_reply_after_pause(self) -> None:
        """Print the last block of such a turn once its updates stop, as nothing else marks its end."""
        while True:
            await self._updated.wait()
            while self._updated.is_set():
                self._updated = anyio.Event()
                await anyio.sleep(_PAUSE_SECONDS)
            self.screen.end_reply()

    async def turn(self, text: str) -> Exit:
        self.screen.output_is_the_answer = text.startswith("/run")
        return await self._until_reply(self.connection.prompt(text))

    async def follow(self) -> Exit:
        """Watch a detached session until it has no turn."""
        return await self._until_reply(self.connection.wait())

    async def _until_reply(self, reply: Awaitable[TurnEnd]) -> Exit:
        try:
            async with task_group() as listening:
                await listening.start(self._cancel_on_interrupt)
                result = await reply
                listening.cancel_scope.cancel()
        except RpcError as error:
            self.screen.say(str(error), "red")
            return Exit.FAILED
        finally:
            with anyio.CancelScope(shield=True):
                async with self._one_prompt:  # a withdrawn prompt first gives the terminal back
                    self.screen.end_turn()
        stop_reason, verdict = result.stop_reason, (result.meta or {}).get("sayso", {})
        # A turn that Sayso cancels for a forbidden step has failed.
        if stop_reason == "cancelled" and not verdict.get("failed"):
            return Exit.INTERRUPTED
        if stop_reason != "end_turn":
            cause = "it reached a limit" if stop_reason.startswith("max_") else stop_reason
            self.screen.say(f"The turn ended early: {cause}.", "red")
        if verdict.get("refused"):
            return Exit.BLOCKED
        return Exit.FAILED if verdict.get("failed") or stop_reason != "end_turn" else Exit.DONE

    async def _cancel_on_interrupt(self, task_status: TaskStatus[None]) -> None:
        if platform.IS_WINDOWS:  # no signal handlers in the event loop: Ctrl-C ends the chat
            task_status.started()
            return
        with anyio.open_signal_receiver(signal.SIGINT) as interrupts:
            task_status.started()
            async for _ in interrupts:
                self._interrupt()

    def _interrupt(self) -> None:
        if self._is_guest:
            self.has_left = True
            self.connection.close()
        else:
            self.connection.cancel()

    async def _update(self, params: Json) -> None:
        match read_update(params):
            case Commands(commands):
                self._commands = [f"/{command.name}" for command in commands]
            case update if update:
                self.screen.update(update)
        self._updated.set()

    async def _permission(self, request: WithMeta) -> PermissionResponse:
        answer = await self._ask(prompt_from(request.meta or {}))
        for choice, (option_id, _) in APPROVAL_OPTIONS.items():
            if answer and answer.reply == choice:
                meta = {"sayso": {"reason": answer.reason}}
                return PermissionResponse(PermissionOutcome("selected", option_id), meta=meta)
        return PermissionResponse(PermissionOutcome("cancelled"))

    async def _form(self, request: WithMeta) -> ElicitationResponse:
        prompt = prompt_from(request.meta or {})
        answer = await self._ask(prompt)
        if answer and answer.values:
            return ElicitationResponse("accept", form_content(prompt.questions, answer.values))
        return ElicitationResponse("decline" if answer else "cancel")

    async def _ask(self, prompt: Prompt) -> Answer | None:
        """The server cancels this request when the prompt expires or is settled elsewhere."""
        self._typing.cancel()  # between turns, one that was started from elsewhere may ask
        async with self._one_prompt:
            with self.screen.asking(prompt):
                if self.allows_next:
                    self.allows_next = False
                    return prompt.answer("once")
                try:
                    if self._has_keyboard:
                        return await self._keyboard.answer(prompt)
                    await anyio.sleep_forever()
                except InterruptError:
                    self._interrupt()
                    await anyio.lowlevel.checkpoint()  # a guest that has left must not dismiss the prompt
        return None
