"""ACP v1 conformance. Each test's docstring names the requirements of the official test kit that it checks.

The tests share their processes, and each gets a session and a folder of its own.
See docs/reference/protocol.md.
"""
