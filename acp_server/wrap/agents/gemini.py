"""Gemini CLI."""

from pathlib import Path

from acp_server.wrap.agents.base import Agent

_POLICY = Path(__file__).with_name("gemini-policy.toml")


class Gemini(Agent):
    name = "gemini"
    known_as = ("gemini", "gemini-cli")
    command = ("gemini", "--acp", "--approval-mode", "default", "--admin-policy", str(_POLICY))
    install = "npm install -g @google/gemini-cli"
