"""A notification on this machine that a prompt is waiting, or that a turn has ended. It takes no answer."""

import asyncio
import errno
import html
import json
import math
import os
import re
import subprocess
import time
from abc import ABC, abstractmethod
from collections.abc import Mapping
from contextlib import suppress
from datetime import datetime
from pathlib import PurePath
from typing import Any

import anyio
from msgspec import Struct

from core import platform
from core.processes.programs import find_program
from core.text.display import one_line
from transport_plugins import Notice, Outcome, Prompt, Transport, TransportError
from transport_plugins.options import read_options
from transport_plugins.retry import deliver

_TIMEOUT_SECONDS = 5
_DETAIL_CHARACTERS = 400


class Options(Struct):
    # Off keeps commands and questions off a locked or shared screen.
    show_text: bool = True


class Notifier(ABC):
    @abstractmethod
    async def show(self, title: str, body: str, seconds: float | None = None) -> str:
        """Returns an id for `close`. Without `seconds`, the desktop decides how long it stays."""

    async def close(self, notification: str) -> None:  # noqa: B027
        """Take a notification back. Where that cannot be done, it stays in the notification centre."""


def create(settings: Mapping[str, Any]) -> "Desktop":
    notifiers: dict[str, Notifier] = {"darwin": _MacOS(), "win32": _Windows()}
    return Desktop(read_options("desktop", settings, Options), notifiers.get(platform.NAME, _Freedesktop()))


class Desktop(Transport):
    """Shows prompts and notices through the system's own notifications."""

    def __init__(self, options: Options, notifier: Notifier) -> None:
        self._options = options
        self._notifier = notifier
        self._shown: dict[str, str] = {}

    async def ask(self, prompt: Prompt) -> None:
        """Returns None at once: nobody can answer here, so this must not keep the prompt open."""

        async def show() -> None:
            left = prompt.expires_at - time.time()
            clock = "%H:%M" if left < 12 * 3600 else "%Y-%m-%d %H:%M"
            expiry = f"Expires at {datetime.fromtimestamp(prompt.expires_at):{clock}}."
            title = "Approval needed" if prompt.kind == "approval" else "Question waiting"
            self._shown[prompt.id] = await self._notifier.show(*self._words(prompt, title, expiry), left)

        await deliver(prompt, show)

    async def settled(self, prompt: Prompt, outcome: Outcome) -> None:
        if (notification := self._shown.pop(prompt.id, None)) is None:
            return
        await self._notifier.close(notification)
        if outcome.status in ("expired", "undelivered"):  # the person has missed something
            title = "Nothing ran" if prompt.kind == "approval" else "Question not answered"
            await self._notifier.show(*self._words(prompt, title, f"{outcome.summary}."))

    async def notify(self, notice: Notice) -> None:
        title, body = f"Turn {notice.kind}", ""
        if self._options.show_text:
            cut = "…" if len(notice.detail) > _DETAIL_CHARACTERS else ""
            title = _placed(title, notice.cwd)
            body = (
                f"{notice.agent} · {one_line(notice.title, 100)}\n{cut}{notice.detail[-_DETAIL_CHARACTERS:]}"
            )
        await self._notifier.show(title, body)

    def _words(self, prompt: Prompt, title: str, news: str) -> tuple[str, str]:
        if not self._options.show_text:
            return title, news
        asker = " · ".join(filter(None, (prompt.agent, one_line(prompt.task, 60))))
        return _placed(title, prompt.cwd), "\n".join(filter(None, (news, asker, prompt.title)))


def _placed(title: str, cwd: str) -> str:
    folder = PurePath(cwd).name
    return f"{title} in {folder}" if folder else title


class _Freedesktop(Notifier):
    """Through `gdbus`, because `notify-send` cannot take a notification back."""

    async def show(self, title: str, body: str, seconds: float | None = None) -> str:
        if "'body-markup'" in await self._call("GetCapabilities"):
            body = html.escape(body, quote=False)
        # GVariant reads a JSON string as its own.
        texts = [json.dumps(text, ensure_ascii=False) for text in ("dialog-question", title, body)]
        lasts = -1 if seconds is None else min(max(1, math.ceil(seconds * 1000)), 2**31 - 1)
        reply = await self._call(
            "Notify", '"Sayso"', "uint32 0", *texts, "@as []", "@a{sv} {}", f"int32 {lasts}"
        )
        return str(re.findall(r"uint32 \d+", reply)[0])

    async def close(self, notification: str) -> None:
        with suppress(TransportError):  # some daemons object if the person has dismissed it already
            await self._call("CloseNotification", notification)

    async def _call(self, method: str, *arguments: str) -> str:
        name = "org.freedesktop.Notifications"
        target = ["--dest", name, "--object-path", "/" + name.replace(".", "/")]
        command = ["gdbus", "call", "--session", *target, "--method", f"{name}.{method}", *arguments]
        return await _run(command, fix="It needs `gdbus`, and a desktop session with a notification daemon.")


class _MacOS(Notifier):
    _SCRIPT = "on run argv\ndisplay notification (item 2 of argv) with title (item 1 of argv)\nend run"

    async def show(self, title: str, body: str, seconds: float | None = None) -> str:
        command = ["osascript", "-e", self._SCRIPT, f"Sayso: {title}", body]
        return await _run(command, fix="Allow notifications from Script Editor in System Settings.")


class _Windows(Notifier):
    """Shows toasts through PowerShell."""

    # The text goes in through the environment, so PowerShell never parses it.
    _SCRIPT = r"""
        $ErrorActionPreference = 'Stop'
        $manager = [Windows.UI.Notifications.ToastNotificationManager,Windows.UI,ContentType=WindowsRuntime]
        $toast = $manager::GetTemplateContent('ToastText02')
        $toast.GetElementsByTagName('text').Item(0).InnerText = $env:SAYSO_TITLE
        $toast.GetElementsByTagName('text').Item(1).InnerText = $env:SAYSO_BODY
        $app = '{1AC14E77-02E7-4E5D-B744-2EB1AE5198B7}\WindowsPowerShell\v1.0\powershell.exe'
        $manager::CreateToastNotifier($app).Show([Windows.UI.Notifications.ToastNotification]::new($toast))
    """

    async def show(self, title: str, body: str, seconds: float | None = None) -> str:
        command = ["powershell", "-NoProfile", "-NonInteractive", "-Command", self._SCRIPT]
        fix = "Allow notifications from Windows PowerShell in Settings."
        return await _run(command, fix=fix, SAYSO_TITLE=f"Sayso: {title}", SAYSO_BODY=body)


async def _run(command: list[str], *, fix: str, **variables: str) -> str:
    try:
        async with asyncio.timeout(_TIMEOUT_SECONDS):
            # By its full path, or Windows would look in the project's folder first.
            if not (program := find_program(command[0])):
                raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT))
            done = await anyio.run_process([program, *command[1:]], env=os.environ | variables)
    except subprocess.CalledProcessError as error:
        cause = error.stderr.decode(errors="replace").strip().partition("\n")[0]
    except OSError as error:
        cause = f"{command[0]}: {error.strerror or 'no reply in time'}"
    else:
        return done.stdout.decode(errors="replace")
    raise TransportError(f"No notification was shown ({cause}). {fix}")
