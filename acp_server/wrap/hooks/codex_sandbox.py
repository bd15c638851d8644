"""Fits Codex's own sandbox to Sayso's limits, and clears up after it."""

import os
import re
import shutil
import tempfile
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from acp_server.wrap.agent_settings.codex_profile import WORKSPACE, Profile
from core import platform
from core.config.home import Home, folder_in
from core.config.settings import SandboxSettings, SessionMode
from core.errors import SaysoError
from core.files.placeholders import PLACEHOLDERS, is_placeholder
from core.gate.describe import presentable
from core.policy.confinement import Confinement
from core.policy.secrets import has_secret_name, is_git_config
from core.sandbox.layout import Layout, Layouts, npm_variables
from core.sandbox.paths import is_within
from core.text.display import code_span

# Hidden in any workspace. Wider patterns would also hide what packages ship, such as their certificates.
_HIDDEN_NAMES = (".env", ".env.local")
# Codex makes these in its own folder after it has started. A snapshot holds the shell's variables.
_TRANSCRIPTS = ("sessions", "shell_snapshots")
# A kill leaves Codex's placeholders behind, and other programs would take a `/tmp/.git` for a repository.
_NO_SHARED_TMP = {(":slash_tmp", "."): "read"}
# Codex takes a path with one of these for a glob, which can only hide files. It has no way to escape them.
_WILDCARD = re.compile(r"[][*?]")
_UNMOUNT_SECONDS = 2


class CodexSandbox:
    """The permission profiles of one launch, which are fixed as Codex starts. Its calls block."""

    def __init__(self, home: Home, own: Profile, settings: SandboxSettings) -> None:
        """`own` is the user's profile. Raises SaysoError if the folder is too large to search for secrets."""
        self._layouts = Layouts(home)
        self._placeholders: set[Path] = set()
        cwd = Path.cwd().resolve()
        # Codex's TMPDIR.
        self.temporary = tempfile.mkdtemp(prefix="sayso-codex-")
        self._project = self.temporary if Path.home().resolve().is_relative_to(cwd) else str(cwd)
        try:
            self._layout = self._layouts.make([self._project], settings, Confinement())
        except SaysoError:
            self.close()
            raise
        # With these, Codex can start no command in a workspace whose own path looks like a glob.
        self._hidden_names = () if _WILDCARD.search(str(cwd)) else _HIDDEN_NAMES
        auto = _with_layout(own, self._layout, self._hidden_names, cwd)
        usual = own.limited(_NO_SHARED_TMP, cwd) if platform.NAME == "linux" else own
        self.profiles: dict[SessionMode, Profile] = {
            "default": usual,
            "accept_edits": usual,
            "auto": auto,
            "plan": auto.read_only(),
        }
        # For its commands, in every mode: Codex can hide an `.npmrc` only whole.
        self.variables = _npm_settings(self._layout, self._project)

    def admit(self, workspace: Sequence[str], settings: SandboxSettings) -> None:
        """Take note of a session. Raises SaysoError if the variables would override its own `.npmrc`."""
        cwd = os.path.realpath(workspace[0])
        if self.variables and cwd != self._project:
            wanted = _npm_settings(self._layouts.make(workspace, settings, Confinement()), cwd)
            if not self.variables.items() <= wanted.items():
                raise SaysoError(
                    f"Codex was started with npm settings that are not those of {cwd}, and Sayso can give it "
                    "these only as it starts. Restart the agent in that folder."
                )
        paths = (Path(folder, name).resolve() for folder in workspace for name in PLACEHOLDERS)
        self._placeholders.update(path for path in paths if not os.path.lexists(path))

    def cannot_confine(self, workspace: Sequence[str], settings: SandboxSettings) -> str:
        """Why the profile for `auto` falls short of Sayso's sandbox here, as a clause, if it does."""
        try:
            needed = self._layouts.make(workspace, settings, Confinement())
        except SaysoError as error:
            return str(error)
        if config := next((path for path in needed.hidden if _is_needed_by_git(path, needed)), ""):
            shown = code_span(presentable(config), 200)
            return f"Codex cannot hide the credentials in {shown} from git (move them to a credential helper)"
        if missed := _not_covered(needed, self._layout, self._hidden_names, workspace):
            shown = code_span(presentable(missed[0]), 200)
            if _WILDCARD.search(missed[0]) and missed[0] not in needed.hidden:
                return f"Codex cannot protect {shown}, whose `[`, `]`, `*` or `?` it takes for a glob"
            return f"Codex's sandbox was set up without {shown} (restart the agent in this project)"
        return ""

    def close(self) -> None:
        """Remove the empty folders that Codex has left, unless another Codex's command relies on them."""
        shutil.rmtree(self.temporary, ignore_errors=True)
        deadline = time.monotonic() + _UNMOUNT_SECONDS
        for path in filter(is_placeholder, filter(os.path.isdir, self._placeholders)):
            while (is_mounted := _is_mounted(path)) and time.monotonic() < deadline:
                time.sleep(0.02)
            if not is_mounted:
                with suppress(OSError):
                    path.rmdir()


def _with_layout(own: Profile, layout: Layout, hidden_names: Sequence[str], cwd: Path) -> Profile:
    """The user's profile, with the limits of Sayso's sandbox added."""
    if own == Profile():
        own = Profile(access={(folder, "."): "write" for folder in _literal(layout.writable[1:])})
    else:
        own = own.confined()
    codex_home = folder_in("CODEX_HOME", Path.home() / ".codex").resolve()
    hidden = [path for path in layout.hidden if not _is_needed_by_git(path, layout)]
    hidden += (str(codex_home / name) for name in _TRANSCRIPTS)
    limits = {
        **_NO_SHARED_TMP,
        **{(path, "."): "read" for path in _literal(layout.read_only)},
        **{(glob, "."): "deny" for path in hidden for glob in _globs_for(path)},
        **{(WORKSPACE, f"**/{name}"): "deny" for name in hidden_names},
    }
    return own.limited(limits, cwd)


def _literal(paths: Sequence[str]) -> list[str]:
    """Those of the paths that Codex does not take for globs."""
    return [path for path in paths if not _WILDCARD.search(path)]


def _globs_for(path: str) -> list[str]:
    """The entries that match a path and all below it. `?` stands for each character that globs give a use."""
    if not _WILDCARD.search(path):
        return [path]
    glob = re.sub(r"[][*{}\\]", "?", path)
    return [glob, f"{glob}/**"]


def _is_needed_by_git(path: str, layout: Layout) -> bool:
    """Git stops if it cannot read the config of the workspace's repository."""
    return is_git_config(path) and path in layout.read_only


def _npm_settings(layout: Layout, cwd: str) -> dict[str, str]:
    """The settings of a hidden `.npmrc`, less those that the user's own variables override."""
    theirs = {name.lower() for name in os.environ}
    return {name: value for name, value in npm_variables(layout, cwd).items() if name.lower() not in theirs}


def _not_covered(
    needed: Layout, profile: Layout, hidden_names: Sequence[str], workspace: Sequence[str]
) -> list[str]:
    """What Sayso's sandbox would hide or keep read-only, and Codex's does not."""
    roots = [os.path.realpath(folder) for folder in workspace]
    named = (path for path in needed.hidden if Path(path).name in hidden_names)
    by_name = [path for path in named if is_within(path, _literal(roots))]
    hidden = [*profile.hidden, *by_name]
    read_only = [*hidden, *_literal(profile.read_only), *(f"{root}/.git" for root in roots)]
    # Programs, Codex among them, keep adding to the home's hidden folders. That must not lower the mode.
    changing = tuple(needed.private_prefixes)
    secrets = [path for path in needed.hidden if has_secret_name(path) or not path.startswith(changing)]
    missed = [
        *(path for path in secrets if not is_within(path, hidden)),
        *(path for path in needed.read_only if not is_within(path, read_only)),
    ]
    return [path for path in missed if not (_is_empty_folder(path) or is_placeholder(path))]


def _is_empty_folder(path: str) -> bool:
    with suppress(OSError):
        return not any(Path(path).iterdir())
    return False


def _is_mounted(path: Path) -> bool:
    """Whether any process has a mount there, which removing the folder would take away."""
    field = b" %s " % re.sub(rb"[ \t\n\\]", lambda found: b"\\%03o" % ord(found[0]), os.fsencode(path))
    for table in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            if field in (table / "mountinfo").read_bytes():
                return True
    return False
