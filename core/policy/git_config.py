"""Reads git's config files without running git, on the real disk or in the policy's view of it."""

import re
from collections.abc import Iterable, Iterator

from core.files.reading import read_small_file
from core.files.work_trees import Locate, Read, git_folders, locate_on_disk

GLOBAL_CONFIGS = ("~/.config/git/config", "~/.gitconfig")
LOCAL_CONFIGS = ("config", "config.worktree")
MAX_INCLUDES = 32
# A comment, a header or a setting. Git allows several on a line, and a value may be quoted or continued.
_CONFIG_ITEM = re.compile(
    r'[#;].*|\[(?P<section>[\w.-]+)(?:\s+"(?P<subsection>(?:[^"\\\n]|\\.)*)")?\]'
    r'|(?P<key>[\w-]++)[ \t]*+(?:=(?P<value>(?>"(?>[^"\\\n]|\\[\s\S])*+"|\\[\s\S]|[^"\\#;\n])*+))?'
)


def settings_in(config: str) -> Iterator[tuple[str, str, str]]:
    """The section, key and value of each setting in a file's text."""
    section = ""
    for found in _CONFIG_ITEM.finditer(config.replace("\r\n", "\n")):
        if found["section"]:
            section = ".".join(filter(None, [found["section"].lower(), found["subsection"]]))
        elif found["key"]:
            # A key that stands alone is a switch that is on.
            value = "true" if found["value"] is None else found["value"].strip()
            yield section, found["key"].lower(), re.sub(r'"|\\\n|\\(.)', r"\1", value)


def included_configs(
    tops: Iterable[str], read: Read = read_small_file, locate: Locate = locate_on_disk
) -> frozenset[str]:
    """The files that the person's config, or that of these work trees, includes on any condition."""
    folders = {folder for top in tops for folder in git_folders(f"{top}/.git", read, locate)}
    files = [(name, "/") for name in GLOBAL_CONFIGS]
    files += ((name, folder) for folder in folders for name in LOCAL_CONFIGS)
    first = len(files)
    for name, start in files:
        if len(files) < first * MAX_INCLUDES and "[include" in (text := read(locate(name, start))).lower():
            # A path is relative to where the file was named, not to where a link leads.
            folder = locate(name[: name.rfind("/") + 1] or ".", start)
            files += (
                (path, folder) for section, _, path in settings_in(text) if section.startswith("include")
            )
    return frozenset(locate(*file) for file in files[first:])
