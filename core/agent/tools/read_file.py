"""`read_file`: a text file, a part of one, or a picture."""

from typing import Annotated

import anyio
from msgspec import Meta, Struct

from core.agent.files.documents import LARGEST_BYTES, BinaryFileError, Place
from core.agent.images import IMAGE_BYTES, has_image_name, starts_like_image
from core.agent.tool import Step, Tool, ToolError, about
from core.files.no_follow import read_bytes
from core.policy.actions import Read
from core.session.events import Location
from core.tasks import off_loop_if_large
from core.text.diff import split_lines

_LINES = 2000
_CHARACTERS = 50_000


class Arguments(Struct, forbid_unknown_fields=True):
    path: Annotated[str, Meta(min_length=1)]
    offset: Annotated[int, Meta(ge=0, lt=2**32), about("The first line to read, counting from 1.")] | None = (
        None
    )
    limit: Annotated[int, Meta(ge=0), about("How many lines.")] | None = None


def secret_name(step: Step, place: Place) -> str | None:
    """The path by which a file is a secret, if any. That may be a link's, such as `.env`."""
    paths = filter(None, (place.name, place.link))
    return next((path for path in paths if step.gate.decide(Read(path)).names_secret), None)


async def permit_reading(step: Step, place: Place) -> None:
    async def recheck() -> None:
        if step.agent.documents.locate(str(place.real)).real != place.real:
            raise ToolError(f"{place.name} became a link to somewhere else meanwhile, so it was not read.")

    await step.permit(Read((place.link and secret_name(step, place)) or place.name), recheck)


async def _run(arguments: Arguments, step: Step) -> str:
    documents = step.agent.documents
    place, first = documents.locate(arguments.path), arguments.offset or 1
    step.session.steps.update(step.id, locations=[Location(place.in_editor, first)])
    await permit_reading(step, place)
    if has_image_name(place.name) and (data := await _image_bytes(place)):
        return await step.show_image(data, place.name)
    try:
        document = await documents.open(place)
    except BinaryFileError:
        if starts_like_image(data := await _image_bytes(place)):
            return await step.show_image(data, place.name)
        raise
    if document.file is None:
        raise ToolError(f"There is no file {place.name}.")
    documents.shown_to_model(document)
    whole, limit = document.file.text, min(arguments.limit or _LINES, _LINES)
    text = await off_loop_if_large(len(whole), lambda: _excerpt(split_lines(whole), first, limit))
    if document.is_huge:
        text += f"\n[Only its first {LARGEST_BYTES >> 20} MiB can be read here. Use `terminal` for the rest.]"
    return text


async def _image_bytes(place: Place) -> bytes:
    return (
        await anyio.to_thread.run_sync(read_bytes, place.real, IMAGE_BYTES + 1, abandon_on_cancel=True) or b""
    )


def _excerpt(lines: list[str], first: int, limit: int) -> str:
    if first > len(lines):
        return f"[The file has only {len(lines):,} line(s).]" if lines else "[The file is empty.]"
    taken: list[str] = []
    room = _CHARACTERS
    for line in lines[first - 1 : first - 1 + limit]:
        if len(line) > room:
            break
        taken.append(line)
        room -= len(line)
    if not taken:
        line = lines[first - 1]
        taken = [f"{line[:room]}\n[... {len(line) - room:,} more characters of this line left out ...]\n"]
    last, text = first + len(taken) - 1, "".join(taken)
    if len(taken) == len(lines):
        return text
    more = f" For more, set offset to {last + 1}." if last < len(lines) else ""
    return f"{text}\n[Lines {first} to {last} of {len(lines):,}.{more}]"


READ_FILE = Tool(
    "read_file",
    f"Read a text file as the user sees it, with unsaved changes. At most {_LINES} lines a call. "
    "It also shows you an image, such as a screenshot.",
    kind="read",
    arguments=Arguments,
    title=lambda arguments: f"Read {arguments.path}",
    run=_run,
)
