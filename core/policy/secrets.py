"""Which files hold secrets, told by their names. Reading one is never read-only."""

import re
from fnmatch import fnmatchcase
from functools import cache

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
_ENDINGS = ".env .pem .key .p12 .pfx .p8 .jks .keystore .ppk .kdbx .tfstate .tfstate.backup .tfvars"

SECRET_FOLDERS = (
    *_FOLDERS.split(),
    *(f"library/application support/{name}" for name in _MACOS_PROGRAMS),
    "library/containers/com.apple.safari",
    "appdata/roaming/github cli",
)
SECRET_FILES = tuple(_FILES.split())
SECRET_ENDINGS = tuple(_ENDINGS.split())

_INSIDE = tuple(f"/{folder}/" for folder in SECRET_FOLDERS)
_TAILS = (*(f"/{file}" for file in SECRET_FILES), *SECRET_ENDINGS)
_TEMPLATES = (".example", ".sample", ".template", ".dist", ".defaults", ".pub")
_FAMILIES = (
    r"(?s)/(?:\.env[._-][^/]*+|ssh_host_\w+_key|(?:service[_-]?account|client_secret)[^/]{0,99}\.json)\Z"
)


def is_secret(path: str) -> bool:
    """Whether the file or folder at a resolved, absolute path holds secrets."""
    # Some file systems ignore case.
    path = path.lower().replace("\\", "/").rstrip("/")
    if in_secret_folder(path):
        return True
    if path.endswith(_TEMPLATES):
        return False
    if path.startswith("/proc/") and path.endswith(("/environ", "/mem")):
        return True
    return path.endswith(_TAILS) or re.match(_FAMILIES, path[path.rfind("/") :]) is not None


def in_secret_folder(path: str) -> bool:
    path = path.lower() + "/"
    return any(folder in path for folder in _INSIDE)


def aims_at_secret(pattern: str) -> bool:
    """Whether a glob picks out a secret's name, as `.en*` does, whether or not there is such a file."""
    parts = pattern.lower().split("/")
    for index, part in enumerate(parts):
        if _is_specific(part):
            for name in _names():
                spelled = "/".join([*parts[:index], name, *parts[index + 1 :]])
                if fnmatchcase(name, part) and is_secret(spelled):
                    return True
    return False


def _is_specific(part: str) -> bool:
    """`id_*` and `*.pe?` are. `*` and `*.json` are not, although they too may match a secret."""
    if not any(wildcard in part for wildcard in "*?["):
        return False
    return re.match(r"\.|\w\w|.*(?:env|rsa|secret|cred|\.[pk]\w?[?*\[])", part[:100]) is not None


@cache
def _names() -> frozenset[str]:
    paths = (*SECRET_FOLDERS, *SECRET_FILES, ".env.local", "environ", *(f"x{end}" for end in SECRET_ENDINGS))
    return frozenset(name for path in paths for name in path.split("/"))
