"""Programs that change the files that they are given."""

from typing import Literal

from msgspec import Struct


class Writer(Struct, frozen=True):
    """Which of a program's arguments are files that it changes."""

    # Which operands it changes.
    changes: Literal["all", "last", "none"]
    # The flags that take a value. Those with `<` name a file or folder that it changes.
    flags: str = ""
    # It takes a script, and changes its other operands only with one of these flags.
    in_place: str = ""


_COPY = "-t< --target-directory< -S= --suffix="
_ALL = "rm rmdir unlink shred srm tee touch chmod chown chgrp chattr sponge rimraf trash gzip gunzip dos2unix"
_EDITORS = "vi vim nvim nano emacs ed ex sudoedit"

WRITERS = {
    **dict.fromkeys(f"{_ALL} {_EDITORS}".split(), Writer("all")),
    "mkdir": Writer("all", "-m="),
    "truncate": Writer("all", "-sr="),
    "mv": Writer("all", _COPY),
    "cp": Writer("last", _COPY),
    "ln": Writer("last", _COPY),
    "install": Writer("last", _COPY + " -mog="),
    "rsync": Writer("last", "-e= --exclude= --include="),
    "scp": Writer("last", "-iPoF="),
    "uniq": Writer("last"),
    "sed": Writer("all", "-ef= --expression= -i?", in_place="-i --in-place"),
    "perl": Writer("all", "-eE= -i?", in_place="-i"),
    "awk": Writer("all", "-iFvf=", in_place="-i"),
    "gawk": Writer("all", "-iFvf=", in_place="-i"),
    "yq": Writer("all", in_place="-i --inplace"),
    "patch": Writer("all", "-ip= -od<"),
    "sort": Writer("none", "-o< --output<"),
    "curl": Writer("none", "-oDc< --output< --output-dir< -HdXuAF="),
    "wget": Writer("none", "-OPo< --output-document< --directory-prefix<"),
    "tar": Writer("none", "-C< --directory< -f="),
    "unzip": Writer("none", "-d<"),
    "git": Writer("none", "--output<"),
    "ssh-keygen": Writer("none", "-f<"),
}
