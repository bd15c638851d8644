"""What one agent works with, whether it is the session's own or a sub-agent."""

import anyio
from msgspec import Struct, field
from msgspec.structs import replace

from core.agent.conversation import Conversation
from core.agent.diagnostics.checkers import Checkers
from core.agent.files.documents import Documents
from core.agent.jobs import Jobs
from core.session.events import Event
from core.session.session import Session
from core.text.display import code_span


class AgentContext(Struct, frozen=True):
    """An agent's conversation and files, and what it shares with the session's other agents."""

    session: Session
    conversation: Conversation
    documents: Documents
    checkers: Checkers
    jobs: Jobs
    # Held during an edit, so that two sub-agents do not write over each other's.
    editing: anyio.Lock = field(default_factory=anyio.Lock)
    # A sub-agent's name, under which its steps are shown. None for the session's own agent.
    name: str | None = None

    @property
    def is_sub_agent(self) -> bool:
        return self.name is not None

    @property
    def asker(self) -> str:
        """Whose steps these are, for their prompts. Empty for the session's own agent."""
        return "" if self.name is None else f"The sub-agent {code_span(self.name)}"

    def for_sub_agent(self, name: str) -> "AgentContext":
        conversation = Conversation(None)
        documents = self.documents.for_conversation(conversation)
        return replace(self, conversation=conversation, documents=documents, name=name)

    def note(self, markdown: str) -> None:
        self.session.log.note(f"{self.asker}: {markdown}" if self.asker else markdown)

    def show(self, event: Event) -> None:
        """Show how the conversation stands, unless it is a sub-agent's, which is not the chat's concern."""
        if not self.is_sub_agent:
            self.session.log.emit(event)
