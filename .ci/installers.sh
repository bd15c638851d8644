# What the scripts in .ci/programs install with. Both do nothing the second time.

# from_conda PACKAGE: install it in a folder of its own, which goes on the end of PATH.
from_conda() {
    local folder=$PROGRAMS/${1%%=*}
    [ -d "$folder/bin" ] || micromamba create --quiet --yes --prefix "$folder" --channel conda-forge "$@"
    PATH=$PATH:$folder/bin
}

# from_debian PACKAGE...
from_debian() {
    dpkg --status "$@" >/dev/null 2>&1 && return
    local as_root=()
    [ "$(id -u)" = 0 ] || as_root=(sudo)
    "${as_root[@]}" apt-get update --quiet=2
    "${as_root[@]}" apt-get install --yes --quiet=2 "$@" >/dev/null
}
