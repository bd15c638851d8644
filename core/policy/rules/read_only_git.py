"""The git commands that only read, flag by flag."""

from core.policy.rules.programs import names
from core.policy.rules.rule import Reader

_DIFF = (
    "-abpRsuwWz -UMCB? -SGl= --patch --no-patch --unified --raw --stat --stat-width= --numstat --shortstat "
    "--dirstat --summary --compact-summary --patch-with-stat --name-only --name-status --diff-filter= "
    "--color --no-color --color-words --color-moved --word-diff --word-diff-regex= --minimal --patience "
    "--histogram --diff-algorithm= --find-renames --find-copies --no-renames --ignore-all-space --text "
    "--ignore-space-change --ignore-space-at-eol --ignore-blank-lines --ignore-cr-at-eol --ignore-submodules "
    "--submodule --function-context --relative --no-prefix --full-index --binary --abbrev --exit-code "
    "--quiet --check --no-ext-diff --no-textconv --pickaxe-regex --pickaxe-all"
)
_HISTORY = (
    "-#EFgiPcm -n= --max-count= --skip= --since= --after= --until= --before= --author= --committer= --grep= "
    "--all-match --invert-grep --regexp-ignore-case --extended-regexp --fixed-strings --all --branches "
    "--remotes --exclude= --not --merges --no-merges --first-parent --ancestry-path --full-history --follow "
    "--left-right --left-only --right-only --cherry --cherry-pick --cherry-mark --boundary --no-walk --tags "
    "--topo-order --date-order --author-date-order --simplify-by-decoration --max-parents --min-parents "
    "--oneline --pretty --format --graph --decorate --no-decorate --abbrev-commit --no-abbrev --date= "
    "--relative-date --parents --children --source --walk-reflogs --no-notes --cc --count --reverse"
)
_REFS = (
    "--list --contains --no-contains --merged --no-merged --points-at= --sort= --format= --color --no-color"
)
_LISTING = "-l --list --contains --no-contains --merged --no-merged --points-at"
_CONFIG_KEY = r"(?i)(?!credential|http|.*(?:token|pass|secret))[\w-]+\.[\w./-]+"
_QUERIES = names("rev-parse ls-tree show-ref merge-base name-rev count-objects cherry")

_LOG = Reader(f"{_HISTORY} {_DIFF} -L<", "contents")
_COMPARE = Reader(f"{_DIFF} -r --cached --staged --merge-base --no-commit-id --root --no-index", "contents")

GIT_OPTIONS = "-P --no-pager --no-optional-locks --literal-pathspecs --no-replace-objects -C="

READERS = {
    **{f"git {name}": _LOG for name in ("log", "show", "whatchanged", "stash list", "reflog show")},
    **{f"git {name}": _COMPARE for name in ("diff", "diff-tree", "diff-index", "diff-files", "range-diff")},
    "git stash show": Reader(f"{_DIFF} --include-untracked", "contents"),
    "git status": Reader(
        "-sbvz -u? --short --branch --porcelain --long --verbose --untracked-files --ignored --show-stash "
        "--ignore-submodules --ahead-behind --no-ahead-behind --renames --no-renames"
    ),
    "git reflog": Reader(_HISTORY, operands=r"(?!(?:expire|delete|drop|write)\Z).*"),
    "git rev-list": Reader(f"{_HISTORY} --objects"),
    "git shortlog": Reader(f"{_HISTORY} -sne --summary --numbered --email"),
    "git blame": Reader(
        "-bceflnpstw -MC? -L= --porcelain --line-porcelain --date= --show-email --show-name --abbrev "
        "--since= --root --ignore-rev=",
        "contents",
    ),
    "git grep": Reader(
        "-acEFGhHiIlLnopPqvwWz# -ABCem= --cached --untracked --line-number --ignore-case --word-regexp "
        "--name-only --files-with-matches --files-without-match --extended-regexp --fixed-strings --heading "
        "--perl-regexp --invert-match --only-matching --break --color --no-color --and --or --not --count "
        "--context= --max-depth= --full-name --show-function --function-context --recurse-submodules",
        "contents",
        script_flags="-e",
    ),
    "git branch": Reader(
        f"-alrvi {_REFS} --all --remotes --verbose --show-current --column --no-column --abbrev --no-abbrev",
        needs=_LISTING,
        max_operands_without=0,
    ),
    "git tag": Reader(f"-li -n? {_REFS}", needs=f"{_LISTING} -n", max_operands_without=0),
    "git for-each-ref": Reader(f"{_REFS} --count="),
    "git remote": Reader("-v --verbose", max_operands=0),
    "git remote get-url": Reader("--all --push"),
    "git remote show": Reader("-n", operands=r"[\w-]+"),
    "git config": Reader(
        "-l --list --get --get-all --local --global --system --show-origin --show-scope --bool",
        needs="-l --list --get --get-all",
        max_operands=1,
        max_operands_without=1,
        operands=_CONFIG_KEY,
    ),
    "git config get": Reader("--local --global --all", max_operands=1, operands=_CONFIG_KEY),
    "git config list": Reader("--local --global --show-origin --show-scope", max_operands=0),
    "git symbolic-ref": Reader("-q --short --quiet", max_operands=1),
    "git ls-files": Reader(
        "-cdikmostuvz -x= --cached --deleted --modified --others --ignored --stage --unmerged --directory "
        "--eol --exclude= --exclude-standard --error-unmatch --full-name --recurse-submodules"
    ),
    "git cat-file": Reader("-ptse", "contents"),
    "git describe": Reader("--tags --all --always --long --dirty --abbrev --exact-match --match= --contains"),
    "git clean": Reader("-ndxX --dry-run", needs="-n --dry-run"),
    "git worktree list": Reader("-v --porcelain"),
    "git submodule": Reader(max_operands=0),
    "git submodule status": Reader("--recursive --cached"),
    **{f"git {name}": Reader(any_flag=True) for name in _QUERIES},
    **{
        f"git {name}": Reader("-avnq --all --verbose")
        for name in ("check-ignore", "check-attr", "show-branch")
    },
    "git ls-remote": Reader("-htq --heads --branches --tags --refs --exit-code", operands=r"\w[\w-]*"),
    "git version": Reader(),
}
