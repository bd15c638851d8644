"""Puts together the parts of a server process, and takes them apart in the right order."""

import gc
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import anyio
from anyio.abc import TaskGroup
from msgspec.structs import replace

from acp_server.wire.stdio import Stdio
from core.away.board import open_board
from core.config.file import ConfigFile
from core.config.home import Home
from core.config.settings import Settings, Surface
from core.gate.gate import open_gate
from core.gate.policy_context import policy_context
from core.gate.reviewer import reviewer_clears
from core.gate.services import GateServices
from core.jsonrpc.peer import Peer
from core.logs import log_to_file
from core.models.catalog import Models
from core.platform import STOP_SIGNALS
from core.policy.decide import warm_up
from core.processes.supervisor import Supervisor
from core.session.runtime import Runtime
from core.store.database import StoreError
from core.store.state import State
from core.tasks import task_group
from transport_plugins.registry import Transports, open_transports

if TYPE_CHECKING:
    from core.session.session import Session

_HANDSHAKE_SECONDS = 0.5


@asynccontextmanager
async def open_services(
    state: State, config: ConfigFile, supervisor: Supervisor, models: Models
) -> AsyncIterator[tuple[GateServices, Transports]]:
    """Open the gate and its transports. This needs no editor, and leaves stdio alone."""

    def settings(cwd: str) -> Settings:
        return config.current().for_folder(cwd)

    async with open_transports(state, config, supervisor) as transports, open_gate(state) as gate:
        yield GateServices(gate, settings, transports.routes, partial(reviewer_clears, models)), transports


@asynccontextmanager
async def open_editor() -> AsyncIterator[Peer]:
    """Take over stdio for the editor. A signal to stop closes the connection, as the end of input does."""
    stdio = Stdio()
    editor = Peer(stdio, stdio)
    async with task_group() as listening:
        listening.start_soon(on_stop_signal, editor.close)
        yield editor
        listening.cancel_scope.cancel()


@asynccontextmanager
async def ending_with(editor: Peer, sessions: Callable[[], list["Session"]]) -> AsyncIterator[TaskGroup]:
    """Close a server's open sessions once the block has served their editor.

    Yields a group for their tasks, which outlive the connection so that turns can end in order.
    """

    def shut_down() -> None:
        for session in sessions():
            session.shut_down("its editor or terminal was closed")

    editor.on_close = shut_down
    async with task_group() as background:
        try:
            yield background
        finally:
            with anyio.CancelScope(shield=True):
                async with task_group() as closing:  # side by side, so that they share their waits
                    for session in sessions():
                        closing.start_soon(session.close)
            background.cancel_scope.cancel()


@asynccontextmanager
async def open_runtime(
    surface: Surface, *, yolo: bool, config: ConfigFile | None = None
) -> AsyncIterator[Runtime]:
    """Open all that the sessions of a process share."""
    home = Home.find()
    log_to_file(home)
    config = config or ConfigFile(home.config_file)
    with State(home) as state, Supervisor(home) as supervisor:
        async with task_group() as background:
            background.start_soon(_warm_up, state)
            async with (
                Models() as models,
                open_services(state, config, supervisor, models) as (services, transports),
                open_board(state) as board,
            ):
                services = replace(services, surface=surface, yolo=yolo)
                yield Runtime(config, state, supervisor, models, services, board, transports)
            background.cancel_scope.cancel()


async def _warm_up(state: State) -> None:
    """Load what the first prompt needs once the handshake is over, while the person is still typing."""
    await anyio.sleep(_HANDSHAKE_SECONDS)
    with suppress(StoreError, OSError):  # the first decision meets it again, and reports it
        likely = policy_context(state, Settings(), str(Path.cwd()))  # editors start Sayso in the project
        await anyio.to_thread.run_sync(warm_up, likely, abandon_on_cancel=True)
    gc.set_threshold(700)  # Python's default again. With more, closed sessions pile up and fragment the heap


async def on_stop_signal(stop: Callable[[], None]) -> None:
    if STOP_SIGNALS:
        with anyio.open_signal_receiver(*STOP_SIGNALS) as signals:
            async for _ in signals:
                stop()
