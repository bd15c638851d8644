"""The built-in agent: its turn loop and its tools."""
