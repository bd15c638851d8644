"""Commands in the editor's own terminal, under the same promises as in a subprocess."""

import shutil
import signal
import sys
from collections.abc import Collection
from contextlib import suppress

import anyio
from msgspec import Raw

from acp_server.editor.buffers import ANSWER_SECONDS, ask_editor
from acp_server.editor.cards import Cards
from acp_server.editor.client import Client
from acp_server.wire.acp import Json, Message
from acp_server.wire.frames import METHOD_NOT_FOUND, RpcError, encode_call, parse
from core.errors import SaysoError
from core.processes.output import CappedOutput
from core.processes.shell import ARGUMENT_CHARACTERS, NON_INTERACTIVE, Finished
from core.processes.supervisor import Supervisor

# Its arguments are the folder, the command and the variables to drop. Should another client fail to quote
# it, the bracket is a syntax error, and so nothing runs.
_LAUNCHER = '(cd -- "$1" && unset -- "${@:3}" && exec "$BASH" -c -- "$2" bash) </dev/null'
_OUTPUT_BYTES = 2**20


class _Created(Message, frozen=True):
    terminal_id: str


class _Exit(Message, frozen=True):
    exit_code: int | None = None
    signal: str | None = None


class _Output(Message, frozen=True):
    output: str
    truncated: bool = False


def has_usable_terminal(client: Client) -> bool:
    return client.offers("terminal") and client.quirks.quotes_arguments and sys.platform != "win32"


class EditorTerminal:
    def __init__(self, cards: Cards, cwd: str, supervisor: Supervisor) -> None:
        self._cards = cards
        self._updates = cards.updates
        self._peer = cards.updates.client.peer
        self._cwd = cwd
        self._supervisor = supervisor

    async def run(
        self, call_id: str, command: str, secret_variables: Collection[str], timeout: float
    ) -> Finished | None:
        bash = shutil.which("bash")
        # The editor may pass it all to a shell as one argument, with quotes that multiply its length.
        if not bash or len(command) > ARGUMENT_CHARACTERS // 4 or "\0" in command:
            return None
        arguments = ["-c", _LAUNCHER, "bash", self._cwd, command, *sorted(secret_variables)]
        async with self._supervisor.marking() as mark:
            try:
                terminal = await self._create(bash, arguments, NON_INTERACTIVE | mark)
            except RpcError as error:
                if error.code == METHOD_NOT_FOUND:
                    return None
                raise SaysoError(f"The editor could not start the command: {error}") from error
            try:
                self._cards.update(call_id, content=[{"type": "terminal", "terminalId": terminal}])
                return await self._finish(terminal, timeout)
            except RpcError as error:
                raise SaysoError(
                    f"The editor lost track of the command, so it was stopped: {error}"
                ) from error
            finally:
                self._tell("terminal/release", terminal)

    async def _create(self, program: str, arguments: list[str], env: dict[str, str]) -> str:
        params = {
            "sessionId": self._updates.session_id,
            "command": program,
            "args": arguments,
            "cwd": self._cwd,
            "env": [{"name": name, "value": value} for name, value in env.items()],
            "outputByteLimit": _OUTPUT_BYTES,
        }
        with anyio.move_on_after(ANSWER_SECONDS):
            created = await self._peer.request("terminal/create", params, self._created_late)
            return parse(created, _Created).terminal_id
        raise SaysoError(f"The editor did not open a terminal within {ANSWER_SECONDS} seconds.")

    def _created_late(self, result: Raw) -> None:
        with suppress(RpcError):
            terminal = parse(result, _Created).terminal_id
            self._tell("terminal/kill", terminal)
            self._tell("terminal/release", terminal)

    async def _finish(self, terminal: str, timeout: float) -> Finished:
        exit_code = None
        try:
            with anyio.move_on_after(timeout):
                ended = await self._peer.request("terminal/wait_for_exit", self._about(terminal))
                exit_code = _exit_code(parse(ended, _Exit))
        finally:
            if exit_code is None:
                self._tell("terminal/kill", terminal)
        shown = parse(await ask_editor(self._updates, "terminal/output", terminalId=terminal), _Output)
        output = CappedOutput()
        output.add(b"[... the editor dropped the start of the output ...]\n" * shown.truncated)
        output.add(shown.output.encode())
        return Finished(output.text(), exit_code)

    def _tell(self, method: str, terminal: str) -> None:
        """A request whose reply is not awaited, so that a cancelled turn can send it and end at once."""
        self._peer.outbox.add(encode_call(method, self._about(terminal), f"{method}:{terminal}"))

    def _about(self, terminal: str) -> Json:
        return {"sessionId": self._updates.session_id, "terminalId": terminal}


def _exit_code(ended: _Exit) -> int:
    if ended.exit_code is not None:
        return ended.exit_code
    return -signal.Signals.__members__.get(ended.signal or "", signal.SIGTERM)
