import pytest

from core.prompts import Prompt, Question

ONE, MANY = Question("One?", ("a", "b"), own_words=False), Question("Many?", ("a", "b"), multi_select=True)


def prompt(*questions):
    kind, choices = ("clarify", ()) if questions else ("approval", ("deny", "once"))
    return Prompt(
        id="1",
        kind=kind,
        title="t",
        detail="d",
        choices=choices,
        questions=questions,
        timeout_seconds=1,
        expires_at=1,
    )


@pytest.mark.parametrize(
    ("questions", "given", "values"),
    [
        ([ONE], ["a"], ("a",)),
        ([ONE], [["a"]], ("a",)),
        ([MANY], [["a", "mine"]], (("a", "mine"),)),
        ([ONE, MANY], ["b", ["a"]], ("b", ("a",))),
        ([ONE, MANY], [["b", ["a"]]], ("b", ("a",))),
    ],
)
def test_values_may_be_given_one_by_one_or_as_a_list(questions, given, values):
    assert prompt(*questions).answer(*given).values == values


@pytest.mark.parametrize(
    ("questions", "given"),
    [
        ([], ["always"]),
        ([], [True]),
        ([], []),
        ([ONE], ["c"]),
        ([ONE], [["a", "b"]]),
        ([MANY], [" "]),
        ([ONE, MANY], ["a"]),
    ],
)
def test_what_was_not_offered_is_refused(questions, given):
    with pytest.raises(ValueError, match="answer"):
        prompt(*questions).answer(*given)
