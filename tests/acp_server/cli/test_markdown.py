import pytest

from acp_server.cli.chat.markdown import split_finished


@pytest.mark.parametrize(
    ("finished", "rest"),
    [
        ("", "half a line"),
        ("one\n\ntwo\n\n", "three\n"),
        ("text\n\n", "```py\na\n\nb\n"),
        ("````\n```\n\n````\n\n", "after"),
    ],
)
def test_only_blocks_that_cannot_change_are_finished(finished, rest):
    assert split_finished(finished + rest) == (finished, rest)
