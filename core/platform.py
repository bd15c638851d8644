"""What differs between Linux, macOS and Windows. No other module asks which of them it runs on."""

import os
import signal
import sys
from pathlib import Path

NAME = sys.platform
IS_LINUX = NAME == "linux"
IS_MACOS = NAME == "darwin"
IS_WINDOWS = NAME == "win32"

# The longest wait that the system's timers can take.
LONGEST_WAIT_SECONDS = float((2**32 - 2) // 1000 if IS_WINDOWS else 365 * 86400)

# The signals that ask a process to stop. On Windows a process is ended outright.
STOP_SIGNALS: tuple[signal.Signals, ...] = ()
if sys.platform != "win32":
    STOP_SIGNALS = (signal.SIGTERM, signal.SIGINT, signal.SIGHUP)


def application_settings(*, native_on_macos: bool = True) -> Path:
    """The folder in which desktop programs keep their settings. Some use `~/.config` on macOS too."""
    if IS_WINDOWS:
        return Path(os.environ.get("APPDATA") or Path.home() / "AppData" / "Roaming")
    if IS_MACOS:
        return Path.home() / ("Library/Application Support" if native_on_macos else ".config")
    return Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config")
