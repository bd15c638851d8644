"""Importing a large library while deadlines and other sessions keep running."""

import importlib

import anyio

_loaded: set[str] = set()


async def preload(module: str) -> None:
    if module not in _loaded:
        await anyio.to_thread.run_sync(importlib.import_module, module, abandon_on_cancel=True)
        _loaded.add(module)
