"""A Sayso transport: each prompt is a file in a folder, and its answer is a file next to it."""

import asyncio
from pathlib import Path

from transport_plugins import Answer, Outcome, Prompt, TransportError, interpret


def create(settings: dict) -> "Folder":
    folder = Path(str(settings.get("path", ""))).expanduser()
    if not (folder.is_absolute() and folder.is_dir()):
        raise TransportError("Set `transports.folder.path` to the full path of a folder that exists.")
    return Folder(folder)


class Folder:
    def __init__(self, folder: Path) -> None:
        self.folder = folder

    async def ask(self, prompt: Prompt) -> Answer:
        reply = self.folder / f"{prompt.id}.answer"
        wanted = " | ".join(prompt.choices) or "one line for each question"
        self.show(prompt, f"Write to {reply.name}: {wanted}")
        while True:
            await asyncio.sleep(0.2)
            if reply.exists():
                lines = reply.read_text("utf-8").splitlines()
                try:
                    return prompt.answer(
                        *(map(interpret, prompt.questions, lines) if prompt.questions else lines)
                    )
                except ValueError:
                    continue  # half written, or not on offer

    async def settled(self, prompt: Prompt, outcome: Outcome) -> None:
        self.show(prompt, outcome.summary)
        (self.folder / f"{prompt.id}.answer").unlink(missing_ok=True)

    def show(self, prompt: Prompt, status: str) -> None:
        draft = self.folder / f"{prompt.id}.draft"
        draft.write_text(f"{status}\n\n{prompt.title}\n\n{prompt.detail}\n", "utf-8")
        draft.replace(draft.with_suffix(".txt"))
