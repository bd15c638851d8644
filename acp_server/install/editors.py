"""The editors that Sayso can be added to: where each keeps its settings, and what to do next."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from core.platform import IS_WINDOWS, application_settings

ENTRY = "Sayso"


class Editor(NamedTuple):
    """An editor that `sayso install` knows."""

    title: str
    # Its file in `editor-configs`.
    template_name: str
    next_steps: str
    # The key that lists its agents. An editor that is configured in code has none, and no settings file.
    section: str = ""
    # Where its settings may be, most usual first.
    candidates: Callable[[], list[Path]] = list
    # Whether it joins an entry's words with spaces and gives them to cmd.exe, as ACP Client does on Windows.
    needs_cmd_quoting: bool = False

    def template(self) -> str:
        return (configs_folder() / self.template_name).read_text(encoding="utf-8")

    def settings_file(self) -> Path:
        paths = self.candidates()
        return next((path for path in paths if path.parents[1].is_dir()), paths[0])


def configs_folder() -> Path:
    """`editor-configs`, which is inside the package in a wheel and beside it in a checkout."""
    package = Path(__file__).parents[1]
    packaged = package / "editor-configs"
    return packaged if packaged.is_dir() else package.parent / "editor-configs"


def _user_folder(xdg_variable: str, linux_default: str) -> Path:
    return Path(os.environ.get(xdg_variable) or Path.home() / linux_default)


def _zed() -> list[Path]:
    return [application_settings(native_on_macos=False) / "zed" / "settings.json"]


def _vscode() -> list[Path]:
    folders = [
        application_settings() / name for name in ("Code", "Code - Insiders", "Code - OSS", "VSCodium")
    ]
    # A remote window takes the command to run only from the remote machine's settings.
    remote = [
        _user_folder("XDG_DATA_HOME", ".local/share") / "code-server",
        Path.home() / ".vscode-server" / "data",
    ]
    scopes = [*(folder / "User" for folder in folders), *(folder / "Machine" for folder in remote)]
    return [scope / "settings.json" for scope in scopes]


EDITORS = {
    "zed": Editor(
        "Zed",
        "zed/settings.json",
        "In Zed, open the agent panel, press + and choose {name}.",
        "agent_servers",
        _zed,
    ),
    "vscode": Editor(
        "VS Code",
        "vscode/settings.json",
        "VS Code also needs one of these extensions:\n"
        "- Sayso's own, which takes expired prompts off the screen. Build its .vsix as\n"
        "  editor-configs/vscode/README.md says, then run `code --install-extension FILE.vsix`.\n"
        "- ACP Client: run `code --install-extension formulahendry.acp-client`, then connect to {name}.",
        "acp.agents",
        _vscode,
        needs_cmd_quoting=IS_WINDOWS,
    ),
    "jetbrains": Editor(
        "JetBrains",
        "jetbrains/acp.json",
        "In the IDE, open AI Chat and choose {name} as the agent.",
        "agent_servers",
        lambda: [Path.home() / ".jetbrains" / "acp.json"],
    ),
    "neovim": Editor(
        "Neovim",
        "neovim/codecompanion.lua",
        "Add this to your Neovim config. With CodeCompanion installed, run :CodeCompanionChat.",
    ),
    "emacs": Editor(
        "Emacs",
        "emacs/sayso.el",
        "Add this to your init file. With agent-shell installed, run M-x agent-shell.",
    ),
}
