"""The queries of package managers and other tools that only read. None runs a project's own code."""

from core.policy.rules.programs import names
from core.policy.rules.rule import Reader

# `NAME --version` only prints. So does `NAME --help`.
VERSIONED = names(
    "git python pip uv poetry conda node npm npx pnpm yarn bun deno tsc cargo rustc rustup gcc g++ cc clang "
    "make cmake ninja java javac ruby gem bundle perl php composer dotnet swift docker docker-compose podman "
    "kubectl helm terraform gh aws psql mysql sqlite3 curl wget bash zsh ruff mypy black pytest brew sayso"
)
VERSION_QUERIES = frozenset(
    [
        *(f"{name} -v" for name in names("node npm pnpm yarn bun tsc ruby php perl docker gcc")),
        *(f"{name} -V" for name in names("python pip cargo rustc")),
        *(f"{name} -version" for name in names("java javac")),
        *(f"{name} version" for name in ("go", "terraform", "helm", "openssl", "docker compose")),
    ]
)

_NAME = r"[\w@][\w@./:=-]*"
_PIP_LIST = Reader(
    "-ev --format= --editable --user --local --not-required --all --exclude-editable", max_operands=0
)
_PIP_SHOW = Reader("-fv --files --verbose")
_NPM_LIST = Reader(
    "-agl --all --global --json --long --parseable --depth= --omit= --prod --dev", operands=_NAME
)
_CONTAINERS = Reader("-alqs -fn= --all --quiet --size --filter= --format= --no-trunc --digests")
_LOGS = Reader("-ft -n= --tail= --since= --until= --timestamps --follow --no-color")
# Secrets and raw API paths are left out.
_CLUSTER = Reader(
    "-Aw -nlo= --all-namespaces --namespace= --selector= --output= --context= --show-labels --no-headers "
    "--sort-by= --field-selector=",
    operands=r"(?i)(?!.*secret)[\w./,-]+",
)
# `HOST/OWNER/NAME` would send the request, and a token, to that host.
GITHUB_REPOSITORY = r"(?:(?:https://)?github\.com/)?[\w.-]+(?:/[\w.-]+)?"
_GITHUB_FLAGS = (
    "-cdv -LRslqtABHbuSejia= --limit= --repo= --state= --label= --author= --assignee= --search= "
    "--branch= --json= --jq= --template= --comments --name-only --patch --log --log-failed --workflow= "
    "--job= --status= --event= --commit= --user= --attempt= --verbose --exit-status --watch --fail-fast "
    "--yaml --ref= --created= --milestone= --merged --all --required --interval= --draft --color= "
    "--owner= --sort= --order= --language= --match= --compact --exclude-drafts --exclude-pre-releases "
    "--mention= --app= --closed --category= --answered --format= --query= --key= --visibility= --topic= "
    "--base= --head= --no-archived --archived --source --fork --active"
)
_GITHUB = Reader(_GITHUB_FLAGS, operands=r"[\w./#-]+|https://github\.com/[\w./#-]+")
_GITHUB_QUERIES = {
    "pr": "list view diff checks status",
    "issue": "list view status",
    "run": "view watch",
    "project": "list view item-list field-list",
    **dict.fromkeys(("discussion", "release", "ruleset", "workflow"), "list view"),
    **dict.fromkeys(("cache", "label", "org", "secret"), "list"),
}
# `core.policy.github` checks the method, the fields and the endpoint.
_GITHUB_API = Reader(
    "-i -XHfFqt= --method= --header= --raw-field= --field= --jq= --template= --paginate --slurp --include "
    "--silent --cache="
)
_UNITS = Reader("-al -t= --user --all --full --no-pager --type= --state= --failed --quiet")

READERS = {
    **dict.fromkeys(("pip list", "pip freeze", "pip check", "uv pip list", "uv pip freeze"), _PIP_LIST),
    **dict.fromkeys(("pip show", "uv pip show"), _PIP_SHOW),
    **dict.fromkeys(("npm ls", "npm list", "npm root", "npm explain", "pnpm ls", "pnpm list"), _NPM_LIST),
    **dict.fromkeys(("conda list", "conda env list", "brew list", "gem list"), Reader(operands=_NAME)),
    # Those that are left out may hold a login.
    "go env": Reader(operands="(?!.*(?:PROXY|SUMDB|AUTH))[A-Z_]+"),
    "dpkg": Reader("-lLsS", needs="-l -L -s -S"),
    "apt list": Reader("--installed --upgradable"),
    **dict.fromkeys(("docker ps", "docker images", "docker compose ps", "podman ps"), _CONTAINERS),
    **{f"docker {kind} ls": _CONTAINERS for kind in ("container", "image", "volume", "network")},
    **dict.fromkeys(
        ("docker version", "docker info", "docker system df"), Reader("--format=", max_operands=0)
    ),
    **dict.fromkeys(("docker logs", "docker compose logs", "podman logs"), _LOGS),
    **dict.fromkeys(("kubectl get", "kubectl describe", "kubectl top"), _CLUSTER),
    "kubectl logs": Reader("-fp -ncl= --namespace= --container= --tail= --since= --previous --timestamps"),
    "kubectl version": Reader("--client"),
    "kubectl config current-context": Reader(),
    **{f"gh {kind} {verb}": _GITHUB for kind, verbs in _GITHUB_QUERIES.items() for verb in verbs.split()},
    # Elsewhere `-w` opens a browser.
    "gh run list": Reader(f"{_GITHUB_FLAGS} -a -w=", operands=_GITHUB.operands),
    **dict.fromkeys(("gh repo list", "gh repo view"), Reader(_GITHUB_FLAGS, operands=GITHUB_REPOSITORY)),
    **{f"gh search {kind}": Reader(_GITHUB_FLAGS) for kind in ("issues", "prs", "repos", "code", "commits")},
    "gh api": _GITHUB_API,
    "gh auth status": Reader(max_operands=0),
    "gofmt": Reader("-dels", "contents"),
    "shfmt": Reader("-dls -i=", "contents"),
    **{f"systemctl {verb}": _UNITS for verb in ("status", "is-active", "is-enabled", "list-units")},
    "journalctl": Reader(
        "-bekrx -unpo= --unit= --lines= --since= --until= --no-pager --user", max_operands=0
    ),
}
