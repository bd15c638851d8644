"""`edit_file` and `write_file`. They differ only in how they arrive at the new text."""

import re
from collections.abc import Callable
from typing import Annotated

from msgspec import Meta, Struct

from core.agent.files.documents import Document, Place
from core.agent.tool import Step, Tool, ToolError
from core.agent.tools.read_file import permit_reading, secret_name
from core.errors import SaysoError
from core.files.text_file import TextFile
from core.gate.shown_change import show_change
from core.policy.actions import Edit, Read
from core.session.events import FileDiff, Location
from core.tasks import off_loop_if_large
from core.text.display import visible

Filled = Annotated[str, Meta(min_length=1)]


class EditArguments(Struct, forbid_unknown_fields=True):
    path: Filled
    old_text: Filled
    new_text: str
    replace_all: bool | None = None


class WriteArguments(Struct, forbid_unknown_fields=True):
    path: Filled
    content: str


async def _edit(arguments: EditArguments, step: Step) -> str:
    def rewrite(document: Document) -> str:
        if document.file is None:
            raise ToolError(f"There is no file {document.place.name}. Use `write_file` to create it.")
        document.file.check_replaceable(arguments.old_text)
        everywhere = bool(arguments.replace_all)
        return replace(document.file.text, arguments.old_text, arguments.new_text, everywhere=everywhere)

    async with step.agent.editing:
        return await _change(step, arguments.path, rewrite)


async def _write(arguments: WriteArguments, step: Step) -> str:
    def rewrite(document: Document) -> str:
        if step.agent.documents.changed_behind_model(document):
            raise ToolError(f"{document.place.name} has changed since you last saw it. Read it again first.")
        has_crlf = document.file and document.file.newline != "\n"
        return arguments.content.replace("\r\n", "\n") if has_crlf else arguments.content

    if arguments.path.endswith("/"):
        raise ToolError(f"{arguments.path} names a folder. Write a file in it, which makes the folder too.")
    async with step.agent.editing:
        return await _change(step, arguments.path, rewrite)


def replace(text: str, old: str, new: str, *, everywhere: bool) -> str:
    """Either kind of line end in `old` matches either in `text`. Raises SaysoError."""
    old, new = old.replace("\r\n", "\n"), new.replace("\r\n", "\n")
    if "\r\n" not in text and text.count(old) == 1 and text.find(old) == text.rfind(old):
        return text.replace(old, new)  # with no regular expression, which is slow to compile for a long text
    pattern = re.compile(r"\r?\n".join(map(re.escape, old.split("\n"))))
    first = pattern.search(text)
    if not first:
        raise SaysoError("old_text is not in the file. Read it again, and copy the text with its whitespace.")
    # A second match may overlap the first, but does not start inside its line end.
    if not everywhere and pattern.search(text, first.start() + (2 if first[0].startswith("\r\n") else 1)):
        count = max(2, len(pattern.findall(text)))
        raise SaysoError(f"old_text is in the file {count} times. Add lines around it, or set replace_all.")
    if "\r\n" not in text:
        return text.replace(old, new)

    def in_place_of(match: re.Match[str]) -> str:
        end_of_line = text.find("\n", match.start())
        return new.replace("\n", "\r\n") if end_of_line > 0 and text[end_of_line - 1] == "\r" else new

    return pattern.sub(in_place_of, text)


async def _change(step: Step, path: str, rewrite: Callable[[Document], str]) -> str:
    documents = step.agent.documents
    place = documents.locate(path)
    secret = secret_name(step, place)
    document, new, data = await _prepare(step, place, rewrite, secret)
    old = document.file and document.file.text
    shown = await show_change(place.name, old, new, is_private=bool(secret))
    if card := step.session.steps.get(step.id):
        card.content = [FileDiff(visible(place.in_editor), *excerpt) for excerpt in shown.excerpts]
        location = Location(place.in_editor, shown.first_line)
        step.session.steps.update(step.id, content=card.content, locations=[location])

    async def recheck() -> None:
        if documents.locate(path) != place or await documents.open(place) != document:
            raise ToolError(f"{place.name} changed while the edit waited, so it was not made. Read it again.")

    await step.permit(Edit((secret or place.name,), shown.unified), recheck)
    await documents.save(document, data)
    done = f"{'Created' if old is None else 'Edited'} {place.name}."
    # Diagnostics quote the file.
    problems = "" if secret else await step.agent.checkers.check(place, old, new)
    return f"{done}\n\n{problems}".strip()


async def _prepare(
    step: Step, place: Place, rewrite: Callable[[Document], str], secret: str | None
) -> tuple[Document, str, bytes]:
    """Open the file, and work out its new text and bytes. Nobody is asked about what cannot be written.

    Whether an edit fits tells something of the file, so the model learns it only as it may read.

    Where both would be asked about, one prompt serves: for the edit if it fits, and else for the read.
    """
    ask_if_unfit = False
    if secret:
        read, edit = (step.gate.decide(action).verdict for action in (Read(secret), Edit((secret,))))
        ask_if_unfit = read == edit == "ask-approval"
        if edit not in ("allow", "ask-approval"):
            await step.permit(Edit((secret,)))
        if not ask_if_unfit:
            await permit_reading(step, place)
    try:
        document = await step.agent.documents.open(place)
        if document.obstacle:
            raise ToolError(document.obstacle)
        size = len(document.file.text) if document.file else 0
        new = await off_loop_if_large(size, lambda: rewrite(document))
        if document.file and new == document.file.text:
            raise ToolError(f"{place.name} already has this text, so there is nothing to change.")
        data = await off_loop_if_large(size, lambda: (document.file or TextFile()).encode(new))
    except SaysoError:
        if ask_if_unfit:
            await permit_reading(step, place)
        raise
    return document, new, data


EDIT_FILE = Tool(
    "edit_file",
    "Replace text in a file. old_text must match exactly, and only once unless replace_all is set. "
    "The user may be asked to approve the diff.",
    kind="edit",
    arguments=EditArguments,
    title=lambda arguments: f"Edit {arguments.path}",
    run=_edit,
)

WRITE_FILE = Tool(
    "write_file",
    "Create a file and its folders, or replace all of a file. The user may be asked to approve it.",
    kind="edit",
    arguments=WriteArguments,
    title=lambda arguments: f"Write {arguments.path}",
    run=_write,
)
