"""The everyday commands that only read, flag by flag. See also `read_only_git` and `read_only_tools`."""

from core.policy.rules.programs import names
from core.policy.rules.rule import Reader

_PRINTERS = names(
    "echo true false : pwd whoami id groups uname arch nproc uptime basename dirname seq sleep expr tr which "
    "whereis type locale tty logname who w users getconf free vm_stat sw_vers lscpu lsb_release cal exit "
    "break continue dirs jobs clear"
)
_LISTERS = names("ls dir stat du df realpath readlink")
_FILTERS = names(
    "cat tac nl rev head tail cut paste join comm cmp wc fold fmt expand unexpand column od hexdump strings "
    "cksum numfmt tsort"
)

# These read their flags in the same order on every system.
WITH_OWN_ORDER = names("rg ag fd fdfind jq yq bat tree ps ip")

# Regular expressions for the arguments with which a program prints without end, or nearly so.
ENDLESS_DEVICES = r"/dev/(?:zero|full|u?random)\b"
HUGE_OUTPUT = {
    "seq": r"(?i)[0-9]{8}|[0-9.]e|inf|0x|\.0000",
    "printf": r"%[-+ #0.]{0,5}(?:[0-9]{8}|\*.{0,200}[0-9]{8})",
    "head": rf"^(?!-c ?[0-9]{{1,6}} \S+\Z).*{ENDLESS_DEVICES}",
}
# An argument that starts like this names a file of further arguments, whose text an error would show.
ARGUMENT_FILES = {"du": "--f", "wc": "--f", "strings": "@"}

_GREP = Reader(
    "-abcEFGhHiIlLnoPqrRsTUvwxzZ# -ABCmedD= -f< --regexp= --file< --include< --exclude= --exclude-dir= "
    "--exclude-from< --color --colour --context= --after-context= --before-context= --max-count= --recursive "
    "--dereference-recursive --line-number --ignore-case --invert-match --word-regexp --line-regexp --count "
    "--files-with-matches --files-without-match --only-matching --extended-regexp --fixed-strings --quiet "
    "--perl-regexp --no-filename --with-filename --no-messages --binary-files= --text --null --line-buffered",
    "contents",
    any_flag=True,
    script_flags="-e -f --regexp --file",
    recursive="-r -R -d --recursive --dereference-recursive",
)
_RIPGREP = Reader(
    "-abcFHiIlLnNopPqsSuUvwx0. -ABCmMdejtTrE= -fg< --regexp= --file< --glob< --iglob< --type= --type-not= "
    "--type-add= --type-list --files --files-with-matches --files-without-match --hidden --follow --text "
    "--no-ignore --no-ignore-vcs --no-ignore-parent --ignore-file< --unrestricted --ignore-case --smart-case "
    "--case-sensitive --fixed-strings --word-regexp --line-regexp --invert-match --multiline --pcre2 --trim "
    "--multiline-dotall --count --count-matches --only-matching --replace= --line-number --no-line-number "
    "--column --heading --no-heading --with-filename --no-filename --color= --colors= --context= --pretty "
    "--after-context= --before-context= --context-separator= --max-count= --max-depth= --max-columns= "
    "--max-columns-preview --max-filesize= --sort= --sortr= --sort-files --json --vimgrep --stats --quiet "
    "--null --no-messages --no-config --threads= --encoding= --engine= --passthru --byte-offset --crlf",
    "contents",
    script_flags="-e -f --regexp --file --files --type-list",
    recursive="*",
)
_FD = Reader(
    "-HIusigFaLlp01q -dteESjc= --hidden --no-ignore --no-ignore-vcs --unrestricted --case-sensitive --glob "
    "--ignore-case --fixed-strings --absolute-path --follow --full-path --print0 --max-depth= --min-depth= "
    "--exact-depth= --type= --extension= --exclude= --size= --changed-within= --changed-before= --color= "
    "--max-results= --strip-cwd-prefix",
    "names",
)
_CHECKSUM = Reader("-bctwz -a= --check --tag --quiet --status --strict --ignore-missing", "contents")

READERS = {
    **dict.fromkeys(_PRINTERS, Reader(any_flag=True)),
    **dict.fromkeys(_LISTERS, Reader(shows="names", any_flag=True)),
    **dict.fromkeys(_FILTERS, Reader(shows="contents", any_flag=True)),
    **dict.fromkeys(("md5sum", "sha1sum", "sha256sum", "sha512sum", "shasum", "md5"), _CHECKSUM),
    **dict.fromkeys(("grep", "egrep", "fgrep"), _GREP),
    **dict.fromkeys(("awk", "gawk", "mawk", "nawk"), Reader("-Fv=", "contents", script_flags="")),
    **dict.fromkeys(("fd", "fdfind"), _FD),
    **dict.fromkeys(("cd", "pushd", "popd"), Reader("-LP", "names")),
    "zcat": Reader("-cfq", "contents", any_flag=True, recursive="-r --recursive"),
    "rg": _RIPGREP,
    "ag": Reader("-cilLnQsSvw -ABCG= --hidden --python --js", "contents", script_flags="", recursive="*"),
    "sed": Reader(
        "-nErsuz -e= --expression= --quiet --silent --regexp-extended --separate --null-data",
        "contents",
        script_flags="-e --expression",
    ),
    "jq": Reader(
        "-acCejMnrRsS --raw-output --compact-output --slurp --null-input --raw-input --sort-keys --tab "
        "--exit-status --join-output --monochrome-output --color-output --indent= --arg= --argjson= --stream",
        "contents",
        script_flags="",
    ),
    "yq": Reader("-rePCMN -oI= --output-format= --raw-output --prettyPrint", "contents", script_flags=""),
    "sort": Reader(
        "-bcCdfghiMmnRrsuVz -kt= --key= --field-separator= --numeric-sort --human-numeric-sort --reverse "
        "--unique --version-sort --ignore-case --stable --check --general-numeric-sort --zero-terminated",
        "contents",
    ),
    "uniq": Reader("-cdDiuz -fsw= --count --repeated --unique --ignore-case", "contents", max_operands=1),
    "diff": Reader(
        "-abBcdEiNpqrstTuwyZ -UCIWx= --unified --context --brief --recursive --new-file --side-by-side "
        "--ignore-all-space --ignore-space-change --ignore-blank-lines --ignore-case --strip-trailing-cr "
        "--suppress-common-lines --report-identical-files --exclude= --width= --label= --text --color",
        "contents",
        recursive="*",
    ),
    "tree": Reader(
        "-aACdDfFghiJlnNpqQrstuvx -LIP= --dirsfirst --noreport --prune --du --gitignore --charset= "
        "--filelimit= --sort= --matchdirs",
        "names",
        unclustered="LIP",
    ),
    "file": Reader("-bhiIkL --brief --mime --mime-type --mime-encoding --dereference", "names"),
    "xxd": Reader("-abeEipu -cglos=", "contents", max_operands=1, unclustered="cglos"),
    "base64": Reader("-dD -w= --decode --wrap=", "contents", max_operands=1),
    "less": Reader("-FNRSX", "contents", operands=r"[^+].*"),
    "more": Reader("", "contents", operands=r"[^+].*"),
    "bat": Reader("-npA -lr= --plain --number --language= --line-range= --style= --color=", "contents"),
    "tee": Reader("-a", operands="/dev/(?:null|stdout|stderr)"),
    "tar": Reader("-tvzjJ -f= --list --verbose --gzip --file=", "names", max_operands=0, needs="-t --list"),
    "unzip": Reader("-lqv", "names", max_operands=1, needs="-l"),
    "zipinfo": Reader("-1l", "names"),
    "date": Reader("-uR -dr= -I? --utc --date= --iso-8601 --rfc-3339= --rfc-email", operands=r"(?s)\+.*"),
    "hostname": Reader("-dfiIs --fqdn --short", max_operands=0),
    "command": Reader("-vV", needs="-v -V"),
    "set": Reader("-eux -o=", max_operands=0, needs="-e -u -x -o"),
    "read": Reader("-r -d="),
    "export": Reader(),
    "printenv": Reader(),
    "ps": Reader(
        "-aAefFHjlLTuwx -opCUG= --sort --pid= --ppid= --forest --no-headers",
        operands=r"[afjluwx]+|[0-9,]+|root",
    ),
    "pgrep": Reader("-acfilnovx -uUP= --full --list-full --list-name --count --exact"),
    "pidof": Reader("-sx"),
    "lsof": Reader("-anPt -is? -pcu=", "names"),
    "ss": Reader("-aelnpstuwx46H"),
    "netstat": Reader("-aeilnprstuv"),
    "lsblk": Reader("-abdflmp -o="),
    "ip": Reader("-46", operands="a|addr|address|link|route|show"),
    "ifconfig": Reader("-a", max_operands=1),
    "getent": Reader(operands=r"(?!g?shadow)[\w.-]+"),
    "ulimit": Reader("-aHnSsu", max_operands=0),
    "umask": Reader("-S", max_operands=0),
    "wait": Reader(max_operands=0),
    "mount": Reader(max_operands=0),
    "top": Reader("-b -nl=", max_operands=0, needs="-n -l"),
    "man": Reader("-kfw", operands=r"[\w.+-]+"),
    "history": Reader(operands="[0-9]+"),
    "crontab": Reader("-l", max_operands=0, needs="-l"),
}
