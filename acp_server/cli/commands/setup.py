"""Choose a model or an agent to wrap, try it, and add Sayso to an editor."""

import argparse


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """It takes none."""


def run(arguments: argparse.Namespace) -> int:
    from acp_server.cli.first_run import wizard

    wizard.run()
    return 0
