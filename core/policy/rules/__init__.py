"""What the policy knows about programs and places, as data. `rule.py` explains the notation.

The data is Python rather than YAML so that it loads from the bytecode cache, with nothing to parse.
"""
