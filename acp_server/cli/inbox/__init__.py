"""The parts of `sayso inbox`, `approve`, `deny` and `answer`."""
