"""Hermes Agent. It has no setting that makes it ask about the commands that it finds harmless."""

from typing import ClassVar

from acp_server.wrap.agents.base import Agent


class Hermes(Agent):
    name = "hermes"
    known_as = ("hermes-acp", "hermes-agent")
    command = ("hermes-acp",)
    install = "uv tool install 'hermes-agent[acp]'"
    env: ClassVar = {"HERMES_YOLO_MODE": "0"}
