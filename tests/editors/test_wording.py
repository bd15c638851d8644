"""What Sayso sends to an editor that would otherwise hide or garble part of an action."""

import pytest
from markdown_it import MarkdownIt

from tests.support.editor import title_of

MARKUP = r"__init__.py *a* `b` ~~c~~ [d](e) <f> g\*h &amp; snake_case _i_ --j"


def drawn(markdown):
    """The text that a Markdown renderer leaves, and whether any of it is in a block that cannot wrap."""
    blocks = MarkdownIt().enable("strikethrough").parse(markdown)
    tokens = [token for block in blocks for token in block.children or [block]]
    text = "".join("\n" if token.type == "hardbreak" else token.content for token in tokens)
    return text, any(token.type == "fence" for token in tokens)


def content_of(asked):
    return asked["params"]["toolCall"]["content"][-1]["content"]["text"]


def ask_zed(start_editor, text):
    editor = start_editor(name="zed")
    editor.prompt(text)
    return editor.asked()


def test_a_command_that_fits_its_title_is_left_as_it_is(start_editor):
    asked = ask_zed(start_editor, f"/run touch '{MARKUP}'")
    assert title_of(asked) == f"touch '{MARKUP}' (expires in 5 minutes)"


@pytest.mark.parametrize(
    ("command", "in_a_block"),
    [("touch a\ntouch b", True), (f"touch {'x ' * 150}; touch the-end\n  touch '{MARKUP}'", False)],
)
def test_a_longer_command_is_shown_whole_and_long_lines_wrap(start_editor, command, in_a_block):
    text, has_block = drawn(content_of(ask_zed(start_editor, f"/run {command}")))
    assert command in text
    assert has_block == in_a_block


def test_markdown_in_a_question_is_shown_as_written(start_editor):
    asked = ask_zed(start_editor, f"/ask Is {MARKUP} right? | __all__ | *.py")
    assert drawn(title_of(asked))[0] == f"Is {MARKUP} right? (expires in 1 hour)"
    assert "--" not in title_of(asked)
    assert f"Is {MARKUP} right?__all__*.py" in drawn(content_of(asked))[0]


def test_a_refused_command_is_shown_as_written(start_editor):
    editor = start_editor(name="zed")
    editor.turn("/run touch __init__.py", "deny")
    assert drawn(editor.updates("tool_call_update")[-1]["title"])[0] == "Denied via editor: touch __init__.py"
