"""One module a subcommand, named after it.

A module's docstring is its help text. It defines `run(state, arguments)`, which may be async and may return
an exit code, and `add_arguments(parser)` if it takes any. What follows `--` on the command line is its
`agent_command`, or else more of its `words`.
"""
