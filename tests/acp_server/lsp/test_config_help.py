import pytest
from hypothesis import given
from hypothesis import strategies as st
from lsprotocol import types
from pygls.workspace import TextDocument

from acp_server.lsp import config_help


def at_bar(text):
    """The document without its `|`, and where that was."""
    lines = text.partition("|")[0].split("\n")
    position = types.Position(len(lines) - 1, len(lines[-1].encode("utf-16-le")) // 2)
    return TextDocument("file:///sayso/config.yaml", text.replace("|", "", 1)), position


@pytest.mark.parametrize(
    ("text", "offered"),
    [
        ("|", "approvals"),
        ("approvals:\n  mode: off\nag|", "agent"),
        ("approvals:\n  deny:\n    - 'a: b'\n\n# note: x\n  ti|", "cron_mode"),
        ("reviewer:\r\n  model:\r\n    |", "base_url"),
        ("approvals:\n  mode: |", "manual"),
        ("approvals: {deny: [a, b], cron_mode: a|", "approve"),
        ("transports:\n  ntfy: {url: 'http://a', topic: \"${T}\", |}", "after"),
        ("transports: {a: {after: 1}, b: {enabled: |", "false"),
        ("projects:\n  ~/code/my.app:\n    |", "command_allowlist"),
        ("projects:\n  ~/code/shop:\n    agent: {default_mode: |", "auto"),
    ],
)
def test_completion_fits_the_place(text, offered):
    assert offered in [item.label for item in config_help.complete(*at_bar(text))]


@pytest.mark.parametrize(
    "text", ["# ap|", "nope:\n  |", "model:\n  name: |", "approvals:\n  - |", "approvals: {deny: [a, |"]
)
def test_completion_is_silent_where_no_setting_fits(text):
    assert config_help.complete(*at_bar(text)) == []


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("agent:\n  clarify_ti|meout: 1", "Default: 1 hour"),
        ("|approvals:\n  mode: off", "When to ask"),
        ("approvals: {smart_policy: 😀😀, mode: o|ff}", "One of `manual`, `smart`, `off`"),
    ],
)
def test_hover_explains_the_setting(text, words):
    assert words in config_help.hover(*at_bar(text)).contents.value


def test_diagnostics_underline_the_culprit_in_utf16_units():
    text = "\ufeff# 😀\r\napprovals: {smart_policy: 😀, mode: auto}\r\nagnet:\r\n"
    text += "transports:\r\n  a:\r\n    b: ${NO}"
    found = [(str(each.range), each.severity.name) for each in config_help.diagnose(at_bar(text)[0])]
    assert found == [("1:36-1:40", "Error"), ("2:0-2:5", "Warning"), ("5:4-5:12", "Warning")]


PIECES = st.lists(st.sampled_from([*"{}[],:#'\"\n 😀-", "approvals:", "\n  ", "mode: ", "${"])).map("".join)


@given(PIECES, PIECES)
def test_half_typed_text_gets_answers_inside_the_document(before, after):
    document, position = at_bar(f"{before}|{after}")
    config_help.hover(document, position)
    config_help.complete(document, position)
    assert all(each.range.end.line <= document.source.count("\n") for each in config_help.diagnose(document))
