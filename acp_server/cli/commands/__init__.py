"""One module a subcommand, named after it.

A module's docstring is its help text. It defines `add_arguments(parser)` and `run(arguments)`, which
returns the exit code. Whatever follows `--` on the command line is in `arguments.rest`.
"""
