"""What `sayso run` tells the person who is about to walk away from a job."""

import getpass
import os
import re
import sys
from contextlib import suppress
from pathlib import Path

from acp_server.cli.output import warn
from acp_server.detached.methods import Task
from acp_server.detached.starting import Job
from core import platform
from core.checkouts.making import has_uncommitted_changes
from core.config.settings import Settings, Surface
from core.gate.inbox import INBOX
from core.gate.transport import EDITOR
from core.session.options import check_named
from core.text.display import visible


def announce(job: Job, task: Task, settings: Settings, surface: Surface, *, is_new: bool) -> None:
    """Say on stderr where the work goes, what to do with it next, and what could get in its way."""
    checkout, name = job.checkout, job.session_id
    settings = settings.for_folder(checkout.folder if checkout else job.cwd)
    result = f", and its result is the branch {checkout.branch}" if checkout else " itself"
    lines = (
        f"The job works in {job.cwd}{result}.",
        check_named(task.until) and f"It goes on until this check passes: {task.until}",
        f"Follow it: sayso attach {name}",
        f"Read it:   sayso changes {name} --all",
        f"Keep it:   git merge {checkout.branch}" if checkout else "",
        f"End it:    sayso close {name}",
    )
    print(*map(visible, filter(None, lines)), sep="\n", file=sys.stderr)
    if is_new and checkout and has_uncommitted_changes(checkout):
        warn("You have uncommitted changes, which the job will not see. It starts from HEAD.")
    reaching = [
        key for key, each in settings.transports.items() if each.enabled and key not in (EDITOR, INBOX)
    ]
    if surface == "interactive" and not reaching:
        warn("No transport would tell you of a prompt, so one may expire unseen. `sayso setup` adds one.")
    # A port may be a local registry, and a resumed session has allowances of its own.
    has_network = settings.sandbox.hosts or settings.sandbox.ports or task.allow
    if is_new and task.mode == "auto" and not has_network:
        warn("No host is listed in `sandbox.hosts`, so an install waits for your answer. See --allow.")
    if ending := logout_warning():
        warn(ending)


def logout_warning(root: Path = Path("/")) -> str:
    """Say so if the system ends this user's processes when they log out."""
    if platform.IS_MACOS:
        return (
            "" if os.environ.get("SSH_CONNECTION") else "Logging out ends the job. Lock the screen instead."
        )
    with suppress(OSError, KeyError):
        group, user = (root / "proc/self/cgroup").read_text(), getpass.getuser()
        if "/user@" in group and not (root / "var/lib/systemd/linger" / user).exists():
            return "Logging out would end the job. To prevent that: loginctl enable-linger"
        files = [
            *root.glob("etc/systemd/logind.conf"),
            *sorted(root.glob("etc/systemd/logind.conf.d/*.conf")),
        ]
        kills = re.findall(r"(?m)^KillUserProcesses *= *(\w+)", "\n".join(map(Path.read_text, files)))
        if "/session-" in group and kills and kills[-1] in ("yes", "true", "on", "1"):
            return "Logging out would end the job, because logind's `KillUserProcesses` is on."
    return ""
