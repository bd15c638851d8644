"""Finding out what a command would run, without running it.

`lexer` cuts the text into tokens, `grammar` gives them their structure, and `walker` follows that structure
as bash would, with `expansion`, `launchers` and `streams`. Whatever cannot be told is recorded as a doubt.
"""
