"""Newline-delimited JSON-RPC, and the ACP messages that travel on it."""
