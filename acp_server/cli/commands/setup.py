"""Choose a model or an agent to wrap, try it, add Sayso to an editor, and set up working alone."""

import argparse


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """It takes none."""


def run(arguments: argparse.Namespace) -> int:
    from acp_server.cli.first_run import wizard

    wizard.run()
    return 0
