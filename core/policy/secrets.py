"""What a secret is, for the policy, the file tools, the sandbox and the checkpoints alike."""

import re
from collections.abc import Callable, Iterable
from fnmatch import fnmatchcase
from functools import cache, cached_property

from core.files.reading import read_small_file
from core.policy.credentials import has_git_credentials, is_public_pem, without_credentials
from core.policy.rules.home import AGENTS_NOTES, HIDDEN, READABLE, SETTINGS
from core.policy.rules.places import NULL_DEVICES

# Everything in these folders is secret, wherever they are.
_FOLDERS = (
    ".ssh .gnupg .aws .azure .kube .password-store .config/gcloud .config/gh .config/op .config/rclone "
    ".local/share/keyrings .mozilla .config/google-chrome .config/chromium library/keychains run/secrets "
    "etc/ssl/private .config/bravesoftware .config/microsoft-edge library/cookies library/safari "
    "appdata/roaming/gcloud appdata/roaming/gnupg appdata/roaming/rclone appdata/roaming/mozilla "
    "appdata/roaming/microsoft/credentials appdata/roaming/microsoft/protect "
    "appdata/local/microsoft/credentials appdata/local/microsoft/vault appdata/local/microsoft/edge "
    "appdata/local/google/chrome appdata/local/chromium appdata/local/bravesoftware windows/system32/config "
    "appdata/roaming/microsoft/crypto"
)
_MACOS_PROGRAMS = (
    "google/chrome",
    "chromium",
    "firefox",
    "bravesoftware",
    "microsoft edge",
    "arc",
    "1password",
)
_FILES = (
    ".env .envrc .netrc _netrc .npmrc .pypirc .pgpass .my.cnf .git-credentials .htpasswd .vault-token .s3cfg "
    ".boto .dockercfg .dev.vars .docker/config.json .cargo/credentials .gem/credentials .codex/auth.json "
    ".config/git/credentials .config/hub huggingface/token .credentials.json credentials.json "
    "credentials.toml credentials.yaml credentials.yml credentials.tfrc.json secrets.json secrets.toml "
    "secrets.yaml secrets.yml .secrets kubeconfig id_rsa id_dsa id_ecdsa id_ed25519 id_ecdsa_sk "
    "id_ed25519_sk etc/shadow etc/shadow- etc/gshadow etc/gshadow- etc/sudoers etc/master.passwd "
    ".bash_history .zsh_history .psql_history .mysql_history .python_history consolehost_history.txt"
)
_ENDINGS = ".env .pem .key .p12 .pfx .p8 .jks .keystore .ppk .kdbx .tfstate .tfvars .tfvars.json"

SECRET_FOLDERS = (
    *_FOLDERS.split(),
    *(f"library/application support/{name}" for name in _MACOS_PROGRAMS),
    "library/containers/com.apple.safari",
    "appdata/roaming/github cli",
)
SECRET_FILES = tuple(_FILES.split())
SECRET_ENDINGS = tuple(_ENDINGS.split())
# Other people's packages. They are huge, and what looks like a secret in them is a certificate or a test key.
PACKAGE_FOLDERS = frozenset({"node_modules", "site-packages", "__pycache__", ".cache"})

_INSIDE = tuple(f"/{folder}/" for folder in SECRET_FOLDERS)
_TAILS = (*(f"/{file}" for file in SECRET_FILES), *SECRET_ENDINGS)
_TEMPLATES = (".example", ".sample", ".template", ".dist", ".defaults", ".pub")
_FAMILIES = (
    r"(?s)/(?:\.env(?:rc)?[._~-][^/]*+|ssh_host_\w+_key"
    r"|(?:service[_-]?account|client_secret)[^/]{0,99}\.json)\Z"
)
# What an editor, a file manager or a person adds to the name of a file's copy.
_COPY_ENDINGS = ("~", "#", ".bak", ".backup", ".old", ".orig", ".save", ".swp", ".swo")
_COPY_MARKS = (
    r"^#|^\.(?=.*\.sw[op]\Z)|(?:[~#]|(?:\.\d{1,14})?\.(?:bak|backup|old|orig|save|sw[op]))\Z"
    r"|(?:(?: -)? copy(?: \d+)?| \((?:\d+|copy)\))(?=\.|\Z)"
)
_LONGEST_NAME = 255
_READABLE = tuple(f"{entry}/" for entry in READABLE)
_ABOVE_READABLE = {
    "",
    *(entry[: slash.end()] for entry in READABLE | SETTINGS for slash in re.finditer("/", entry)),
}


class Secrets:
    """Tells which resolved, absolute paths hold secrets.

    A path does if it has a secret's name, such as `.env`, or if it is private: in a hidden entry of the home
    folder that is not known to be readable, or where such an entry links to.
    A settings file or a `.pem` is judged by what it holds.
    `toolchains.local_secrets` makes one for this machine.

    >>> secrets = Secrets(["/home/me"])
    >>> [secrets.is_secret(f"/home/me/{name}") for name in ("app/.env", ".any/login", ".nvm/nvm.sh", "notes")]
    [True, True, False, False]
    """

    def __init__(
        self,
        homes: Iterable[str],
        readable: Iterable[str] = (),
        read: Callable[[str], str] = read_small_file,
        is_git_include: Callable[[str], bool] = lambda _: False,
        find_links: Callable[[], Iterable[tuple[str, str]]] = tuple,
    ) -> None:
        """`homes` spell the home folder. Nothing in `readable`, such as the workspace, is private.

        `is_git_include` tells the files that git's config pulls in, which count as part of it.
        `find_links` gives each link among the home folder's hidden entries, with where it leads.
        """
        self._find_links = find_links
        self._is_git_include = is_git_include
        self._homes = tuple(map(_as_prefix, homes))
        prefixes = map(_as_prefix, readable)
        self._readable = tuple(each for each in prefixes if not any(h.startswith(each) for h in self._homes))
        self._read = read

    def is_secret(self, path: str) -> bool:
        return self._is_secret_there(path) or self.is_linked_secret(path)

    def is_linked_secret(self, path: str) -> bool:
        """Whether a link makes `path` a secret, as `~/.zshrc` may make `~/dotfiles/zshrc` one."""
        prefix = _as_prefix(path)
        # People link a history file to the null device, so that none is kept.
        if path in NULL_DEVICES or prefix.startswith(self._readable):
            return False
        return any(
            self._is_secret_there(link + path[len(target) - 1 :])
            for link, target in self._links
            if prefix.startswith(target)
        )

    @cached_property
    def _links(self) -> list[tuple[str, str]]:
        return [(link, _as_prefix(target)) for link, target in self._find_links()]

    def _is_secret_there(self, path: str) -> bool:
        if self.is_settings(path):
            text = self._read(path)
            return without_credentials(text) != text if text else has_secret_name(path)
        if (is_git_config(path) or self._is_git_include(path)) and has_git_credentials(self._read(path)):
            return True
        if has_secret_name(path):
            return not (path.lower().endswith(".pem") and is_public_pem(self._read(path)))
        return self.is_private(path)

    def is_private(self, path: str) -> bool:
        """Whether `path` is in a hidden entry of the home folder that is not known to be readable."""
        entry = self._in_home(path) or ""
        is_hidden = entry.startswith(HIDDEN) and not (
            entry.startswith(_READABLE) or re.match(AGENTS_NOTES, entry)
        )
        return is_hidden and not _as_prefix(path).startswith(self._readable)

    def is_settings(self, path: str) -> bool:
        """Whether tools need the settings in this file, so that hiding it must take only its credentials."""
        return _as_prefix(path).endswith("/.npmrc/") or (self._in_home(path) or "")[:-1] in SETTINGS

    def leads_to_readable(self, folder: str) -> bool:
        """Whether a folder such as `~/.config` has, or may have, readable paths among its private ones."""
        prefix = _as_prefix(folder)
        return self._in_home(folder) in _ABOVE_READABLE or any(r.startswith(prefix) for r in self._readable)

    def _in_home(self, path: str) -> str | None:
        path = _as_prefix(path)
        return next((path[len(home) :] for home in self._homes if path.startswith(home)), None)


def _as_prefix(path: str) -> str:
    # Some file systems ignore case.
    return path.lower().replace("\\", "/").rstrip("/") + "/"


def is_git_config(path: str) -> bool:
    """Whether a path is that of the config of a repository, or of one of its worktrees or submodules."""
    return path.lower().endswith(("config", "config.worktree")) and bool(
        re.search(r"\.git/(?:(?:modules|worktrees)/.+/)?config(?:\.worktree)?/\Z", _as_prefix(path))
    )


def has_secret_name(path: str) -> bool:
    """Whether a path is named like a secret. For one that exists, `Secrets.is_secret` knows better."""
    path = _as_prefix(path)[:-1]
    if in_secret_folder(path):
        return True
    if path.endswith(_TEMPLATES):
        return False
    if path.startswith("/proc/") and path.endswith(("/environ", "/mem")):
        return True
    folder, _, name = path.rpartition("/")
    if path.endswith(_TAILS) or re.match(_FAMILIES, f"/{name}"):
        return True
    original = re.sub(_COPY_MARKS, "", name) if name.endswith(_COPY_ENDINGS) or " " in name else name
    return original != name and len(name) <= _LONGEST_NAME and has_secret_name(f"{folder}/{original}")


def in_secret_folder(path: str) -> bool:
    return any(map(f"{path.lower()}/".__contains__, _INSIDE))  # a checkpoint asks this of every file


def aims_at_secret(pattern: str) -> bool:
    """Whether a glob picks out a secret's name, as `.en*` does, whether or not there is such a file."""
    parts = pattern.lower().split("/")
    for index, part in enumerate(parts):
        if _is_specific(part):
            for name in _names():
                spelled = "/".join([*parts[:index], name, *parts[index + 1 :]])
                if fnmatchcase(name, part) and has_secret_name(spelled):
                    return True
    return False


def _is_specific(part: str) -> bool:
    """Whether a glob is narrow enough to be aimed at secrets, as `id_*` is and `*.json` is not."""
    if not any(wildcard in part for wildcard in "*?["):
        return False
    return re.match(r"\.|\w\w|.*(?:env|rsa|secret|cred|\.[pk]\w?[?*\[])", part[:100]) is not None


@cache
def _names() -> frozenset[str]:
    paths = (*SECRET_FOLDERS, *SECRET_FILES, ".env.local", "environ", *(f"x{end}" for end in SECRET_ENDINGS))
    return frozenset(name for path in paths for name in path.split("/"))
