"""Each platform's rules for paths, as data, so that any machine can decide for any platform.

Inside the policy a path has one spelling, with forward slashes. On Windows that is Git Bash's: `C:\\a` is
`/c/a`. On macOS it is the short one: `/private/var` is `/var`.
"""

import re

from msgspec import Struct

# Where the policy keeps the paths of other machines, such as `\\\\server\\share`.
SHARES = "/unc/"
# The top folders that Git Bash provides itself. Any other is on the current drive.
_GIT_BASH_FOLDERS = ("", "bin", "dev", "etc", "mingw64", "proc", "tmp", "usr", "unc")
_DRIVE = r"(?i)([a-z]):|(?:(?:/proc)?/cygdrive)?/([a-z])(?=/|$)|//(?:localhost|127\.0\.0\.1)/([a-z])\$"


class PathRules(Struct, frozen=True):
    """How a platform spells paths."""

    ignores_case: bool = False
    # Paths have drive letters and backslashes.
    has_drives: bool = False
    # Folders that are the root folder again.
    second_roots: tuple[str, ...] = ()
    # Top folders that really are in `/private`.
    private_folders: tuple[str, ...] = ()

    def fold(self, path: str) -> str:
        """The path in a form that is equal for all names of one file."""
        return path.lower() if self.ignores_case else path

    def canonical(self, path: str, cwd: str = "") -> str:
        """The policy's spelling of a path. A relative one stays relative."""
        if self.has_drives:
            return _from_windows(path, cwd)
        for root in self.second_roots:
            if f"{path}/".lower().startswith(f"{root}/"):
                path = path[len(root) :] or "/"
        for folder in self.private_folders:
            if f"{path}/".lower().startswith(f"/private{folder}/"):
                return path[len("/private") :]
        return path

    def native(self, path: str) -> str:
        """The system's own spelling of a canonical path."""
        if self.has_drives and re.match("/[a-z](?:/|$)", path):
            return f"{path[1].upper()}:\\" + path[3:].replace("/", "\\")
        if self.has_drives and path.startswith(SHARES):
            return "\\\\" + path.removeprefix(SHARES).replace("/", "\\")
        is_private = "/" + path[1:].partition("/")[0] in self.private_folders
        return f"/private{path}" if is_private else path


LINUX = PathRules()
MACOS = PathRules(True, second_roots=("/system/volumes/data",), private_folders=("/etc", "/tmp", "/var"))
WINDOWS = PathRules(True, has_drives=True)


def _from_windows(path: str, cwd: str) -> str:
    path = re.sub(r"(?i)^//[?.]/(unc/)?", lambda found: "//" if found[1] else "", path.replace("\\", "/"))
    current = cwd[:2] if re.match("/[a-z](?:/|$)", cwd) else ""
    if found := re.match(_DRIVE, path):
        root, rest = "/" + "".join(found.groups("")).lower(), path[found.end() :]
        # `C:a` is relative to the current folder of that drive.
        is_relative = found[1] and rest and rest[0] != "/" and root == current
        path = f"{cwd if is_relative else root}/{rest.lstrip('/')}"
    elif re.match("//[^/]+/[^/]", path):
        path = SHARES + path[2:]
    elif path.startswith("/") and path.split("/")[1] not in _GIT_BASH_FOLDERS:
        path = current + path
    # Windows drops a name's last dots and spaces, and `a::$DATA` is `a`.
    names = (re.sub(r"(?i)::\$DATA$|:\$I30:.*|::\$INDEX_ALLOCATION$", "", name) for name in path.split("/"))
    return "/".join(name.rstrip(". ") or name for name in names)
