"""The actions of `sayso approvals`. Each takes the state and the arguments, and returns the exit code."""
