"""See a real approval, a question, a confined commit and its undo, in a scratch folder. It needs no model.

It has a config and a record of its own, which are deleted at the end. With no terminal, both prompts expire.
"""

import argparse
import os
import tempfile
from collections.abc import AsyncGenerator
from contextlib import aclosing
from pathlib import Path

from acp_server.cli.chat.client import Chat, Exit, open_chat
from acp_server.cli.chat.connection import server_command
from acp_server.cli.first_run.trials import sandbox_problem
from acp_server.cli.output import has_terminal
from core.config.home import Home
from core.errors import SaysoError
from core.files.atomic import write_atomically
from core.git import Git
from core.processes.programs import find_program
from core.store.state import State

_SCRIPT = """\
echo "Overwritten." > notes.txt && echo "It wrote to notes.txt."
git commit --quiet --all --message "Overwrite the notes" && echo "It made a commit."
echo "Escaped." > ../outside.txt || echo "It could not write outside the project."
"""
# How long a prompt waits for an answer, and how long where none can come.
_WAIT_SECONDS, _UNWATCHED_SECONDS = 30, 2
_GIT_CONFIG = "[user]\nname=Demo\nemail=demo@example.com\n[commit]\ngpgSign=false\n[core]\nhooksPath=hooks\n"


async def run(state: State, arguments: argparse.Namespace) -> int:
    with tempfile.TemporaryDirectory(prefix="sayso-demo-") as scratch:
        return await _show(Path(scratch, "project"), Path(scratch, "sayso"))


async def _show(project: Path, home: Path) -> Exit:
    present = has_terminal()
    _lay_out(project, home)
    _set_timeout(home, _WAIT_SECONDS if present else _UNWATCHED_SECONDS)
    env = os.environ | {"SAYSO_HOME": str(home)}
    async with open_chat(server_command(), str(project), keyboard=present, env=env) as chat:
        await chat.connection.new_session(str(project))
        chat.screen.say("Sayso demo, in a scratch folder that holds build/app.o", "bold")
        if not present:
            chat.screen.say("There is no terminal to answer from, so watch both prompts expire.", "dim")
        async with aclosing(_steps(chat, project, Home(home, home))) as steps:
            async for explanation, message in steps:
                chat.screen.say(f"\n{explanation}\n> {message}", "cyan")
                if (ending := await chat.turn(message)) in (Exit.FAILED, Exit.INTERRUPTED):
                    return ending
        chat.screen.say("\nTo use Sayso for real, run `sayso setup`.")
        if present:
            chat.screen.say("Or stay and try /retry, /redo and /run COMMAND. Ctrl-D leaves.", "dim")
            await chat.converse()
    return Exit.DONE


async def _steps(chat: Chat, project: Path, home: Home) -> AsyncGenerator[tuple[str, str], None]:
    """Each explanation with the message to send. Between them, it says what came of the last one."""
    yield "An approval. Allow it, deny it, or walk away and let it expire.", "/run rm -rv build"
    yield (
        "A question. If you say nothing, no default is picked.",
        "/ask Which database? | PostgreSQL | SQLite",
    )
    is_there = (project / "build/app.o").exists()
    chat.screen.say(f"\nbuild/app.o is {'still there' if is_there else 'gone'}.", "bold")
    if problem := await sandbox_problem(home):
        chat.screen.say(f"\nThe `auto` mode cannot be shown here, because {problem}", "dim")
        return
    try:
        git = _make_repository(project)
    except SaysoError as error:
        chat.screen.say(f"\nThe `auto` mode cannot be shown here, because {error}.", "dim")
        return

    def show_result() -> None:
        notes, commit = (project / "notes.txt").read_text(), git.run("log", "-1", "--format=%s")
        chat.screen.say(f"\nnotes.txt now says: {notes}The last commit is: {commit.strip()}", "bold")

    await chat.connection.set_mode("auto")
    yield "In the `auto` mode, a command runs in a sandbox, and nobody is asked.", "/run sh script.sh"
    show_result()
    _set_timeout(home.config_dir, _WAIT_SECONDS)  # the demo's own yes must be in time on a busy machine
    chat.allows_next = True
    yield "An undo takes back what the last turn changed. The demo says yes for you.", "/undo"
    chat.allows_next = False
    show_result()


def _make_repository(project: Path) -> Git:
    """Its own settings keep the person's identity, signing key and hooks out of the demo."""
    git = Git([find_program("git") or "git", "-C", str(project)])
    git.run("init", "--quiet")
    with (project / ".git/config").open("a") as config:
        config.write(_GIT_CONFIG)
    git.run("add", "notes.txt", "script.sh")
    git.run("commit", "--message", "Add the notes")
    return git


def _set_timeout(home: Path, seconds: int) -> None:
    config = f"approvals:\n  timeout: {seconds}\nagent:\n  clarify_timeout: {seconds}\n"
    write_atomically(home / "config.yaml", config.encode())


def _lay_out(project: Path, home: Path) -> None:
    home.mkdir()
    (project / "build").mkdir(parents=True)
    (project / "build/app.o").touch()
    (project / "notes.txt").write_text("Buy milk.\n")
    (project / "script.sh").write_text(_SCRIPT)
