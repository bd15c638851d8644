"""Read and change settings.

Keys are dotted, such as approvals.timeout. Running servers pick a change up by themselves.
"""

import argparse
from pathlib import Path

from acp_server.cli import options
from acp_server.cli.dialogs import confirm, show_diff
from acp_server.cli.output import warn
from acp_server.cli.settings import current_settings
from core.config import editing, hermes
from core.config.errors import UnreadableError
from core.config.file import read_bytes
from core.config.showing import show
from core.errors import SaysoError
from core.files.text_file import TextFile
from core.store.state import State
from core.text.display import visible


def add_arguments(parser: argparse.ArgumentParser) -> None:
    actions = parser.add_subparsers(metavar="ACTION", dest="action", required=True)

    get = actions.add_parser("get", help="print the value in force; durations are in seconds")
    get.add_argument("key", nargs="?", default="", metavar="KEY", help="leave it out to print everything")

    set_ = actions.add_parser("set", help="check a value and write it; comments stay")
    set_.add_argument("key", metavar="KEY")
    set_.add_argument("words", nargs="*", metavar="VALUE", help="""such as 5m, manual or '["a *", "b *"]'""")

    actions.add_parser("unset", help="go back to the default").add_argument("key", metavar="KEY")
    actions.add_parser("path", help="print where the file is")

    hermes = actions.add_parser("import-hermes", help="bring settings over from Hermes Agent (HERMES_HOME)")
    options.add_yes(hermes)


def run(state: State, arguments: argparse.Namespace) -> None:
    path = state.home.config_file
    match arguments:
        case argparse.Namespace(action="get", key=key):
            print(show(current_settings(state.home), key))
        case argparse.Namespace(action="set", key=key, words=[value]):
            warn(*editing.set_values(path, {key: editing.typed_value(key, value)}))
        case argparse.Namespace(action="set"):
            raise SaysoError("Give one value: `sayso config set KEY VALUE`. Quote it if it has spaces.")
        case argparse.Namespace(action="unset", key=key):
            warn(*editing.unset(path, key))
        case argparse.Namespace(action="path"):
            print(path)
        case argparse.Namespace(action="import-hermes", yes=yes):
            _import_hermes(path, yes=yes)


def _import_hermes(path: Path, *, yes: bool) -> None:
    before = TextFile.decode(read_bytes(path)).text
    try:
        imported = hermes.Import(hermes.find_home(), before)
    except UnreadableError as error:
        raise SaysoError(error.problem.located_in(path)) from None
    show_diff(path, before, imported.text)
    if imported.notes:
        print("\nChanged or left out:", *(f"- {visible(note)}" for note in imported.notes), "", sep="\n")
    if imported.text == before:
        print("There is nothing new to import.")
        return
    confirm(yes)

    def as_shown(text: str) -> str:
        if text != before:
            raise SaysoError(f"{path} changed in the meantime, so it was left as it is. Run this again.")
        return imported.text

    warn(*editing.rewrite(path, as_shown))
    print(f"Imported into {path}.")
