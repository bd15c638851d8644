import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from core.config import splice
from core.config.errors import ConfigError


@pytest.mark.parametrize(
    ("before", "value", "after"),
    [
        ("", 1, "a:\n  b: 1\n"),
        ("# only", 1, "# only\na:\n  b: 1\n"),
        ("a:\n    b: 0300  # why\n    c: off\n", "5m", "a:\n    b: 5m  # why\n    c: off\n"),
        ("a:\n    c: 2 # c\n\n# d\nd: 3\n", 1, "a:\n    c: 2 # c\n    b: 1\n\n# d\nd: 3\n"),
        ("a: # empty\nd: 3\n", 1, "a: # empty\n  b: 1\nd: 3\n"),
        ("a: ~\n", 1, "a:\n  b: 1\n"),
        ("a: {c: é😀} # c\n", "off", 'a: {c: é😀, b: "off"} # c\n'),
        ("a: {}", [1], "a: {b: [1]}"),
        ("a:\n  b: |\n    # text\n\n  c: 2\n", "x\ny", 'a:\n  b: "x\\ny"\n\n  c: 2\n'),
        ("a:\n  b:\n  - x # x\n", ["x", "*z"], 'a:\n  b:\n  - x # x\n  - "*z"\n'),
        ("a:\n  b:\n    # x\n    - 'x # y'\n", ["z"], "a:\n  # x\n  b:\n    - z\n"),
        ("m: &m {b: 0}\na:\n  <<: *m\n", 1, "m: &m {b: 0}\na:\n  <<: *m\n  b: 1\n"),
    ],
)
def test_put_touches_only_the_key(before, value, after):
    assert splice.put(before, ("a", "b"), value) == after


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("a:\n  # b\n  b: 1 # why\n  c: 2\n", "a:\n  # b\n  # why\n  c: 2\n"),
        ("a:\n  b:\n    - 1\nd: 3", "a:\nd: 3"),
        ("a: {b: 1, c: 2}", "a: {c: 2}"),
        ("a: {c: 2, b: 1}", "a: {c: 2}"),
        ("a: {c: 2}", "a: {c: 2}"),
    ],
)
def test_drop_touches_only_the_key(before, after):
    assert splice.drop(before, ("a", "b")) == after


@pytest.mark.parametrize("text", ["a: &m {b: 0}\nc: *m\n", "c: &m {b: 0}\na: *m\n", "a: 5\n"])
def test_an_edit_that_would_change_something_else_is_refused(text):
    with pytest.raises(ConfigError):
        splice.put(text, ("a", "b"), 1)


NAMES = st.sampled_from("abc")
LEAVES = st.integers() | st.text("a #:-'\"\n*é[,", max_size=6) | st.text(max_size=3)
DATA = st.recursive(
    LEAVES | st.lists(LEAVES, max_size=3),
    lambda inner: st.dictionaries(NAMES, inner, min_size=1),
    max_leaves=6,
)


@settings(max_examples=200)
@given(
    st.dictionaries(NAMES, st.dictionaries(NAMES, DATA)), NAMES, NAMES, DATA, st.sampled_from([0, 1, None])
)
def test_pyyaml_agrees_on_the_result_and_comments_survive(data, outer, inner, value, flow):
    text = "# top\n" + yaml.safe_dump(data, default_flow_style=flow, indent=4) + "# end\n"
    edited = splice.put(text, (outer, inner), value)
    assert yaml.safe_load(edited) == data | {outer: data.get(outer, {}) | {inner: value}}
    assert {"# top", "# end"} <= set(edited.splitlines())

    remaining = {name: item for name, item in data.get(outer, {}).items() if name != inner}
    assert (yaml.safe_load(splice.drop(edited, (outer, inner)))[outer] or {}) == remaining
