"""Pre-tool hooks, which bring each of an agent's steps to the gate before it happens."""
