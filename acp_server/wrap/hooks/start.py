"""Sets up the hook of a launch, if its agent has one."""

from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, closing

import anyio

from acp_server.runtime import Runtime
from acp_server.wrap.hooks.base import AgentHook
from acp_server.wrap.hooks.claude import ClaudeHook
from acp_server.wrap.hooks.codex import CodexHook
from acp_server.wrap.hooks.server import listening_for_hooks
from core import platform

# By preset.
_HOOKS: dict[str, type[AgentHook]] = {"claude": ClaudeHook, "codex": CodexHook}


@asynccontextmanager
async def start_hook(preset: str, argv: Sequence[str], runtime: Runtime) -> AsyncIterator[AgentHook | None]:
    """Raises SaysoError."""
    if preset not in _HOOKS or platform.IS_WINDOWS:
        yield None
        return
    async with listening_for_hooks(runtime.state) as server:
        with closing(_HOOKS[preset](server, runtime.state.home)) as hook:
            await anyio.to_thread.run_sync(hook.prepare, argv, runtime.config.current())
            yield hook
