"""Answering one prompt, of any Sayso process, from the command line."""

import getpass
from collections.abc import Callable
from contextlib import suppress

import anyio

from core.config.home import Home
from core.errors import SaysoError
from core.gate.inbox import Inbox
from core.prompts import Answer, Choice, Prompt, Question
from core.store.state import State
from transport_plugins.typed import interpret


def submit_answer(prompt_id: str, answer_to: Callable[[Prompt], Answer]) -> int:
    """Answer the prompt with that id. Raises SaysoError unless this answer is the one that counts."""
    with State(Home.find()) as state:
        inbox = Inbox(state)
        prompt = inbox.find(prompt_id)
        receipt = anyio.run(inbox.submit, answer_to(prompt))
    if receipt.status != "accepted":
        raise SaysoError(receipt.message)
    print(f"{receipt.message}  {prompt.title}")
    return 0


def user_name() -> str:
    with suppress(KeyError, OSError):  # a container's user may have no name
        return getpass.getuser()
    return ""


def approval(choice: Choice, prompt: Prompt) -> Answer:
    if prompt.kind != "approval":
        raise SaysoError(f"That is a question. Use `sayso answer {prompt.id[:8]} TEXT`.")
    if choice == "edits" and not prompt.offers_all_edits:
        raise SaysoError("That is not an ordinary edit in the workspace. Leave out --edits.")
    if choice not in prompt.all_choices:
        raise SaysoError(f"That can only be approved once. Leave out --{choice}.")
    return prompt.answer(choice, by=user_name())


def denial(reason: str, prompt: Prompt) -> Answer:
    return prompt.decline(by=user_name(), reason=_decodable(reason))


def typed_answers(texts: list[str], prompt: Prompt) -> Answer:
    """One text for each question. For a lone question, the texts are its words, or its several choices."""
    questions, texts = prompt.questions, list(map(_decodable, texts))
    if not questions:
        raise SaysoError(f"That is an approval. Use `sayso approve {prompt.id[:8]}` or `sayso deny`.")
    if len(questions) == 1:
        texts = [_joined(questions[0], texts)]
    if len(texts) != len(questions):
        raise SaysoError(f"That prompt has {len(questions)} questions. Give one quoted answer for each.")
    values = list(map(interpret, questions, texts))
    for question, value in zip(questions, values, strict=True):
        if not question.accepts(value):
            wanted = "an answer" if question.own_words else f"one of: {', '.join(question.choices)}"
            raise SaysoError(f"{question.question!r} needs {wanted}.")
    return prompt.answer(*values, by=user_name())


def _joined(question: Question, texts: list[str]) -> str:
    are_picks = question.multi_select and any(text in question.choices for text in texts)
    return (", " if are_picks else " ").join(texts)


def _decodable(argument: str) -> str:
    """Bytes that are not UTF-8 reach Python as surrogates, which cannot be stored."""
    return argument.encode(errors="replace").decode()
