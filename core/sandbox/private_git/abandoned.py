"""Rescues the commits that were in a private git folder when its Sayso was killed. These calls block."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from core.files.atomic import make_private_dir, remove_folder
from core.files.reading import read_small_file
from core.git import Git, GitError
from core.sandbox.private_git.folder import copy_entry

_TIPS = ("*/HEAD", "common/packed-refs", "common/refs/**/*")


def set_aside(abandoned: Path, git: Git, kept: Path) -> None:
    """Move to `kept` a dead session's private folders that have a commit which their repository lacks."""
    for folder in abandoned.glob("*"):
        # The repository may be gone, and another Sayso may be doing the same.
        with suppress(GitError, OSError):
            real = Git((*git.argv, f"--git-dir={read_small_file(f'{folder}/real')}"))
            texts = (read_small_file(str(file)) for pattern in _TIPS for file in folder.glob(pattern))
            tips = "".join(f"{tip}\n" for text in texts for tip in re.findall(r"(?m)^[0-9a-f]{40,64}", text))
            if "missing" in real.run("cat-file", "--batch-check", given=tips):
                make_private_dir(kept)
                folder.rename(kept / f"{os.urandom(6).hex()}.abandoned")


def rescue(common: str, kept: Path) -> Iterator[Path]:
    """Turn what was set aside for a repository into ones to fetch from, with no config of a command's."""
    for folder in kept.glob("*.abandoned"):
        if read_small_file(f"{folder}/real") == common:
            (rescued := folder.with_suffix(".git")).mkdir(exist_ok=True)
            for name in ("HEAD", "refs", "packed-refs", "logs", "objects"):
                copy_entry(folder / "common" / name, rescued / name)
            copy_entry(Path(common, "config"), rescued / "config")
            (rescued / "objects/info").mkdir(parents=True, exist_ok=True)
            (rescued / "objects/info/alternates").write_bytes(os.fsencode(f"{common}/objects\n"))
            remove_folder(folder)
            yield rescued
