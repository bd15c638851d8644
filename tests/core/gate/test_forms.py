import pytest

from core.gate.forms import Form
from core.prompts import Question

SCHEMA = {
    "properties": {
        "size": {"type": "string", "title": "Size", "oneOf": [{"const": "s", "title": "Small"}]},
        "tags": {"type": "array", "items": {"enum": ["a", "b"]}},
        "sure": {"type": "boolean"},
        "count": {"type": "integer", "description": "How many"},
    },
    "required": ["size"],
}


def test_fields_become_questions():
    assert Form("Order", SCHEMA).questions == [
        Question("Order\nSize", ("Small",), own_words=False),
        Question("tags", ("a", "b"), multi_select=True, own_words=False, optional=True),
        Question("sure", ("Yes", "No"), own_words=False, optional=True),
        Question("How many", optional=True),
    ]


def test_answers_get_the_types_of_their_fields_and_blanks_are_left_out():
    form = Form("Order", SCHEMA)
    assert form.content(["Small", ("b",), "No", "3"]) == {
        "size": "s",
        "tags": ["b"],
        "sure": False,
        "count": 3,
    }
    assert form.content(["Small", (), "", ""]) == {"size": "s"}


def test_an_answer_that_does_not_fit_names_its_field():
    with pytest.raises(ValueError, match="count"):
        Form("Order", SCHEMA).content(["Small", (), "", "many"])


@pytest.mark.parametrize("key", ["enum", "enumNames", "oneOf", "anyOf"])
def test_a_schema_with_no_list_where_one_belongs_is_still_asked(key):
    form = Form("Who?", {"properties": {"name": {"type": "string", key: 5}}, "required": True})
    assert form.content(["Ada"]) == {"name": "Ada"}


@pytest.mark.parametrize(("answer", "content"), [("Small", {"size": "s"}), ("Huge", {"size_custom": "Huge"})])
def test_a_choice_and_the_field_for_own_words_beside_it_are_one_question(answer, content):
    fields = {"size": SCHEMA["properties"]["size"], "size_custom": {"type": "string", "title": "Other"}}
    form = Form("Order", {"properties": fields})
    assert [(question.choices, question.own_words) for question in form.questions] == [(("Small",), True)]
    assert form.content([answer]) == content
    assert form.values(content) == [answer]
