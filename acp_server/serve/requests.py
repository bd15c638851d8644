"""The params of the methods that the built-in agent serves."""

from acp_server.wire.acp import Message


class NewSession(Message, frozen=True):
    cwd: str


class Text(Message, frozen=True, tag="text"):
    text: str


class ResourceLink(Message, frozen=True, tag="resource_link"):
    uri: str
    name: str = ""


class PromptRequest(Message, frozen=True):
    session_id: str
    prompt: list[Text | ResourceLink]

    @property
    def text(self) -> str:
        return "".join(b.text if isinstance(b, Text) else f"[{b.name}]({b.uri})" for b in self.prompt)
