"""What differs between Linux, macOS and Windows."""

import os
import shlex
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

NAME = sys.platform
IS_LINUX = NAME == "linux"
IS_MACOS = NAME == "darwin"
IS_WINDOWS = NAME == "win32"

# The longest wait that the system's timers can take.
LONGEST_WAIT_SECONDS = float((2**32 - 2) // 1000 if IS_WINDOWS else 365 * 86400)

# The signals that ask a process to stop. On Windows a process is ended outright.
STOP_SIGNALS: tuple[signal.Signals, ...] = ()
# For `os.open`: fail on a symlink, and do not wait for a pipe.
NO_LINK_FLAGS = 0
if sys.platform != "win32":
    NO_LINK_FLAGS = os.O_NOFOLLOW | os.O_NONBLOCK
    STOP_SIGNALS = (signal.SIGTERM, signal.SIGINT, signal.SIGHUP)

# What every child gets. Without it, Windows looks for a program in the current folder before PATH.
CHILD_ENVIRONMENT = {"NODEFAULTCURRENTDIRECTORYINEXEPATH": "1"} if IS_WINDOWS else {}

_OPEN_FILES = Path("/proc/self/fd")


def application_settings(*, native_on_macos: bool = True) -> Path:
    """The folder in which desktop programs keep their settings. Some use `~/.config` on macOS too."""
    if IS_WINDOWS:
        return Path(os.environ.get("APPDATA") or Path.home() / "AppData" / "Roaming")
    if IS_MACOS:
        return Path.home() / ("Library/Application Support" if native_on_macos else ".config")
    return Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config")


def program_spellings(file: str) -> list[str]:
    """The files that a program's name may stand for. On Windows, `npx` is `npx.cmd`."""
    if not IS_WINDOWS:
        return [file]
    endings = (".com", ".exe", ".bat", ".cmd")  # PATHEXT has more, which only a shell can start
    return [file] if file.lower().endswith(endings) else [file + ending for ending in endings]


def path_entries(path: str | None = None) -> list[str]:
    """The folders of a search path, by default PATH. On Windows one may be in quotes."""
    entries = (os.environ.get("PATH", os.defpath) if path is None else path).split(os.pathsep)
    return [entry.strip('"') for entry in entries] if IS_WINDOWS else entries


def bash_search_path(git: str | None) -> str:
    """Where to look for bash on Windows. Git does not put its own on PATH, and the system's starts WSL."""
    roots = [*(Path(git).parents[1:3] if git else ()), *_registered_git_folders()]
    for variable, folder in (("PROGRAMFILES", "Git"), ("LOCALAPPDATA", "Programs/Git")):
        if base := os.environ.get(variable):
            roots.append(Path(base, folder))
    usable = [
        entry for entry in path_entries() if Path(entry).name.lower() not in ("system32", "windowsapps")
    ]
    return os.pathsep.join([*(str(root / "bin") for root in roots), *usable])


def _registered_git_folders() -> Iterator[Path]:
    """Where Git's installer says that it put Git, for this user and for all."""
    if sys.platform == "win32":
        import winreg

        for hive in (winreg.HKEY_CURRENT_USER, winreg.HKEY_LOCAL_MACHINE):
            with suppress(OSError), winreg.OpenKey(hive, r"SOFTWARE\GitForWindows") as key:
                yield Path(winreg.QueryValueEx(key, "InstallPath")[0])
    yield from ()


def desktop_environment() -> dict[str, str]:
    """The variables that a program gets when the desktop starts it, with none of a shell's additions."""
    if IS_WINDOWS:  # there the desktop and the shell have the same
        return dict(os.environ)
    kept = ("HOME", "USER", "LOGNAME", "SHELL", "LANG", "TMPDIR", "DISPLAY", "DBUS_SESSION_BUS_ADDRESS")
    inherited = {name: value for name, value in os.environ.items() if name in kept or name.startswith("XDG_")}
    return inherited | {"PATH": "/usr/bin:/bin:/usr/sbin:/sbin"}


def split_command_line(line: str) -> list[str]:
    """Split a line that the user typed. On Windows a backslash is part of a path. Raises ValueError."""
    return shlex.split(line.replace("\\", "\\\\") if IS_WINDOWS else line)


def copy_ownership(source: Path, target: Path) -> None:
    """Give `target` the owner and group of `source`, as far as this user may, and drop an inherited ACL."""
    if sys.platform != "win32":
        status = source.stat()
        for owner, group in ((-1, status.st_gid), (status.st_uid, -1)):
            with suppress(OSError):
                os.chown(target, owner, group)
    if sys.platform == "linux":
        with suppress(OSError):
            os.removexattr(target, "system.posix_acl_access")


def try_lock(descriptor: int) -> bool:
    """Lock an open file until it is closed or this process ends. Returns False if another holds it."""
    try:
        if sys.platform == "win32":
            import msvcrt

            msvcrt.locking(descriptor, msvcrt.LK_NBLCK, 1)
        else:
            import fcntl

            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError as error:
        # Wine sets no error number.
        if isinstance(error, BlockingIOError | PermissionError) or not error.errno:
            return False
        raise
    return True


def path_of_open(descriptor: int, path: Path) -> Path:
    """A path to an open file. On Linux it leads there even if the file's name is given to something else."""
    return _OPEN_FILES / str(descriptor) if IS_LINUX and _OPEN_FILES.is_dir() else path


@contextmanager
def holding_folder(folder: Path) -> Iterator[Path]:
    """Open a folder, and yield its `path_of_open`."""
    if sys.platform == "linux":
        descriptor = os.open(folder, os.O_PATH | os.O_DIRECTORY)
        try:
            yield path_of_open(descriptor, folder)
        finally:
            os.close(descriptor)
    else:
        yield folder
