"""Importing in several threads at once, as happens because libraries load on first use."""

import importlib._bootstrap
import sys

_MACHINERY = vars(importlib._bootstrap)
_find_and_load = _MACHINERY["_find_and_load"]


def import_packages_first() -> None:
    """Have every import of this process wait for a module's package before it locks the module.

    Python locks the module first. If another thread is loading the package, which imports that module, the
    two wait for each other, and one of the imports fails. No public hook runs before that lock is taken.
    """
    _MACHINERY["_find_and_load"] = _find_and_load_after_package


def _find_and_load_after_package(name: str, import_: object) -> object:
    if (package := name.rpartition(".")[0]) and name not in sys.modules:
        __import__(package, fromlist=["__name__"])
    return _find_and_load(name, import_)
