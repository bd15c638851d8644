"""Kinds of program."""


def names(text: str) -> frozenset[str]:
    return frozenset(text.split())


SHELLS = names("sh bash zsh dash ash ksh mksh fish csh tcsh")

# With the flags that take code.
INTERPRETERS = {
    "python": "-c",
    "pypy": "-c",
    "node": "-e -p --eval --print",
    "nodejs": "-e -p --eval --print",
    "perl": "-e -E",
    "ruby": "-e",
    "php": "-r",
    "lua": "-e",
    "rscript": "-e",
    "osascript": "-e",
}

DATABASE_CLIENTS = names(
    "psql pgcli mysql mycli mariadb sqlite sqlite3 litecli duckdb sqlcmd sqlplus usql cockroach clickhouse "
    "clickhouse-client cqlsh snowsql bq turso wrangler mongo mongosh redis-cli valkey-cli cypher-shell"
)

DELETERS = names("rm grm unlink shred srm rimraf trash")
DOWNLOADERS = names("curl wget fetch http https xh aria2c nc ncat netcat socat")
SENDERS = DOWNLOADERS | names("ssh scp sftp rsync ftp telnet mail mailx sendmail rclone dig nslookup ping")
# Of these, only some subcommands send files.
UPLOADERS = {"aws": "cp sync mv", "gsutil": "cp rsync", "gcloud": "cp scp", "gh": "gist upload"}
SECRET_PRINTERS = (
    "printenv ",
    "gh auth token ",
    "git credential ",
    "gcloud auth print-",
    "aws configure get ",
    "aws secretsmanager get-",
    "az account get-access-token ",
    "kubectl get secret",
    "security find-",
    "gpg --export-secret-",
)
DECODERS = names("base64 base32 basenc xxd openssl uudecode rev tr gunzip gzip zcat bzcat xzcat gpg")

# Their arguments are code, or pick any code to run. A grant covers only the exact command.
OPEN_ENDED = (
    SHELLS
    | DATABASE_CLIENTS
    | INTERPRETERS.keys()
    | names(
        "eval exec source . trap alias export declare typeset local readonly unset set shopt hash enable let "
        "mapfile readarray tclsh expect pwsh powershell java tsx ts-node ipython irb julia r vi vim nvim ex "
        "ed emacs gdb lldb ssh tmux screen at batch parallel env xargs npx bunx uvx tar zip rsync sayso "
        "timeit pdb runpy cmd wsl start cscript wscript mshta rundll32"
    )
)
OPEN_ENDED_SUBCOMMANDS = {
    "git": "config",
    "gh": "api alias extension",
    "docker": "run exec",
    "podman": "run exec",
    "kubectl": "run exec debug",
    "deno": "run eval",
    "npm": "exec x config",
}

# Their first operand is a file or a pattern, and not a subcommand.
WITHOUT_SUBCOMMANDS = names(
    "mkdir rmdir touch cp mv rm ln chmod tee patch unzip gzip gunzip curl wget pytest mypy pyright black "
    "isort flake8 pylint eslint prettier tsc jest mocha rspec rubocop phpunit gcc g++ cc clang rustc javac "
    "unittest vitest gofmt shellcheck"
)
# Subcommands that are not complete without the next word. `*` is any.
SUBCOMMAND_GROUPS = {
    "git": "stash remote worktree submodule bisect lfs notes",
    "npm": "run run-script",
    "pnpm": "run",
    "yarn": "run workspace",
    "bun": "run",
    "deno": "task",
    "composer": "run run-script",
    "uv": "pip tool python",
    "go": "mod tool run",
    "docker": "compose image container volume network buildx system",
    "podman": "compose image container volume network system",
    "kubectl": "rollout config",
    "gh": "*",
    "glab": "*",
    "aws": "*",
    "az": "*",
    "gcloud": "*",
}

# All of git's flags that take a value and come before its subcommand.
GIT_FLAGS = "-Cc= --git-dir= --work-tree= --namespace= --config-env="
# The short flags whose value may be attached, for subcommands with a flag that is dangerous.
VALUED_LETTERS = {
    "git checkout": "bB",
    "git switch": "cC",
    "git restore": "s",
    "git branch": "u",
    "git push": "o",
    "git clean": "e",
}
