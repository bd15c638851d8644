"""Reading Codex's patches."""

import random

import pytest

from acp_server.wire.acp import Diff
from acp_server.wrap.hooks.patch import patch_in_command, read_patch

ADD = "*** Add File: a.txt\n+one\n+two\n"
UPDATE = "*** Update File: b.txt\n@@ def f():\n kept\n-old\n+new\n@@\n-last\n+final\n*** End of File\n"


def patch_of(*files):
    return f"*** Begin Patch\n{''.join(files)}*** End Patch"


def test_each_hunk_becomes_a_diff():
    patch = read_patch(patch_of(ADD, UPDATE))
    assert patch.paths == ["a.txt", "b.txt"]
    assert patch.diffs == [
        Diff("a.txt", None, "one\ntwo\n"),
        Diff("b.txt", "kept\nold\n", "kept\nnew\n"),
        Diff("b.txt", "last\n", "final\n"),
    ]


@pytest.mark.parametrize(
    ("more", "paths"),
    [
        ("*** Delete File: c.txt\n", ["c.txt"]),
        ("*** Update File: c.txt\n*** Move to: ../d.txt\n@@\n-a\n+b\n", ["c.txt", "../d.txt"]),
        ("*** Update File: c.txt\n@@\n+appended\n", ["c.txt"]),
    ],
)
def test_a_patch_that_diffs_cannot_show_whole_has_none(more, paths):
    patch = read_patch(patch_of(ADD, more))
    assert (patch.paths, patch.diffs) == (["a.txt", *paths], [])


def test_no_path_is_missed_however_its_header_is_spaced():
    rng = random.Random(7)
    for _ in range(300):
        paths = [f"dir {number}/file" for number in range(rng.randint(1, 5))]
        files = [
            f"{rng.choice(['', ' ', chr(9)])}*** {rng.choice(['Add', 'Update', 'Delete'])} File: {path}"
            + rng.choice(["\n", "  \n", "\r\n"])
            + "".join(rng.choices(["+a\n", "-b\n", " c\n", "@@\n", "\n", "+*** Add File: text\n"], k=3))
            for path in paths
        ]
        assert read_patch(patch_of(*files)).paths == paths


@pytest.mark.parametrize(
    ("command", "is_patch"),
    [
        ("apply_patch <<'EOF'\n{}\nEOF\n", True),
        ("apply_patch <<EOF\n{}\nEOF", False),  # the shell would expand it
        ("apply_patch <<'EOF'\n{}\nEOF\ntouch x", False),
        ("apply_patch <<'EOF'\n{}\nEOF\ntouch x\nEOF", False),
        ("cd elsewhere && apply_patch <<'EOF'\n{}\nEOF", False),
    ],
)
def test_a_command_is_an_edit_only_if_it_does_nothing_else(command, is_patch):
    patch = patch_of(ADD)
    assert patch_in_command(command.format(patch)) == (patch if is_patch else "")
