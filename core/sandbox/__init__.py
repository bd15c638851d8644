"""Confines commands: with bubblewrap on Linux, and with `sandbox-exec` on macOS.

`layout` works out what a command may write and read, a backend turns that into a command line, and
`self_test` must have seen the backend hold before `session.Sandbox` uses it.
"""
