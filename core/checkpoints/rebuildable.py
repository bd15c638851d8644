"""Tells which folders a tool can rebuild. A name alone is never enough. These calls block."""

import os
from collections.abc import Collection, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Literal

from core.checkpoints.refs import Repository
from core.files.reading import read_small_file

# `installed` is a tool's own folder. `built` has a usual name for output, and counts only if git ignores it.
Evidence = Literal["installed", "built"]

_CACHE_TAG = "Signature: 8a477f597d28d172789f06886806bc55"
_NODE = ("package.json",)
_PYTHON = ("pyproject.toml", "setup.py")
_GRADLE = ("build.gradle", "build.gradle.kts", "settings.gradle", "settings.gradle.kts")
# A build's output, and the manifests of the tools that write it.
_OUTPUTS = {
    "dist": _NODE + _PYTHON,
    "build": (*_NODE, *_PYTHON, *_GRADLE, "CMakeLists.txt", "meson.build", "pubspec.yaml"),
    "target": ("Cargo.toml", "pom.xml", "build.sbt"),
    "vendor": ("composer.json", "go.mod"),
    ".gradle": _GRADLE,
    ".tox": (*_PYTHON, "tox.ini"),
    ".build": ("Package.swift",),
    "Pods": ("Podfile",),
    **dict.fromkeys(("_build", "deps"), ("mix.exs",)),
    **dict.fromkeys((".next", ".nuxt", ".svelte-kit", ".turbo", ".parcel-cache", ".angular"), _NODE),
}


def evidence_for(folder: str, names: Collection[str]) -> Evidence | None:
    """What suggests that a folder with these entries can be rebuilt."""
    parent, name = os.path.split(folder)
    if "CACHEDIR.TAG" in names and read_small_file(f"{folder}/CACHEDIR.TAG").startswith(_CACHE_TAG):
        return "installed"
    # A virtual environment can be made in a folder that holds a project too.
    if ("pyvenv.cfg" in names or "conda-meta" in names) and not {".git", *_PYTHON}.intersection(names):
        return "installed"
    if name == "__pycache__" and all(".pyc" in each for each in names):
        return "installed"
    if name == "node_modules" and os.path.lexists(f"{parent}/package.json"):
        return "installed"
    has_manifest = any(os.path.lexists(f"{parent}/{each}") for each in _OUTPUTS.get(name, ()))
    return "built" if has_manifest and ".git" not in names else None


def confirmed(repository: Repository | None, candidates: dict[str, Evidence]) -> Sequence[str]:
    """The candidates in which git tracks nothing, and which it ignores if that is needed."""
    if repository is None:
        return [folder for folder, evidence in candidates.items() if evidence == "installed"]
    ignored = repository.ignored(candidates)
    rest = [folder for folder in candidates.keys() - ignored if candidates[folder] == "installed"]
    return [*ignored, *repository.untracked(rest)]


def last_change(folder: str) -> int:
    """When a tool last added to the folder or removed from it, as far as its upper levels show."""
    times = [0]
    with suppress(OSError):
        top = Path(folder)
        times += (
            each.lstat().st_ctime_ns for each in (top, *top.iterdir(), *top.glob("lib/*/site-packages"))
        )
    return max(times)
