"""Puts the process of a detached session together, and takes it apart in the right order.

It runs an ordinary server, for the built-in agent or a wrapped one. That server's editor is the `Host`,
which never leaves. The real clients come and go on a socket, each as a `Guest`.
"""

import os
import socket
from collections.abc import Callable, Coroutine, Sequence
from functools import partial
from pathlib import Path

import anyio
from anyio.abc import SocketStream
from msgspec.structs import replace

from acp_server.host.guest import serve_guest
from acp_server.host.host import Host
from acp_server.host.job import OriginsConfig, OriginsGrants
from acp_server.runtime import on_stop_signal, open_runtime
from core.checkouts.checkout import Checkout
from core.config.home import Home
from core.config.settings import Surface
from core.jsonrpc.peer import Peer
from core.session.overview import SIGNALLED
from core.session.runtime import Runtime
from core.tasks import task_group


async def run_host(
    serve: Callable[[Runtime, Peer], Coroutine[None, None, None]],
    agent_flags: Sequence[str],
    surface: Surface,
    *,
    yolo: bool,
) -> None:
    """Host the session that the client on stdin opens, until it is closed or has been idle for long."""
    starter = socket.socket(fileno=os.dup(0))
    os.dup2(1, 0)  # stdout is the null device
    ends = [await SocketStream.from_socket(end) for end in socket.socketpair()]
    server, servers_editor = (Peer(end, end) for end in ends)
    home = Home.find()
    checkout = Checkout.around(home, str(Path.cwd()))
    config = OriginsConfig(home.config_file, checkout) if checkout else None
    async with open_runtime(surface, yolo=yolo, config=config) as runtime, task_group() as tasks:
        if checkout and config:
            runtime.state.grants = OriginsGrants(runtime.state.database, config, checkout.folder)
        host = Host(runtime, server, checkout, agent_flags)
        tasks.start_soon(on_stop_signal, partial(host.end, SIGNALLED))
        tasks.start_soon(server.serve, host.editor_methods())
        async with task_group() as guests:
            # A host with no session ends unless it has a guest, so this one must be in before it runs.
            await guests.start(partial(serve_guest, host, starter, is_starter=True))
            async with task_group() as serving:
                serving.start_soon(serve, replace(runtime, on_open=host.adopt), servers_editor)
                await host.run(lambda connection: guests.start_soon(serve_guest, host, connection))
                servers_editor.close()
            await anyio.lowlevel.checkpoint()  # the last replies are on their way
            for guest in list(host.guests):
                guest.close()
        tasks.cancel_scope.cancel()
