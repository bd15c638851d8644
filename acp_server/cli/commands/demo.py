"""See a real approval and a real question, in a scratch folder. It needs no model.

It has a config and a record of its own, which are deleted at the end. With no terminal, both prompts expire.
"""

import argparse
import os
import tempfile
from pathlib import Path

_STEPS = (
    ("An approval. Allow it, deny it, or walk away and let it expire.", "/run rm -rv build"),
    ("A question. If you say nothing, no default is picked.", "/ask Which database? | PostgreSQL | SQLite"),
)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """It takes none."""


def run(arguments: argparse.Namespace) -> int:
    import anyio

    with tempfile.TemporaryDirectory(prefix="sayso-demo-") as scratch:
        return anyio.run(_demo, Path(scratch, "project"), Path(scratch, "sayso"))


async def _demo(project: Path, home: Path) -> int:
    from acp_server.cli.chat.client import Exit, has_terminal, open_chat
    from acp_server.cli.chat.connection import server_command

    present = has_terminal()
    artefact = _lay_out(project, home, timeout=30 if present else 2)
    async with open_chat(
        server_command(), str(project), keyboard=present, env=os.environ | {"SAYSO_HOME": str(home)}
    ) as chat:
        await chat.connection.new_session(str(project))
        chat.screen.say("Sayso demo, in a scratch folder that holds build/app.o", "bold")
        if not present:
            chat.screen.say("There is no terminal to answer from, so watch both prompts expire.", "dim")
        for explanation, message in _STEPS:
            chat.screen.say(f"\n{explanation}\n> {message}", "cyan")
            if (ending := await chat.turn(message)) in (Exit.FAILED, Exit.INTERRUPTED):
                return ending
        chat.screen.say(f"\nbuild/app.o is {'still there' if artefact.exists() else 'gone'}.", "bold")
        chat.screen.say("To use Sayso for real, run `sayso setup`.")
        if present:
            chat.screen.say("Or stay and try /retry, /approvals and /run COMMAND. Ctrl-D leaves.", "dim")
            await chat.converse()
    return Exit.DONE


def _lay_out(project: Path, home: Path, timeout: int) -> Path:
    home.mkdir()
    (home / "config.yaml").write_text(
        f"approvals:\n  timeout: {timeout}\nagent:\n  clarify_timeout: {timeout}\n"
    )
    artefact = project / "build" / "app.o"
    artefact.parent.mkdir(parents=True)
    artefact.touch()
    return artefact
