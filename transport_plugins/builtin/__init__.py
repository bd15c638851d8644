"""One module a transport, named after it. Each is an ordinary plugin: it defines `create(settings)`.

Like any plugin it runs in a child process of its own, so it may import what it likes at the top. The first
line of its docstring is what `sayso transports list` shows. telegram.py is the pattern for a chat service.
"""
